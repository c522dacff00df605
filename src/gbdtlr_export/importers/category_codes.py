"""Columns that a library turned into codes before its trees saw them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.importers.example import Example
from gbdtlr_export.importers.refusals import refusal
from gbdtlr_export.inputs.values import are_string_categories, as_id, category_text
from gbdtlr_export.model import Column, Feature, Forest, Recoding, Schema, recode
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.garbage import collector_paused


@dataclass(frozen=True)
class Codes:
    """A column's categories in code order, and the codes of unseen and missing values."""

    categories: Sequence[Any]
    unseen: float = np.nan
    missing: float = np.nan


@dataclass(frozen=True)
class CodedColumns:
    """A source's columns, and how those that hold categories became codes."""

    schema: Schema
    codes: Mapping[int, Codes]
    recodings: Mapping[int, Recoding]

    @classmethod
    def of(
        cls, example: Example, codes: Mapping[int, Codes], *, absent_is_missing: bool = False
    ) -> "CodedColumns":
        with collector_paused():
            columns, recodings = list(map(Column, example.column_names)), {}
        for at, coded in codes.items():
            columns[at], recodings[at] = _read_categories(columns[at], at, coded)
        schema = Schema(tuple(columns), example.names is not None, absent_is_missing)
        return cls(schema, codes, recodings)

    def restate(self, forest: Forest, order: Sequence[int] | None = None) -> Forest:
        """Restate trees on codes as trees on values. `order` gives the column of each input."""
        if not self.recodings:
            return forest
        order = range(len(self.schema.columns)) if order is None else order
        forest = recode(forest, [self.recodings.get(at, at) for at in order])
        # `verify` finds a numeric column's categories in its feature, so keep one even if no
        # split reads the column.
        read = {feature.column for feature in forest.features}
        unread = [
            recoding.feature
            for at, recoding in self.recodings.items()
            if at not in read and recoding.feature.rule == "intervals"
        ]
        return replace(forest, features=(*forest.features, *unread)) if unread else forest

    def shown(self, rows: Array, at: int) -> Array:
        """The codes that the trees see for a column of encoded rows."""
        return self.recodings[at].show(rows[:, at])

    def frame(self, rows: Array) -> Any:
        """Encoded rows as a pandas frame, in which an unseen category is missing.

        Its categories are reversed, so that the library has to find them by value.
        """
        try:
            import pandas
        except ImportError:
            raise InputError(
                "This source was trained on pandas categories. Install pandas."
            ) from None

        columns = list(rows.T)
        for at, coded in self.codes.items():
            size, codes = len(coded.categories), self.shown(rows, at)
            backward = pandas.Index(coded.categories[::-1])
            places = np.where(codes < size, size - 1 - codes, -1).astype(np.int64)
            columns[at] = pandas.Categorical.from_codes(places, backward)
        return pandas.DataFrame(dict(zip(self.schema.names, columns, strict=True)))


def _read_categories(column: Column, at: int, coded: Codes) -> tuple[Column, Recoding]:
    values, codes = coded.categories, np.arange(len(coded.categories))
    if are_string_categories(values):
        texts = tuple(category_text(column.name, value) for value in values)
        column = replace(column, kind="string", vocabulary=texts)
        feature = Feature.of_vocabulary(at, len(values))
    elif all(not isinstance(value, bool) and isinstance(value, Integral) for value in values):
        ids = tuple(as_id(column.name, value) for value in values)
        column = replace(column, kind="integer", vocabulary=ids)
        feature = Feature.of_vocabulary(at, len(values))
    elif all(isinstance(value, Real | np.bool_) for value in values):
        codes = np.argsort(numbers := np.array(values, np.float64))
        feature = Feature.of_intervals(at, numbers[codes].repeat(2))
    else:
        kinds = " and ".join(sorted({type(value).__name__ for value in values}))
        raise refusal(
            f"column {column.name!r}, whose categories are of type {kinds},",
            "Train on strings, numbers or intervals of numbers, with NaN where missing.",
        )
    return column, Recoding(feature, np.append(codes, (coded.unseen, coded.missing)))


def codes_by_column(sets: Iterable[tuple[int, Any]]) -> dict[int, Array]:
    """For each column, the ascending codes that any of its (column, set) pairs lists."""
    by_column = defaultdict(list)
    for column, codes in sets:
        by_column[int(column)].append(codes)
    return {column: np.unique(np.concatenate(parts)) for column, parts in by_column.items()}


def codes_in_bitset(bitset: Array) -> Array:
    """The codes in a set that is stored as 32-bit words."""
    return np.flatnonzero(np.unpackbits(bitset.astype("<u4").view(np.uint8), bitorder="little"))
