"""Scoring a block of rows at a time: copy and derive columns, find bins, leaves and weights."""

import numpy as np

from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.addresses import array_at, start_of
from gbdtlr_export.jit.memory import int64, item, prefetch, put, retyped, tail
from gbdtlr_export.jit.transposes import TILE, transpose_tile
from gbdtlr_export.jit.vectors import convert, load, store
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.kernels.binning import LANES, bin_numbers, look_up_run
from gbdtlr_export.scoring.kernels.bit_slicing import (
    make_number_tests,
    make_set_tests,
    route_trees,
    start_block,
)
from gbdtlr_export.scoring.kernels.deriving import derive_block
from gbdtlr_export.scoring.kernels.predictions import put_predictions
from gbdtlr_export.scoring.kernels.sums import add_apart, add_weights
from gbdtlr_export.scoring.kernels.symmetric import add_block_in_lanes
from gbdtlr_export.scoring.kernels.walking import put_inputs, walk
from gbdtlr_export.scoring.program.circuit import BLOCK, NARROW, WIDE
from gbdtlr_export.scoring.program.jobs import (
    COLUMN_STEP,
    FEATURE_STEP,
    FETCH_START,
    LEAVES,
    MOST_WALKERS,
    NEXT_BLOCK,
    PITCH,
    PREDICTION,
    ROW_STEP,
    BlockJob,
)
from gbdtlr_export.scoring.program.nodes import ABREAST


@helper
def _copy_columns(job: BlockJob, rows: Array, first: int, count: int) -> None:
    """Set `job.values`: in vectors if rows or columns are contiguous, and the rest one by one."""
    columns, values = job.program.columns, job.values
    down, across = rows.strides[0] // rows.itemsize, rows.strides[1] // rows.itemsize
    done = 0
    if down > 0 and across > 0 and (rows.strides[0] | rows.strides[1]) % rows.itemsize == 0:
        last = (len(rows) - 1) * down + (rows.shape[1] - 1) * across
        flat = array_at(start_of(rows), rows.dtype, last + 1)
        if across == 1 and rows.shape[1] >= TILE:
            done = count - count % TILE
            if first == 0 and 2 * len(columns) > down:  # later blocks are fetched ahead
                for line in range(0, count * rows.strides[0], 64):
                    prefetch(start_of(rows) + line)
            for row in range(0, done, TILE):
                for place in range(0, len(columns), TILE):
                    start = (first + row) * down + item(columns, place)
                    transpose_tile(flat, start, down, values, place * PITCH + row, PITCH)
        elif down == 1:
            done = count - count % TILE
            for place in range(len(columns)):
                start = columns[place] * across + first
                for row in range(0, done, TILE):
                    run = load(flat, start + row, TILE)
                    store(values, place * PITCH + row, convert(run, np.float64))
    for row in range(done, count):
        for place in range(len(columns)):
            put(values, place * PITCH + row, rows[first + row, np.uint64(item(columns, place))])


@inlined
def _plan_fetching(job: BlockJob, rows: Array, first: int) -> None:
    """Divide the next block among the features to prefetch: by column, or in equal runs."""
    (down, across), ahead = rows.strides, job.ahead
    features = max(1, len(job.program.numbers.places) + len(job.program.categories.places))
    ahead[NEXT_BLOCK] = start_of(rows) + (first + BLOCK) * down
    ahead[COLUMN_STEP] = across if across > down else 0
    ahead[ROW_STEP] = down if across > down else down // features + 1
    if first + BLOCK >= len(rows):
        ahead[NEXT_BLOCK], ahead[COLUMN_STEP], ahead[ROW_STEP] = start_of(rows), 0, 0
    ahead[FEATURE_STEP] = 0 if across > down else BLOCK * ahead[ROW_STEP]


@helper
def _find_bins(job: BlockJob, feature: int, count: int) -> None:
    """Set `job.bins` for any feature."""
    numbers, categories = job.program.numbers, job.program.categories
    keyed, category = feature - len(numbers.places), feature - job.program.number_count
    if category < 0 <= keyed:
        for row in range(0, count, LANES):
            store(job.bins, row, load(job.integers, keyed * BLOCK + row, LANES))
        return
    place = numbers.places[feature] if category < 0 else categories.places[category]
    turn = feature if category < 0 else len(numbers.places) + category
    job.ahead[FETCH_START] = job.ahead[NEXT_BLOCK] + turn * job.ahead[FEATURE_STEP]
    if place < len(job.program.columns):
        job.ahead[FETCH_START] += job.program.columns[place] * job.ahead[COLUMN_STEP]
    if category < 0:
        bin_numbers(job, feature, count)
    else:
        look_up_run(job, categories, category, count, job.bins)


