"""Counters as keyed tables, and the proof that an example explains all their keys.

A key is a hash of a combination's elements, so it cannot be read back. It is *explained* by a row
of the example that hashes to it. That is needed only if the key matters: if some split tells it
from a key that training never saw. Those that do not matter are left out.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from gbdtlr_export.errors import InputError, listed, quoted
from gbdtlr_export.importers.catboost.document import Combination, Counter, Document, Reading
from gbdtlr_export.importers.catboost.hashed_columns import HashedColumns
from gbdtlr_export.model import Feature, KeyedTable, Part, float32, table_columns
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.credited_columns import UNCREDITED_PARTS

_MULTIPLIER = np.uint64(0x4906BA494954CB65)


@dataclass(frozen=True)
class _Element:
    """An element of a combination as a part of a key, with what CatBoost hashes for each digit."""

    part: Part
    hashed: Array


class CounterTables:
    """A table for each combination, with the keys that some encoded `rows` explain.

    Attributes
    ----------
    counter_columns
        For each of the document's counters, its column in extended rows.
    """

    def __init__(self, document: Document, columns: HashedColumns, rows: Array) -> None:
        self._document, self._columns = document, columns
        self._members: dict[Combination, list[int]] = defaultdict(list)
        for at, counter in enumerate(document.counters):
            self._members[counter.combination].append(at)
        readings = {reading for combination in self._members for reading in combination}
        self._elements = {reading: self._element(reading) for reading in readings}
        self._unexplained: dict[str, int] = defaultdict(int)
        digits = self._digits(rows)
        self.tables = tuple(self._table(combination, digits) for combination in self._members)
        starts = table_columns(document.width, self.tables).tolist()
        self.counter_columns = {
            counter: column
            for start, members in zip(starts, self._members.values(), strict=False)
            for column, counter in enumerate(members, start + 1)
        }
        for column in document.categories:
            unknown = np.setdiff1d(column.one_hot, columns.hashes[column.position])
            self._note_unexplained([column.position], len(unknown))

    def require_all_explained(self) -> None:
        if not self._unexplained:
            return
        places = listed((f"{count:,} of {name}" for name, count in self._unexplained.items()), str)
        raise InputError(
            f"`example` lacks {sum(self._unexplained.values()):,} categories or combinations that "
            f"change this CatBoost model's scores: {places}. Pass every row that it was trained "
            "on, with each category spelled, and each gap filled, as it was then. With "
            "counter_calc_method='Full', add the rows of `eval_set`."
        )

    @property
    def sections(self) -> dict[str, Array]:
        """CatBoost's SHAP values credit a combination's whole categories, and not its tests."""
        tests = [
            (table, part)
            for table, combination in enumerate(self._members)
            for part, reading in enumerate(combination)
            if reading.kind != "category"
        ]
        return {UNCREDITED_PARTS: np.array(tests, np.int32)} if tests else {}

    def keys_of(self, rows: Array) -> dict[Combination, Array]:
        """For each combination, CatBoost's key of each encoded row."""
        digits = self._digits(rows)
        return {combination: self._keys(combination, digits) for combination in self._members}

    def _element(self, reading: Reading) -> _Element:
        kind, at, value = reading
        if kind == "number":
            is_above = next(c.nan_is_above for c in self._document.numbers if c.position == at)
            at_most = Feature.of_intervals(at, (-np.inf, float32.last_rounding_to(value)))
            return _Element(
                Part(at_most, np.array([0, 1, is_above])), np.arange(2, dtype=np.uint64)
            )
        feature, hashes = self._columns.feature(at), self._columns.hashes[at]
        if kind == "one_hot":
            return _Element(Part(feature, hashes == value), np.arange(2, dtype=np.uint64))
        # Among 100,000 categories, two are likely to have one hash, and so to be one to CatBoost.
        distinct, groups = np.unique(hashes, return_inverse=True)
        if len(distinct) < len(hashes):
            return _Element(Part(feature, groups), distinct.astype(np.uint64))
        return _Element(Part(feature), hashes.astype(np.uint64))

    def _digits(self, rows: Array) -> dict[Reading, Array]:
        return {
            reading: element.part.digits(rows[:, reading.source]).astype(np.int32)
            for reading, element in self._elements.items()
        }

    def _keys(self, combination: Combination, digits: dict[Reading, Array]) -> Array:
        keys: Array = np.zeros(1, np.uint64)
        for reading in combination:
            hashed = self._elements[reading].hashed[digits[reading]]
            keys = _MULTIPLIER * (keys + _MULTIPLIER * hashed)
        return keys

    def _table(self, combination: Combination, digits: dict[Reading, Array]) -> KeyedTable:
        counters = [self._document.counters[at] for at in self._members[combination]]
        keys, numbers = _keys_that_matter(counters)
        seen = self._keys(combination, digits)
        _, explained, rows = np.intersect1d(keys, seen, return_indices=True)
        self._note_unexplained([each.source for each in combination], len(keys) - len(explained))
        return KeyedTable(
            tuple(self._elements[reading].part for reading in combination),
            np.column_stack([digits[reading][rows] for reading in combination]),
            numbers[np.append(explained, -1)],
            tuple(counter.name for counter in counters),
        )

    def _note_unexplained(self, columns: list[int], count: int) -> None:
        if count:
            names = (quoted(self._columns.schema.names[at]) for at in dict.fromkeys(columns))
            self._unexplained[" with ".join(names)] += count


def _keys_that_matter(counters: list[Counter]) -> tuple[Array, Array]:
    """Ascending keys, and (keys + 1, counters): their values, and last those of any other key."""
    sizes = [len(counter.tally.keys) for counter in counters]
    every_key = np.concatenate([counter.tally.keys for counter in counters])
    keys, places = np.unique(every_key, return_inverse=True)
    numbers, matters = np.empty((len(keys) + 1, len(counters))), np.zeros(len(keys) + 1, bool)
    by_counter = np.split(places, np.cumsum(sizes)[:-1])
    for counter, own, values in zip(counters, by_counter, numbers.T, strict=True):
        values[:] = counter.values(np.zeros((1, counter.tally.counts.shape[1])))
        values[own] = counter.values(counter.tally.counts)
        for border in counter.borders:
            matters |= (values > border) != (values[-1] > border)
    kept = np.flatnonzero(matters)
    return keys[kept], numbers[np.append(kept, -1)]
