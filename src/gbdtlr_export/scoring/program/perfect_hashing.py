"""Perfect hashing, which gives each of a set of codes a cell of its own.

A code's hash picks a bucket, and the bucket's *pilot* is the first number that, mixed into the
hash, sends all of the bucket's codes to free cells. Pilots are small enough to stay in the cache,
so a search takes one cache miss and no branch.
"""

from itertools import count
from typing import Any, NamedTuple

import numpy as np

from gbdtlr_export.jit import inlined, kernel, reads, writes
from gbdtlr_export.jit.memory import int64
from gbdtlr_export.model.arrays import Array, offsets_of

_CODES_A_BUCKET, _CELLS_A_CODE = 3, 1.15
_PILOTS = 2**16
_ODD, _OTHER_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)


class PerfectHash(NamedTuple):
    seed: int
    pilots: Array
    cell_count: int
    cells: Array


def _hash_of(code: Any, seed: int) -> Any:
    mixed = (code ^ np.uint64(seed)) * _ODD
    return (mixed ^ (mixed >> _HALF)) * _OTHER_ODD


def _one_of(hashed: Any, choices: int) -> Any:
    return ((hashed >> _HALF) * np.uint64(choices)) >> _HALF


hash_of, one_of = inlined(_hash_of), inlined(_one_of)


@inlined
def cell_of(hashed: np.uint64, pilot: int, cell_count: int) -> int:
    return int64(one_of((hashed ^ (np.uint64(pilot) * _OTHER_ODD)) * _ODD, cell_count))


def perfect_hash(codes: Array) -> PerfectHash:
    """For distinct uint64 codes. The first seed all but always serves."""
    bucket_count = len(codes) // _CODES_A_BUCKET + 1
    cell_count = int(_CELLS_A_CODE * len(codes)) + 8
    for seed in count():
        hashes = _hash_of(codes, seed)
        buckets = _one_of(hashes, bucket_count).astype(np.int64)
        sizes, order = np.bincount(buckets, minlength=bucket_count), buckets.argsort(kind="stable")
        pilots, found = np.zeros(bucket_count, np.uint16), np.empty(len(codes), np.int64)
        largest_first, is_taken = np.argsort(-sizes, kind="stable"), np.zeros(cell_count, np.uint8)
        by_bucket = hashes[order], offsets_of(sizes), largest_first
        if find_pilots(*by_bucket, is_taken, pilots, found):
            break
    cells = np.empty_like(found)
    cells[order] = found
    return PerfectHash(seed, pilots, cell_count, cells)


@kernel(
    reads(np.uint64),
    reads(np.int64),
    reads(np.int64),
    writes(np.uint8),
    writes(np.uint16),
    writes(np.int64),
)
def find_pilots(
    hashes: Array,
    starts: Array,
    buckets: Array,
    is_taken: Array,
    pilots: Array,
    cells: Array,
) -> bool:
    """Give each bucket in turn a pilot, and its hashes their cells. False if one has none."""
    for bucket in buckets:
        first, end = starts[bucket], starts[bucket + 1]
        at, pilot = first, 0
        while at < end:
            cells[at] = cell_of(hashes[at], pilot, len(is_taken))
            if is_taken[cells[at]]:
                for earlier in range(first, at):
                    is_taken[cells[earlier]] = 0
                at, pilot = first, pilot + 1
                if pilot == _PILOTS:
                    return False
            else:
                is_taken[cells[at]] = 1
                at += 1
        pilots[bucket] = pilot
    return True
