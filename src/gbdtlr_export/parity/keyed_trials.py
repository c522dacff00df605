"""Probe rows for trees that read derived columns, as `keyed_search` finds them."""

from collections.abc import Iterator
from dataclasses import fields

import numpy as np

from gbdtlr_export.model import Forest, KeyedTable, Model
from gbdtlr_export.model.arrays import Array, grouped, joined, offsets_of
from gbdtlr_export.parity import keyed_search as k

_MISSING_SHARE = 0.1  # of a first guess's values, so that most splits meet one by chance
STEPS_FOR_A_SIDE = 2**26


class KeyedTrials:
    """Rows of `values` that take both sides of every split, through real keys.

    A missing value and an unseen category are also tried at each split that they can reach, and the
    nearest number on either side of each threshold at some split that has it.
    """

    def __init__(self, model: Model, values: list[Array], random: np.random.Generator) -> None:
        self._forest, self._random, self._width = model.forest, random, len(values)
        orders = [np.lexsort(table.keys.T[::-1]) for table in model.tables]
        tables = _tables(model.tables, orders, values)
        splits, readings = _splits(model, orders, values)
        variables, count = len(tables.counts), model.forest.split_count
        self._search = k.Search(
            splits,
            tables,
            k.Levels(*np.zeros((len(fields(k.Levels)), variables))),
            k.Ties(*np.zeros((len(fields(k.Ties)), len(tables.part_columns)))),
            _memory(tables, random),
            STEPS_FOR_A_SIDE,
            np.full(2 * count, k.OPEN),
            *_trials(model.forest, readings),
            next_goal=np.zeros(1),
            indices=np.zeros(variables),
            level_of=np.full(variables, -1),
            first_goals=np.full(variables, -1),
            next_goals=np.zeros(count),
            on_path=np.zeros(variables),
        )

    @property
    def reachable(self) -> Array:
        """The leaves that have not been proved out of reach."""
        first, middle, end = self._forest.spans
        left, right = (self._search.sides == k.UNREACHABLE).reshape(-1, 2).T
        starts, stops = (
            np.bincount(np.append(a[left], b[right]), minlength=self._forest.leaf_count + 1)
            for a, b in ((first, middle), (middle, end))
        )
        return np.asarray(np.cumsum(starts - stops)[:-1] == 0)

    def batches(self, size: int) -> Iterator[dict[int, Array]]:
        """For each column, the index of each row's value."""
        counts, found = self._search.tables.counts, size
        while found == size:
            rows = self._random.integers(counts.clip(1), size=(size, len(counts)))
            is_missing = self._random.random(rows.shape) < _MISSING_SHARE
            rows = np.where(is_missing, counts.clip(1) - 1, rows)
            if found := k.find_rows.load()(self._search.address, rows):
                yield dict(enumerate(rows[:found, : self._width].T))


class _Pool:
    """Arrays laid end to end."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._length = 0

    def add(self, items: Array) -> int:
        self.arrays.append(items.ravel().astype(np.int32))
        self._length += items.size
        return self._length - items.size

    def add_listing(self, digits: Array) -> int:
        order = digits.argsort(kind="stable")
        return self.add(np.append(digits[order], order))


def _memory(tables: k.Tables, random: np.random.Generator) -> k.Memory:
    """With several places for each key, a long scan is seldom forgotten."""
    places = 4 << max(12, int(tables.counts.max()).bit_length())
    salts = random.integers(2**64, size=len(tables.part_columns) + 1, dtype=np.uint64)
    return k.Memory(np.zeros(len(tables.counts)), salts, np.zeros(1), *np.zeros((2, places)))


def _tables(tables: tuple[KeyedTable, ...], orders: list[Array], values: list[Array]) -> k.Tables:
    pool, parts = _Pool(), [part for table in tables for part in table.parts]
    distinct = {part.reading: part for part in parts}
    digits = {key: part.digits(values[part.feature.column]) for key, part in distinct.items()}
    digits_at = {key: pool.add(own) for key, own in digits.items()}
    listings_at = {key: pool.add_listing(own) for key, own in digits.items()}
    keys = [table.keys[order] for table, order in zip(tables, orders, strict=True)]
    of_columns = [0] * len(values)
    return k.Tables(
        width=len(values),
        counts=np.array([*map(len, values), *map(len, keys)]),
        part_starts=offsets_of(of_columns + [len(table.parts) for table in tables]),
        keys_at=np.array(of_columns + list(map(pool.add, keys))),
        part_columns=np.array([part.feature.column for part in parts]),
        digits_at=np.array([digits_at[part.reading] for part in parts]),
        value_listings_at=np.array([listings_at[part.reading] for part in parts]),
        key_listings_at=np.array([pool.add_listing(own) for each in keys for own in each.T]),
        pool=joined(pool.arrays),
    )


def _splits(model: Model, orders: list[Array], values: list[Array]) -> tuple[k.Splits, list[Array]]:
    """The splits, and what each feature reads for each index of its variable."""
    forest, variables, readings = model.forest, [], []
    for feature in forest.features:
        if feature.column < len(values):
            variable, own = feature.column, values[feature.column]
        else:
            table, number = model.derivation(feature.column)
            variable, own = len(values) + table, np.append(orders[table], -1)
            own = own if number is None else model.tables[table].numbers[own, number]
        as_numbers = np.where(feature.is_missing(own), np.nan, own)
        readings.append(feature.slots(own) if feature.is_categorical else as_numbers)
        variables.append(variable)
    children = np.column_stack((forest.left, forest.right)).ravel()
    arrivals = np.full(forest.split_count, -1)
    arrivals[children[children >= 0]] = np.flatnonzero(children >= 0)
    sizes = [feature.size if feature.is_categorical else -1 for feature in forest.features]
    splits = k.Splits(
        forest.roots,
        children,
        arrivals,
        np.take(variables, forest.feature),
        offsets_of(list(map(len, readings)))[forest.feature],
        joined(readings),
        np.take(sizes, forest.feature),
        forest.threshold,
        forest.missing_left,
        forest.unseen_left,
        forest.member_offsets,
        forest.members,
    )
    return splits, readings


def _trials(forest: Forest, readings: list[Array]) -> tuple[Array, Array, Array, Array]:
    """`Search`'s four fields for trials. One that no index gives is never open."""
    wanted = np.empty((forest.split_count, k.TRIALS))
    examples = np.empty(wanted.shape, np.int64)
    tickets, is_open = np.arange(wanted.size).reshape(wanted.shape), np.empty(wanted.shape, bool)
    by_feature = grouped(forest.feature, len(forest.features))
    for feature, own, splits in zip(forest.features, readings, by_feature, strict=True):
        distinct, firsts = np.unique(own, return_index=True)
        if feature.is_categorical:
            wanted[splits] = feature.size, feature.size + 1, -1
        else:
            _, sharing, which = np.unique(
                forest.threshold[splits], return_index=True, return_inverse=True
            )
            tickets[splits, :2] = tickets[splits[sharing[which]], :2]
            above = distinct.searchsorted(forest.threshold[splits], "right")
            wanted[splits, :2] = distinct.take(np.column_stack((above - 1, above)), mode="clip")
            wanted[splits, 2] = np.nan
        at = distinct.searchsorted(wanted[splits]).clip(max=len(distinct) - 1)
        examples[splits] = firsts[at]
        is_open[splits] = np.isclose(distinct[at], wanted[splits], 0, 0, equal_nan=True)
    return wanted, examples, tickets, is_open
