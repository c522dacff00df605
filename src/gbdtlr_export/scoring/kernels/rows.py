"""Scoring one row at a time: single rows, small batches, and models too large for a block."""

import numpy as np

from gbdtlr_export.jit import inlined
from gbdtlr_export.jit.memory import int64, item, lowest_bit, put, retyped, tail, word_at
from gbdtlr_export.jit.vectors import load, splat, store
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.kernels.binning import bin_of_number, look_up_value, pick_of_term
from gbdtlr_export.scoring.kernels.deriving import derive_row
from gbdtlr_export.scoring.kernels.formulas import as_float32, numeric_term
from gbdtlr_export.scoring.kernels.predictions import put_predictions
from gbdtlr_export.scoring.kernels.symmetric import (
    add_row_in_lanes,
    put_outcomes,
    route_symmetric_trees,
)
from gbdtlr_export.scoring.kernels.walking import put_inputs, walk
from gbdtlr_export.scoring.program.jobs import LEAVES, LINK_LANES, MOST_WALKERS, PREDICTION, RowJob
from gbdtlr_export.scoring.program.masks import MASK_CHUNK
from gbdtlr_export.scoring.program.nodes import ABREAST
from gbdtlr_export.scoring.program.weights import Addends


@inlined
def _copy_values(job: RowJob, rows: Array, row: int) -> None:
    columns = job.program.columns
    for place in range(len(columns)):
        put(job.values, place, rows[np.uint64(row), np.uint64(item(columns, place))])


@inlined
def _note_bin(job: RowJob, feature: int, bin_: int) -> None:
    masks = job.program.masks
    if masks.width:
        put(job.mask_starts, feature, (item(masks.first_masks, feature) + bin_) * masks.width)
        return
    if job.program.symmetric.count:
        put_outcomes(job, feature, bin_)
    if len(job.inputs):
        put_inputs(job.inputs, 0, feature, splat(np.uint32(bin_), ABREAST))


@inlined
def _find_bins(job: RowJob) -> None:
    numbers, categories = job.program.numbers, job.program.categories
    for feature in range(len(numbers.places)):
        _note_bin(job, feature, bin_of_number(numbers, feature, job.values))
    for feature in range(job.program.keys.bin_count):
        _note_bin(job, len(numbers.places) + feature, int64(item(job.integers, feature)))
    for feature in range(len(categories.places)):
        bin_ = look_up_value(categories, feature, job.values)
        _note_bin(job, job.program.number_count + feature, bin_)


@inlined
def _route_by_masks(job: RowJob) -> None:
    masks, starts, possible = job.program.masks, job.mask_starts, job.possible
    for chunk in range(0, masks.width, MASK_CHUNK):
        bits = splat(np.uint8(255), MASK_CHUNK)
        for feature in range(len(starts)):
            bits &= load(masks.bits, item(starts, feature) + chunk, MASK_CHUNK)
        store(possible, chunk, bits)
    if masks.most_leaves <= 64:
        for tree in range(len(masks.tree_starts)):
            put(job.leaves, tree, lowest_bit(word_at(possible, item(masks.tree_starts, tree))))
        return
    for tree in range(len(masks.tree_starts)):
        start = at = int64(item(masks.tree_starts, tree))
        while word_at(possible, at) == 0:
            at += 8
        put(job.leaves, tree, 8 * (at - start) + lowest_bit(word_at(possible, at)))


@inlined
def _route_by_walking(job: RowJob) -> None:
    nodes, start = job.program.nodes, job.program.symmetric.count
    for tree in range(start, len(nodes.roots)):
        put(job.leaves, tree, item(nodes.roots, tree))
    # All trees read the same inputs, so there is no pitch, and nothing to prefetch.
    trees, zero = len(job.program.leaf_starts), int64(0)
    for first in range(start, trees, MOST_WALKERS):
        count = min(MOST_WALKERS, trees - first)
        walk(nodes, tail(job.leaves, first), count, job.walkers, job.inputs, zero, zero)


@inlined
def _with_picks(
    total: float, addends: Addends, output: int, done: int, picks: Array, in_float32: int
) -> float:
    for addend in range(item(addends.starts, output) + done, item(addends.starts, output + 1)):
        pick = int64(item(picks, item(addends.groups, addend)))
        total += item(addends.weights, item(addends.weight_starts, addend) + pick)
        if in_float32:
            total = as_float32(total)
    return total


@inlined
def _add_weights(job: RowJob, lane: int, so_far: float) -> None:
    """`so_far` has the bias and the symmetric trees that were `summed` as they were routed."""
    weights, summed = job.program.weights, job.program.symmetric.summed
    for term in range(len(job.picks)):
        put(job.picks, term, pick_of_term(weights.term_picks, term, job.values))
    for output in range(len(weights.bias)):
        total = so_far if summed else item(weights.bias, output)
        total = _with_picks(total, weights.leaves, output, summed, job.leaves, 0)
        total = _with_picks(total, weights.categories, output, 0, job.picks, 0)
        for term in range(len(weights.numbers.places)):
            value = item(job.values, item(weights.numbers.places, term))
            total += numeric_term(weights.numbers, output, term, value)
        put(job.raw, output * LINK_LANES + lane, total)


@inlined
def _add_apart(job: RowJob, lane: int) -> None:
    weights = job.program.weights
    for output in range(len(weights.apart_bias)):
        bias, in_float32 = item(weights.apart_bias, output), weights.curves.in_float32
        total = _with_picks(bias, weights.apart, output, 0, job.leaves, in_float32)
        put(job.apart, output * LINK_LANES + lane, total)


def score_rows(
    job: RowJob, rows: Array, wanted: int, scores: Array, leaf_ids: Array, leaves: Array
) -> None:
    program = job.program
    for first in range(0, len(rows), LINK_LANES):
        count = min(LINK_LANES, len(rows) - first)
        for row in range(first, first + count):
            if rows.itemsize == 8:
                _copy_values(job, retyped(rows, np.float64), row)
            else:
                _copy_values(job, retyped(rows, np.float32), row)
            if len(job.codes):
                derive_row(job)
            _find_bins(job)
            so_far = 0.0
            if program.masks.width:
                _route_by_masks(job)
            else:
                so_far = route_symmetric_trees(job)
                _route_by_walking(job)
            if wanted == PREDICTION and len(job.apart):
                _add_apart(job, row - first)
            elif wanted != LEAVES and len(program.symmetric.leaf_lanes):
                add_row_in_lanes(job, row - first)
            elif wanted != LEAVES:
                _add_weights(job, row - first, so_far)
            for tree in range(leaves.shape[1]):
                leaf = item(program.leaf_starts, tree) + item(job.leaves, tree)
                leaves[row, tree] = item(leaf_ids, leaf)
        if wanted == PREDICTION:
            put_predictions(program.weights, job.raw, job.apart, int64(LINK_LANES), count)
        for lane in range(count):
            for output in range(scores.shape[1]):
                scores[np.uint64(first + lane), output] = item(job.raw, output * LINK_LANES + lane)
