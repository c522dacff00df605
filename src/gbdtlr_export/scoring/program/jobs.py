"""All that a kernel is handed: the program, and scratch space of its own."""

from dataclasses import dataclass, field

import numpy as np

from gbdtlr_export.jit.packing import F64, I64, U8, U32, U64, Packed, aligned_zeros
from gbdtlr_export.scoring.program.circuit import BLOCK, WIDE, Circuit
from gbdtlr_export.scoring.program.key_searches import KeySearches
from gbdtlr_export.scoring.program.lookups import Lookups
from gbdtlr_export.scoring.program.masks import Masks
from gbdtlr_export.scoring.program.nodes import ABREAST, Nodes
from gbdtlr_export.scoring.program.symmetric import (
    OUTCOME_CHUNK,
    OUTPUT_LANES,
    SymmetricTrees,
    no_symmetric_trees,
)
from gbdtlr_export.scoring.program.thresholds import Thresholds
from gbdtlr_export.scoring.program.weights import Weights

PREDICTION, RAW, LEAVES = range(3)
NEVER = 2**62

# Runs of a block's values lie a cache line further apart than they must; at 4096 bytes apart they
# would all compete for one set of the cache.
PITCH = BLOCK + 8
LINK_LANES = 8  # the rows to which the link is applied at once
MOST_WALKERS = 128  # in one call of `walk`

# The fields of `BlockJob.ahead`, all in bytes. While a feature is binned, it prefetches its part of
# the next block of input. That part begins at
#     FETCH_START = NEXT_BLOCK + the features binned before it * FEATURE_STEP + column * COLUMN_STEP
# and advances by ROW_STEP for each row binned. A column-major matrix has no FEATURE_STEP, so each
# feature fetches its own column. A row-major one has no COLUMN_STEP, so each fetches an equal run.
NEXT_BLOCK, FEATURE_STEP, COLUMN_STEP, FETCH_START, ROW_STEP = range(FETCH_FIELDS := 5)


@dataclass(eq=False)
class Program(Packed):
    """A model as the kernels read it. `leaf_starts` is each tree's first leaf in the forest.

    Of `place_count` values, the first are the input's `columns`, and `keys` derives the rest. The
    features are the `numbers`, then the derived ones up to `number_count`, then the `categories`.

    Fewer than `fewest_for_block` rows go one at a time: by `masks` if there are any, or else as
    `symmetric` trees and the rest by `nodes`. A block takes the `circuit` from `fewest_for_circuit`
    rows on, and `nodes` below that.
    """

    columns: I64
    place_count: int
    keys: KeySearches
    number_count: int
    numbers: Thresholds
    categories: Lookups
    masks: Masks
    nodes: Nodes
    circuit: Circuit
    weights: Weights
    leaf_starts: I64
    fewest_for_block: int
    fewest_for_circuit: int
    symmetric: SymmetricTrees = field(default_factory=no_symmetric_trees)


@dataclass(eq=False)
class RowJob(Packed):
    """For one row at a time. `raw` and `apart` have a run of `LINK_LANES` rows for each sum."""

    program: Program
    values: F64
    integers: U32
    codes: U64
    records: I64
    inputs: U32
    mask_starts: I64
    possible: U8
    outcomes: U8
    lane_sums: F64
    walkers: U32
    leaves: U32
    picks: U32
    raw: F64
    apart: F64


@dataclass(eq=False)
class BlockJob(Packed):
    """For a block of rows at a time.

    `values`, `raw` and `apart` have a run of rows every `PITCH`. `integers`, `picks` and `leaves`
    have one every `BLOCK`. A circuit over trees of up to 256 leaves fills `leaf_bytes` instead, in
    runs of as many rows as its wires hold.
    """

    program: Program
    ahead: I64
    values: F64
    spare_values: F64
    integers: U32
    codes: U64
    records: I64
    buckets: U64
    bins: U32
    row_bytes: U8
    wires: U8
    inputs: U32
    walkers: U32
    leaf_bytes: U8
    lane_sums: F64
    leaves: U32
    picks: U32
    raw: F64
    apart: F64


@dataclass(eq=False)
class Job(Packed):
    """All that one call needs: a job for each kernel, and the address of its machine code."""

    rows: RowJob
    row_kernel: int
    blocks: BlockJob
    block_kernel: int


def _input_count(program: Program) -> int:
    """The inputs of a walk: two for each feature. A forest without splits still reads one."""
    return max(1, 2 * (program.number_count + len(program.categories.places)))


def new_row_job(program: Program) -> RowJob:
    walks = not program.masks.width and program.symmetric.count < len(program.leaf_starts)
    return RowJob(
        program,
        values=np.zeros(program.place_count),
        integers=np.zeros(program.keys.integer_count, np.uint32),
        codes=np.zeros(len(program.keys.parts) + (len(program.keys.parts) > 0), np.uint64),
        records=np.zeros(len(program.keys.seeds), np.int64),
        inputs=aligned_zeros(ABREAST * _input_count(program) * walks, np.uint32),
        mask_starts=np.zeros(_input_count(program) // 2, np.int64),
        possible=np.zeros(program.masks.width + 8, np.uint8),  # the last tree is read as a word too
        outcomes=np.zeros(
            program.symmetric.outcome_starts.max(initial=0) + OUTCOME_CHUNK, np.uint8
        ),
        lane_sums=np.zeros(OUTPUT_LANES),
        walkers=np.zeros(MOST_WALKERS, np.uint32),
        leaves=np.zeros(len(program.leaf_starts) + ABREAST, np.uint32),
        picks=np.zeros(len(program.weights.term_picks.places), np.uint32),
        raw=np.zeros(len(program.weights.bias) * LINK_LANES),
        apart=np.zeros(len(program.weights.apart_bias) * LINK_LANES),
    )


def new_block_job(program: Program) -> BlockJob:
    def runs(count: int, dtype: type, length: int = BLOCK) -> np.ndarray:
        return aligned_zeros(count * length if program.fewest_for_block < NEVER else 0, dtype)

    trees, walks = len(program.leaf_starts), program.fewest_for_block < program.fewest_for_circuit
    takes_bytes = 0 < program.circuit.leaf_counts.max(initial=0) <= 256
    has_keys = len(program.keys.seeds) > 0
    return BlockJob(
        program,
        ahead=np.zeros(FETCH_FIELDS, np.int64),
        values=runs(program.place_count, np.float64, PITCH),
        spare_values=runs(1, np.float64),
        integers=runs(program.keys.integer_count, np.uint32),
        codes=runs(has_keys, np.uint64),
        records=runs(has_keys, np.int64),
        buckets=runs(1, np.uint64),
        bins=runs(1, np.uint32),
        row_bytes=runs(2, np.uint8),
        wires=runs(program.circuit.wire_count, np.uint8, WIDE),
        inputs=runs(_input_count(program) * walks, np.uint32),
        walkers=np.zeros(MOST_WALKERS, np.uint32),
        leaf_bytes=runs(trees * takes_bytes, np.uint8),
        lane_sums=runs(OUTPUT_LANES * (len(program.symmetric.leaf_lanes) > 0), np.float64),
        leaves=runs(trees * (walks or not takes_bytes), np.uint32),
        picks=runs(len(program.weights.term_picks.places), np.uint32),
        raw=runs(len(program.weights.bias), np.float64, PITCH),
        apart=runs(len(program.weights.apart_bias), np.float64, PITCH),
    )
