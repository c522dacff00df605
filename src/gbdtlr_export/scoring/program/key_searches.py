"""Keyed tables as searches, each from a code to a record of just what the model reads of a key.

A derived number that splits read is stored as its bin, which is thus found once for a key and not
for every row. Searches read and write *integers*, which are scratch space like the values: first
those bins, then the digits of the keys' parts, then the positions that one step hands to the next.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from gbdtlr_export.jit.packing import F64, I64, U16, U32, U64, Packed
from gbdtlr_export.model import KeyedTable, Part
from gbdtlr_export.model.arrays import Array, joined, offsets_of
from gbdtlr_export.model.keyed_tables import strides_of
from gbdtlr_export.scoring.program.columns import Places
from gbdtlr_export.scoring.program.lookups import Lookups, build_lookups
from gbdtlr_export.scoring.program.perfect_hashing import PerfectHash, perfect_hash
from gbdtlr_export.scoring.program.splits import KeyedNumber

WIDE_FIELD = 2  # the words that a code or a value takes in a record


@dataclass(eq=False)
class KeySearches(Packed):
    """The searches, in stages: those of one stage read nothing that another of them writes.

    Attributes
    ----------
    bin_count, integer_count
        How many of the integers are bins, and how many there are.
    plain_places, plain_sizes, other_digits
        The digits: first those that are simply a vocabulary's slots, then those to be looked up.
    part_starts, parts, strides
        A search's code is the sum of these integers times these strides.
    seeds, pilot_starts, pilots, cell_counts
        Its perfect hash. Without pilots, the code is itself the cell.
    record_starts, record_words, records
        A record for each cell, and then the default one: a code, values, and integers.
    value_starts, value_places, integer_starts, integer_places
        Where a search puts those.
    """

    bin_count: int
    integer_count: int
    plain_places: I64
    plain_sizes: F64
    other_digits: Lookups
    stage_starts: I64
    part_starts: I64
    parts: I64
    strides: U64
    seeds: I64
    pilot_starts: I64
    pilots: U16
    cell_counts: I64
    record_starts: I64
    record_words: I64
    records: U32
    value_starts: I64
    value_places: I64
    integer_starts: I64
    integer_places: I64


class _Search(NamedTuple):
    """`values` and `integers` map each place to what it gets: by key, and then by default."""

    stage: int
    step: KeyedTable
    parts: list[int]
    values: dict[int, Array]
    integers: dict[int, Array]


def build_key_searches(places: Places, binned: Sequence[KeyedNumber]) -> KeySearches:
    distinct = {part.reading: part for table in places.tables.values() for part in table.parts}
    plain = [part for part in distinct.values() if _is_plain(part)]
    others = [part for part in distinct.values() if not _is_plain(part)]
    searches = sorted(_searches(places, binned, plain + others), key=lambda search: search.stage)
    hashed = list(map(_hashed_records, searches))
    hashes, records = [pair[0] for pair in hashed], [pair[1] for pair in hashed]
    return KeySearches(
        bin_count=len(binned),
        integer_count=len(distinct) + sum(len(search.integers) for search in searches),
        plain_places=places.of_column[[part.feature.column for part in plain]],
        plain_sizes=np.array([part.feature.size for part in plain]),
        other_digits=build_lookups(
            [part.feature for part in others], [part.slot_digits for part in others], places
        ),
        stage_starts=offsets_of(np.bincount(np.array([s.stage for s in searches], np.int64))),
        part_starts=offsets_of([len(search.parts) for search in searches]),
        parts=joined([search.parts for search in searches]),
        strides=joined([strides_of(search.step.parts) for search in searches]),
        seeds=np.array([each.seed for each in hashes]),
        pilot_starts=offsets_of([len(each.pilots) for each in hashes]),
        pilots=joined([each.pilots for each in hashes]),
        cell_counts=np.array([each.cell_count for each in hashes]),
        record_starts=offsets_of([each.size for each in records]),
        record_words=np.array([each.shape[1] for each in records]),
        records=joined([each.ravel() for each in records]),
        value_starts=offsets_of([len(search.values) for search in searches]),
        value_places=np.array([place for search in searches for place in search.values]),
        integer_starts=offsets_of([len(search.integers) for search in searches]),
        integer_places=np.array([place for search in searches for place in search.integers]),
    )


def _is_plain(part: Part) -> bool:
    return part.feature.rule == "vocabulary" and part.groups is None


def _searches(
    places: Places, binned: Sequence[KeyedNumber], parts: list[Part]
) -> Iterator[_Search]:
    digits = {part.reading: at for at, part in enumerate(parts, len(binned))}
    binned_columns = np.array([number.feature.column for number in binned], np.int64)
    free = len(binned) + len(parts)
    for start, table in places.tables.items():
        derived = np.column_stack((np.append(np.arange(table.size), -1.0), table.numbers)).T
        own = range(start, start + len(derived))
        values = {
            places.of_column[column]: derived[column - start]
            for column in np.intersect1d(places.derived, own)
        }
        bins = {
            at: binned[at].bins(derived[binned_columns[at] - start])
            for at in np.flatnonzero(np.isin(binned_columns, own)).tolist()
        }
        steps = table.steps(start)
        for stage, step in enumerate(steps):
            read = [digits.get(part.reading, free - 1) for part in step.parts]
            if step is steps[-1]:
                yield _Search(stage, step, read, values, bins)
            else:
                yield _Search(stage, step, read, {}, {free: np.arange(step.size + 1)})
                free += 1


def _hashed_records(search: _Search) -> tuple[PerfectHash, Array]:
    """A search's hash, and its (cells + 1, words) records. An empty cell holds the default."""
    step = search.step
    codes = np.append(step.keys @ strides_of(step.parts), 0).astype(np.uint64)
    wide = [codes, *search.values.values()]
    fields = np.column_stack(
        [np.ascontiguousarray(each).view(np.uint32).reshape(-1, WIDE_FIELD) for each in wide]
        + [each.astype(np.uint32) for each in search.integers.values()]
    )
    kept = np.flatnonzero((fields != fields[-1])[:, WIDE_FIELD:].any(axis=1))
    combinations = prod(part.size for part in step.parts)
    if combinations <= 2 * len(kept) + 256:
        found = PerfectHash(0, np.empty(0, np.uint16), combinations, codes[kept])
    else:
        found = perfect_hash(codes[kept])
    records = np.tile(fields[-1], (found.cell_count + 1, 1))
    records[found.cells] = fields[kept]
    return found, records
