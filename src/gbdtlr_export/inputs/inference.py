"""Working out a schema from training rows."""

import logging
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError, quoted
from gbdtlr_export.inputs import arrow
from gbdtlr_export.inputs.arrow import pieces
from gbdtlr_export.inputs.cells import as_list, machine_numbers, typed_values
from gbdtlr_export.inputs.tables import is_sparse, open_table
from gbdtlr_export.inputs.values import category_text, is_interval, whole_floats_end
from gbdtlr_export.model import Column, Kind, Schema
from gbdtlr_export.model.schema import made_up_names

NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)$"
FRACTION = r"^[-+]?\d*\.\d+$"

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",  # 2024-01-31
    r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d",  # 31/01/2024, 1/31/24
    rf"\d\d?[- /]{_MONTH}[- /,]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}",  # 31-Jan-24, Jan 31, 2024
    r"\d{4}年\d\d?月\d\d?日",
)
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?(z|utc|gmt|[-+]\d\d(:?\d\d)?))?"
_DATE = rf"([a-z]{{3,9}}, )?({'|'.join(_DAYS)})([t ,:_]+{_TIME})?|{_TIME}"
_CATEGORIES_EXAMINED = 1000

_logger = logging.getLogger(__name__)


def infer_schema(data: Any, categorical: Collection[str | int] | None = None) -> Schema:
    """The data's columns, each with every category that it holds, most frequent first.

    Text and intervals are categorical. So are whole numbers that are of a category type, too
    large for a float, or in a column that `categorical` gives by name or position. Text that spells
    dates or fractions, or has several numbers among it, is refused unless it too is so marked.
    """
    table = open_table(data)
    if table.width == 0:
        raise InputError("The data has no columns. Pass at least one feature.")
    names = table.names or made_up_names(table.width)
    repeated, uses = Counter(names).most_common(1)[0]
    if uses > 1:
        raise InputError(f"The data has {uses} columns named {repeated!r}. Drop or rename them.")
    chosen = _positions(names, categorical)
    columns, are_numbers = [], is_sparse(table.matrix)
    for at, name in enumerate(names):
        if are_numbers and at not in chosen:
            columns.append(Column(name))
            continue
        cells = table.cells(at)
        column = Column(name, _kind_of(cells, at in chosen))
        if column.kind != "numeric":
            column = replace(column, vocabulary=_categories(column, cells))
        if column.kind == "string" and at not in chosen and not arrow.is_dictionary(cells):
            _refuse_unlikely_categories(column)
        columns.append(column)
    schema = Schema(tuple(columns), named=table.names is not None)
    # The command line prints the schema from this record, ahead of a fit that may be long.
    _logger.debug("Inferred the kinds of %d columns.", len(columns), extra={"schema": schema})
    return schema


def _positions(names: list[str], chosen: Collection[str | int] | None) -> set[int]:
    positions = set()
    for key in [chosen] if isinstance(chosen, str) else () if chosen is None else chosen:
        if str(key) in names:
            positions.add(names.index(str(key)))
        elif isinstance(key, Integral) and not isinstance(key, bool) and 0 <= key < len(names):
            positions.add(int(key))
        else:
            raise InputError(f"`categorical` lists {key!r}, which is not a column of the data.")
    return positions


def _kind_of(cells: Any, categorical: bool) -> Kind:
    if arrow.is_dictionary(cells):
        distinct = [v for part in pieces(cells) for v in as_list(part.dictionary)]
        whole = all(value.is_integer() for value in distinct if isinstance(value, float))
        return _kind_of(distinct, categorical or whole)
    if arrow.is_text(cells):
        return "string"
    largest = 0
    for piece in pieces(cells):
        stored = machine_numbers(piece)
        if stored is None:
            values = as_list(piece)
            if any(isinstance(value, str) and value for value in values) or _has_interval(values):
                return "string"
            largest = max([largest, *(abs(int(value)) for value in values if _is_integer(value))])
        elif stored.dtype.kind in "iu" and stored.itemsize == 8:
            present = piece.drop_null().to_numpy() if arrow.is_arrow(piece) else stored
            largest = max(largest, int(present.max(initial=0)), -int(present.min(initial=0)))
    return "integer" if categorical or largest > whole_floats_end(np.float64) else "numeric"


def _has_interval(values: list[Any]) -> bool:
    return any(map(is_interval, dict(zip(map(type, values), values, strict=True)).values()))


def _is_integer(value: Any) -> bool:
    if isinstance(value, Decimal):  # as databases give 64-bit ids
        return value.as_tuple().exponent == 0
    return isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64)


def _refuse_unlikely_categories(column: Column) -> None:
    """Tomorrow's dates would all be unseen, and "1.57" is more often an amount than a version."""
    texts = column.vocabulary[:_CATEGORIES_EXAMINED]
    advice = "or list it in `categorical` (--categorical) if its values really are categories."
    # One number fills the gaps in a column of text. More may be amounts, with a word for a gap.
    if len(numbers := column.number_categories) > 1:
        word = min(set(column.vocabulary).difference(numbers), default="")
        raise InputError(
            f"Column {quoted(column.name)} holds both numbers and text, such as {quoted(word)}. "
            f"Make them all numbers, with None or NaN for a missing value, {advice}"
        )
    dates = [text for text in texts if re.fullmatch(_DATE, text.strip(), re.IGNORECASE)]
    if len(dates) > len(texts) / 2:
        raise InputError(
            f"Column {quoted(column.name)} holds dates or times, such as {quoted(dates[0])}. "
            f"Derive the hour or the weekday from it, leave it out (--drop), {advice}"
        )
    if all(re.match(NUMBER, text, re.IGNORECASE) or text in numbers for text in column.vocabulary):
        for fraction in filter(re.compile(FRACTION).match, column.vocabulary):
            raise InputError(
                f"Column {quoted(column.name)} holds numbers as text, such as {quoted(fraction)}. "
                f"Store them as numbers, {advice}"
            )


def _categories(column: Column, cells: Any) -> tuple[Any, ...]:
    if arrow.is_text(cells):
        tally = cells.cast("large_string").drop_null().value_counts()
        counts = dict(zip(*(part.to_pylist() for part in tally.flatten()), strict=True))
    elif column.kind == "string":
        values = (value for piece in pieces(cells) for value in as_list(arrow.plain(piece)))
        counts = Counter(v if type(v) is str else category_text(column.name, v) for v in values)
        counts.pop(None, None)
    else:
        distinct, uses = np.unique(typed_values(column, cells), return_counts=True)
        counts = dict(zip(distinct.tolist(), uses.tolist(), strict=True))
    counts.pop(column.stand_in, None)
    # Ties are broken by value, so that the order of the rows does not matter.
    return tuple(sorted(sorted(counts), key=counts.__getitem__, reverse=True))
