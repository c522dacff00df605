"""Keyed tables, which derive further columns from combinations of a row's categories.

*Extended rows* are encoded rows followed by each table's derived columns: first the position of the
row's key, or `UNSEEN`, and then that key's numbers. Splits and terms read the position as they
would a vocabulary's, and the numbers as they would a numeric column.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np

from gbdtlr_export.lazy import lazy
from gbdtlr_export.model.arrays import Array, freeze, offsets_of
from gbdtlr_export.model.checks import require, require_unicode, require_within_limit
from gbdtlr_export.model.features import Feature

INT64_CODES = 2**63 - 1


@dataclass(frozen=True, eq=False)
class Part:
    """One part of a key: the slot of a categorical feature or, given `groups`, that slot's group.

    Attributes
    ----------
    groups : (feature.size + 2,)
        A number for each slot, from 0 up. Slots with the same number are not told apart.
    """

    feature: Feature
    groups: Array | None = None

    def __post_init__(self) -> None:
        require(self.feature.is_categorical, "a key's part has no categories")
        if self.groups is not None:
            freeze(self, "groups", "<i4")
            slots = self.feature.size + 2
            require(self.groups.shape == (slots,), "a key's part does not have a group per slot")
            require(0 <= self.groups.min() <= self.groups.max() < slots, "a group is out of range")

    @lazy
    def size(self) -> int:
        """How many digits the part has."""
        return self.feature.size + 2 if self.groups is None else int(self.groups.max()) + 1

    @lazy
    def reading(self) -> tuple[Any, ...]:
        """Equal for parts that give the same digits."""
        return *self.feature.reading, None if self.groups is None else self.groups.tobytes()

    @property
    def slot_digits(self) -> Array:
        return np.arange(self.size) if self.groups is None else self.groups

    def digits(self, values: Array) -> Array:
        """The slot, or its group, of each of a column's encoded values."""
        slots = self.feature.slots(np.asarray(values, np.float64))
        return slots if self.groups is None else self.groups[slots]


