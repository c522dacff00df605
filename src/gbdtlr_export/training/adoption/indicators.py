"""A regression's one-hot columns of the row's own values, found by names such as `site_news`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.names import underscored
from gbdtlr_export.model import Column, Feature, Schema
from gbdtlr_export.training.adoption.layouts import leaf_prefix
from gbdtlr_export.training.linear.design import NO_COLUMN

# What `get_dummies` and `OneHotEncoder` call a missing value.
_MISSING = ("nan", "None", "<NA>")
# Most other fractions are different numbers in float32 and float64, and a name does not say which.
_EXACT_NUMBER = re.compile(r"-?\d+(\.(0|25|5|75))?")


class Indicator(NamedTuple):
    """Whether a column has a value: a vocabulary's position, a number, or None for missing."""

    column: int
    value: float | None


def indicators_in(names: Sequence[str], schema: Schema) -> dict[int, Indicator]:
    """By the regression's column, the indicators among these names."""
    columns = {underscored(name): at for at, name in enumerate(schema.names)}
    positions = [{str(v): at for at, v in enumerate(c.vocabulary)} for c in schema.columns]

    def readings(name: str) -> Iterator[Indicator]:
        for gap in re.finditer("_", name):
            if (at := columns.get(underscored(name[: gap.start()]))) is not None:
                text = name[gap.end() :]
                for value in _values(schema.columns[at], positions[at], text):
                    yield Indicator(at, value)

    read = {name: list(readings(name)) for name in names if underscored(name) not in columns}
    # An encoder calls leaf 3 of the first tree "x0_3", even if the trees have a column "x0".
    of_leaves = leaf_prefix([name for name, fits in read.items() if not fits] or read)
    found: dict[Indicator, int] = {}
    for place, name in enumerate(names):
        is_leaf = of_leaves is not None and leaf_prefix([name]) == of_leaves
        if schema.named and not is_leaf and (fits := read.get(name)):
            if len(fits) > 1 or fits[0] in found:
                raise InputError(
                    f"The regression's column {name!r} could stand for more than one value, or "
                    "shares one with another column. Train with names that tell them apart."
                )
            found[fits[0]] = place
    return {place: indicator for indicator, place in found.items()}


def _values(column: Column, positions: dict[str, int], text: str) -> Iterator[float | None]:
    """The value that the text after a column's name spells, if it spells one."""
    if column.kind == "integer":  # Ids beside missing values are held as floats.
        text = text.removesuffix(".0")
    if text in positions:
        yield positions[text]
    elif text in _MISSING:
        yield None
    elif column.kind == "numeric" and text in ("False", "True"):
        yield float(text == "True")
    elif column.kind == "numeric" and _EXACT_NUMBER.fullmatch(text):
        yield float(text)


def category_terms(
    indicators: dict[int, Indicator], schema: Schema
) -> tuple[tuple[Feature, ...], list[int]]:
    """A term for each column that has indicators, and the regression's column for every slot."""
    places: dict[int, dict[float | None, int]] = defaultdict(dict)
    for place, (column, value) in indicators.items():
        places[column][value] = place
    terms, columns = [], []
    for at, own in places.items():
        if size := len(schema.columns[at].vocabulary):
            values: Sequence[float] = range(size)
            terms.append(Feature.of_vocabulary(at, size))
        else:
            values = sorted(value for value in own if value is not None)
            terms.append(Feature.of_intervals(at, [(value, value) for value in values]))
        columns += [own.get(value, NO_COLUMN) for value in values]
        columns += [NO_COLUMN, own.get(None, NO_COLUMN)]
    return tuple(terms), columns