@helper
def _route_by_circuit(job: BlockJob, count: int, size: int, step: int) -> None:
    numbers = job.program.number_count
    start_block(job, size)
    for feature in range(len(job.program.circuit.bin_counts)):
        _find_bins(job, feature, count)
        if feature < numbers:
            make_number_tests(job, feature, count, size, step)
        else:
            make_set_tests(job, feature - numbers, count, size)
    route_trees(job, size, step)


@helper
def _route_by_walking(job: BlockJob, count: int) -> None:
    """One tree at a time, so that it stays in the cache for all the rows."""
    nodes, pitch = job.program.nodes, len(job.inputs) // (BLOCK // ABREAST)
    for feature in range(pitch // (2 * ABREAST)):
        _find_bins(job, feature, count)
        for row in range(count, count + -count % ABREAST):
            put(job.bins, row, 0)
        for row in range(0, count, ABREAST):
            put_inputs(job.inputs, row // ABREAST * pitch, feature, load(job.bins, row, ABREAST))
    for tree in range(len(job.program.leaf_starts)):
        next_tree = int64(nodes.roots[tree + 1])
        for first in range(0, count, MOST_WALKERS):
            at = tail(job.leaves, tree * BLOCK + first)
            for walker in range(MOST_WALKERS):
                put(at, walker, nodes.roots[tree])
            inputs, walkers = (
                tail(job.inputs, first // ABREAST * pitch),
                min(MOST_WALKERS, count - first),
            )
            next_tree = walk(nodes, at, walkers, job.walkers, inputs, pitch, next_tree)


@helper
def _write_leaf_ids(
    job: BlockJob, found: Array, pitch: int, leaf_ids: Array, leaves: Array
) -> None:
    """A few rows at a time, since `found` is by tree and `leaves` is by row."""
    count, trees = leaves.shape
    flat = array_at(start_of(leaves), np.int32, leaves.size)
    for first in range(0, count, TILE):
        for tree in range(trees):
            own_ids = tail(leaf_ids, item(job.program.leaf_starts, tree))
            for row in range(first, min(first + TILE, count)):
                put(flat, row * trees + tree, item(own_ids, item(found, tree * pitch + row)))


def score_blocks(
    job: BlockJob, rows: Array, wanted: int, scores: Array, leaf_ids: Array, leaves: Array
) -> None:
    for first in range(0, len(rows), BLOCK):
        count = min(BLOCK, len(rows) - first)
        if rows.itemsize == 8:
            _copy_columns(job, retyped(rows, np.float64), first, count)
        else:
            _copy_columns(job, retyped(rows, np.float32), first, count)
        _plan_fetching(job, rows, first)
        if len(job.codes):
            derive_block(job, count)

        walks = count < job.program.fewest_for_circuit and len(job.inputs) > 0
        if walks:
            _route_by_walking(job, count)
        elif count <= 8 * NARROW:
            _route_by_circuit(job, count, NARROW, NARROW)
        else:
            _route_by_circuit(job, count, WIDE, job.target.vector_bytes)

        byte_pitch = 8 * NARROW if count <= 8 * NARROW else BLOCK
        if walks or len(job.leaf_bytes) == 0:
            byte_pitch = 0
        if wanted == LEAVES and byte_pitch:
            _write_leaf_ids(
                job, job.leaf_bytes, byte_pitch, leaf_ids, leaves[first : first + count]
            )
        elif wanted == LEAVES:
            _write_leaf_ids(job, job.leaves, int64(BLOCK), leaf_ids, leaves[first : first + count])
        elif wanted == PREDICTION and len(job.apart):
            add_apart(job, count, byte_pitch)
        elif byte_pitch and len(job.lane_sums):
            add_block_in_lanes(job, byte_pitch, count)
        else:
            add_weights(job, count, byte_pitch)
        if wanted == PREDICTION:
            put_predictions(job.program.weights, job.raw, job.apart, int64(PITCH), count)
        for output in range(scores.shape[1]):
            for row in range(count):
                scores[np.uint64(first + row), output] = item(job.raw, output * PITCH + row)