@dataclass(frozen=True, eq=False)
class KeyedTable:
    """Numbers for the kept combinations of one or several columns' categories.

    Attributes
    ----------
    keys : (keys, parts)
        The kept combinations of the parts' digits: distinct, and in any order.
    numbers : (keys + 1, names)
        A row for each key, and last the default row, for any other combination. NaN is missing.
    names
        What each of the numbers is, such as "rate" or "count".
    """

    parts: tuple[Part, ...]
    keys: Array
    numbers: Array
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "parts", tuple(self.parts))
        object.__setattr__(self, "names", tuple(self.names))
        require(self.parts, "a keyed table has no parts")
        require_within_limit("parts in one key", len(self.parts))
        require(all(type(name) is str for name in self.names), "a derived number has no name")
        require_unicode(self.names, "a derived number's name")
        freeze(self, "keys", "<i4")
        require(self.keys.shape[1:] == (len(self.parts),), "a key does not have a digit per part")
        require_within_limit("keys in one table", self.size)
        in_range = (self.keys >= 0) & (self.keys < [part.size for part in self.parts])
        require(in_range.all(), "a key holds a category that is not there")
        # One NaN and one zero, so that tables that mean the same give the same id.
        given = np.asarray(self.numbers, np.float64)
        object.__setattr__(self, "numbers", np.where(np.isnan(given), np.nan, given) + 0.0)
        freeze(self, "numbers", "<f8")
        fits = self.numbers.shape == (self.size + 1, len(self.names))
        require(fits, "a keyed table's numbers are not a row per key and a default row")
        require(len(self._searches[-1][1]) == self.size, "a keyed table lists a key twice")

    @property
    def size(self) -> int:
        return len(self.keys)

    @property
    def columns(self) -> list[int]:
        """The columns that the key reads, each once."""
        return list(dict.fromkeys(part.feature.column for part in self.parts))

    @lazy
    def numbers_with_missing(self) -> list[int]:
        """Which of the numbers are missing for some key, or by default."""
        return [int(at) for at in np.flatnonzero(np.isnan(self.numbers).any(axis=0))]

    def positions(self, rows: Array) -> Array:
        """The position of each encoded row's key, or -1: either way, its row of `numbers`."""
        return self.find([part.digits(rows[:, part.feature.column]) for part in self.parts])

    def find(self, digits: Sequence[Array]) -> Array:
        """Like `positions`, from an array of digits for each part."""
        found = np.zeros(len(digits[0]), np.int64)
        if not self.size:
            return found - 1
        for run, codes, positions in self._searches:
            wanted = self._appended(found, run, digits)  # negative once a search has failed
            at = codes.searchsorted(wanted).clip(max=len(codes) - 1)
            found = np.where(codes[at] == wanted, positions[at], -1)
        return found

    def distinctions(self, at: int) -> Array:
        """For each slot of part `at`, its digit if some key holds that, and otherwise -1."""
        part = self.parts[at]
        is_held = np.bincount(self.keys[:, at], minlength=part.size) > 0
        return np.where(is_held[part.slot_digits], part.slot_digits, -1)

    def steps(self, column: int, most_codes: int = INT64_CODES) -> list["KeyedTable"]:
        """This table as a chain of tables, each with at most `most_codes` combinations of digits.

        Usually that is the table itself. Otherwise each step puts its position in `column`, and the
        next reads it there as its first part. The last step has this table's positions and numbers.
        """
        runs = self._runs(most_codes)
        if len(runs) == 1:
            return [self]
        steps: list[KeyedTable] = []
        earlier = np.empty((self.size, 0), np.int64)
        for run in runs:
            parts = [Part(Feature.of_vocabulary(column, step.size)) for step in steps[-1:]]
            parts += [self.parts[at] for at in run]
            keys = np.column_stack((earlier, self.keys[:, run]))
            if run is runs[-1]:
                steps.append(KeyedTable(tuple(parts), keys, self.numbers, self.names))
            else:
                codes = keys @ strides_of(parts)
                _, firsts, earlier = np.unique(codes, return_index=True, return_inverse=True)
                steps.append(KeyedTable(tuple(parts), keys[firsts], np.empty((len(firsts) + 1, 0))))
        return steps

    def _runs(self, most_codes: int) -> list[list[int]]:
        """The parts, in runs that make one code together with a position from the run before."""
        runs: list[list[int]] = [[]]
        codes = 1
        for at, part in enumerate(self.parts):
            if codes * part.size > most_codes:
                runs.append([])
                codes = self.size + 2
            runs[-1].append(at)
            codes *= part.size
        return runs

    def _appended(self, codes: Array, run: list[int], digits: Sequence[Array]) -> Array:
        for at in run:
            codes = codes * self.parts[at].size + digits[at]
        return codes

    @lazy
    def _searches(self) -> list[tuple[list[int], Array, Array]]:
        """For each run of parts: the keys' distinct codes so far, and the first key with each."""
        searches, found = [], np.zeros(self.size, np.int64)
        for run in self._runs(INT64_CODES):
            codes = self._appended(found, run, list(self.keys.T))
            codes, firsts, which = np.unique(codes, return_index=True, return_inverse=True)
            searches.append((run, codes, firsts))
            found = firsts[which]
        return searches


def strides_of(parts: Sequence[Part]) -> Array:
    """A step's *code* for a combination is the sum of its digits times these."""
    return np.array(list(accumulate((part.size for part in parts[:-1]), mul, initial=1)), np.int64)


def table_columns(width: int, tables: Sequence[KeyedTable]) -> Array:
    """Each table's position column in rows extended from `width` columns, then their full width."""
    return width + offsets_of([1 + len(table.names) for table in tables])


def tables_behind(
    columns: Sequence[int], width: int, tables: Sequence[KeyedTable]
) -> dict[int, KeyedTable]:
    """The tables that derive any of these columns, by their position columns."""
    starts = table_columns(width, tables)
    owners = np.unique(starts.searchsorted(columns, "right")) - 1
    return {int(starts[owner]): tables[owner] for owner in owners[owners >= 0]}


def extend(rows: Array, tables: Sequence[KeyedTable]) -> Array:
    """Extended rows, as float64, from encoded ones. Without tables, the same rows."""
    if not tables:
        return rows
    starts = table_columns(rows.shape[1], tables)
    extended = np.empty((len(rows), starts[-1]), order="F")
    extended[:, : starts[0]] = rows
    for table, start in zip(tables, starts.tolist(), strict=False):
        positions = table.positions(extended)
        extended[:, start] = positions
        for column, numbers in enumerate(table.numbers.T, start + 1):
            extended[:, column] = numbers[positions]
    return extended
