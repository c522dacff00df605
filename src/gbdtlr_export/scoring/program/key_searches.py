"""Keyed tables as searches, each from a code to a record of just what the model reads of a key.

A derived number that splits read is stored as its bin, which is thus found once for a key and not
for every row. Searches read and write *integers*, which are scratch space like the values: first
those bins, then the digits of the keys' parts, then the positions that one step hands to the next.

Cache misses are most of a search's cost, so each field of a record has only the bytes it needs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from gbdtlr_export.jit.packing import I64, U8, U16, U32, U64, Packed
from gbdtlr_export.model import KeyedTable, Part
from gbdtlr_export.model.arrays import Array, joined, offsets_of
from gbdtlr_export.model.keyed_tables import strides_of
from gbdtlr_export.scoring.program.columns import Places
from gbdtlr_export.scoring.program.digits import Digits, build_digits, distinct_parts
from gbdtlr_export.scoring.program.perfect_hashing import PerfectHash, perfect_hash
from gbdtlr_export.scoring.program.splits import KeyedNumber

_WORD_BYTES = 8
# A search needs no hash if records for all combinations take at most so many bytes more.
_DIRECT_GROWTH, _DIRECT_ALLOWANCE = 2, 4096


@dataclass(eq=False)
class Fields(Packed):
    """Search `s` has the fields `starts[s]:starts[s + 1]`, each of which goes to its place.

    A field is the word at its offset in the record that its search found, ANDed with its mask.
    """

    starts: I64
    searches: U32
    offsets: U32
    masks: U64
    places: U32


@dataclass(eq=False)
class KeySearches(Packed):
    """The searches, in stages: those of one stage read nothing that another of them writes.

    Attributes
    ----------
    bin_count, integer_count
        How many of the integers are bins, and how many there are.
    stage_starts, direct_starts
        A stage's hashed searches come first, and then its *direct* ones.
    part_starts, parts, strides
        A search's code is the sum of these integers times these strides.
    record_starts, record_sizes, records
        A record for each cell, and then the default one. A direct search has a cell for every
        combination, and its code is how many bytes into them the record lies.
    seeds, pilot_starts, pilots, cell_counts, code_masks
        A hashed search's perfect hash. Its records start with their codes.
    """

    bin_count: int
    integer_count: int
    digits: Digits
    stage_starts: I64
    direct_starts: I64
    part_starts: U32
    parts: U32
    strides: U64
    record_starts: I64
    record_sizes: U32
    records: U8
    seeds: U32
    pilot_starts: I64
    pilots: U16
    cell_counts: U32
    code_masks: U64
    values: Fields
    integers: Fields


class _Field(NamedTuple):
    place: int
    offset: int
    size: int


class _Search(NamedTuple):
    stage: int
    parts: list[int]
    strides: Array
    hash: PerfectHash
    code_size: int
    records: Array
    values: list[_Field]
    integers: list[_Field]


def build_key_searches(places: Places, binned: Sequence[KeyedNumber]) -> KeySearches:
    parts = distinct_parts(places)
    searches = sorted(_searches(places, binned, parts), key=lambda s: (s.stage, not s.code_size))
    stages = np.array([search.stage for search in searches], np.int64)
    stage_starts, hashes = offsets_of(np.bincount(stages)), [search.hash for search in searches]
    past_the_end = np.zeros(_WORD_BYTES, np.uint8)  # the last field is read as a word too
    return KeySearches(
        bin_count=len(binned),
        integer_count=len(parts) + sum(len(search.integers) for search in searches),
        digits=build_digits(parts, places),
        stage_starts=stage_starts,
        direct_starts=stage_starts[:-1] + np.bincount(stages, [s.code_size > 0 for s in searches]),
        part_starts=offsets_of([len(search.parts) for search in searches]),
        parts=joined([search.parts for search in searches]),
        strides=joined([search.strides for search in searches]),
        record_starts=offsets_of([search.records.size for search in searches]),
        record_sizes=np.array([search.records.shape[1] for search in searches]),
        records=np.concatenate([*(search.records.ravel() for search in searches), past_the_end]),
        seeds=np.array([each.seed for each in hashes]),
        pilot_starts=offsets_of([len(each.pilots) for each in hashes]),
        pilots=joined([each.pilots for each in hashes]),
        cell_counts=np.array([each.cell_count for each in hashes]),
        code_masks=_masks_of([search.code_size for search in searches]),
        values=_fields_of([search.values for search in searches]),
        integers=_fields_of([search.integers for search in searches]),
    )


def _fields_of(by_search: list[list[_Field]]) -> Fields:
    counts = np.array(list(map(len, by_search)), np.int64)
    places, offsets, sizes = np.reshape([field for own in by_search for field in own], (-1, 3)).T
    searches = np.arange(len(counts)).repeat(counts)
    return Fields(offsets_of(counts), searches, offsets, _masks_of(sizes.tolist()), places)


def _masks_of(sizes: list[int]) -> Array:
    return np.array([256**size - 1 for size in sizes], np.uint64)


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
            int(places.of_column[column]): derived[column - start]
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
                yield _search(stage, step, read, values, bins)
            else:
                yield _search(stage, step, read, {}, {free: np.arange(step.size + 1)})
                free += 1


def _search(
    stage: int,
    step: KeyedTable,
    parts: list[int],
    values: dict[int, Array],
    integers: dict[int, Array],
) -> _Search:
    """`values` and `integers` map each place to what it gets: by key, and then by default."""
    columns = [_bytes_of(each, _WORD_BYTES) for each in values.values()]
    columns += [_bytes_of(each, _size_of(each.max())) for each in integers.values()]
    contents, strides = np.hstack(columns), strides_of(step.parts)
    kept = np.flatnonzero((contents != contents[-1]).any(axis=1))
    codes = np.append(step.keys @ strides, 0).astype(np.uint64)

    combinations, size = prod(part.size for part in step.parts), contents.shape[1]
    code_size = _size_of(combinations - 1)
    if combinations * size <= _DIRECT_GROWTH * len(kept) * (code_size + size) + _DIRECT_ALLOWANCE:
        found = PerfectHash(0, np.empty(0, np.uint16), combinations, codes[kept])
        code_size, strides = 0, strides * size
    else:
        found = perfect_hash(codes[kept])
        contents = np.hstack((_bytes_of(codes, code_size), contents))
    records = np.tile(contents[-1], (found.cell_count + 1, 1))  # an empty cell holds the default
    records[found.cells] = contents[kept]

    sizes = [column.shape[1] for column in columns]
    fields = list(map(_Field, [*values, *integers], code_size + offsets_of(sizes), sizes))
    count = len(values)
    return _Search(stage, parts, strides, found, code_size, records, fields[:count], fields[count:])


def _size_of(largest: int) -> int:
    return max(1, (int(largest).bit_length() + 7) // 8)


def _bytes_of(numbers: Array, size: int) -> Array:
    """(numbers, size): the low bytes of 64-bit numbers."""
    return np.ascontiguousarray(numbers).view(np.uint8).reshape(-1, _WORD_BYTES)[:, :size]
