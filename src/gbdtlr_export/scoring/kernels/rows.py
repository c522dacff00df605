"""Scoring each row on its own: single rows, small batches, and forests too large for a circuit."""

import numpy as np

from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.memory import item, put
from gbdtlr_export.jit.vectors import choose
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.kernels.formulas import apply_link, looked_up, numeric_term
from gbdtlr_export.scoring.kernels.routing import intersect_masks, walk
from gbdtlr_export.scoring.tables.classes import Numbers
from gbdtlr_export.scoring.tables.program import LEAVES, PREDICTION, RowJob
from gbdtlr_export.scoring.tables.routes import HIGHEST_KEY, order_key

_order_key = inlined(order_key)


@inlined
def _class_of(numbers: Numbers, feature: int, value: float) -> int:
    node, size, class_ = item(numbers.starts, feature) + 1, 1, 0
    for _ in range(item(numbers.levels, feature)):
        right = value > item(numbers.thresholds, node)
        node, size, class_ = node + (size << right), 2 * size, 2 * class_ + right
    return class_


@inlined
def _classify_numbers(job: RowJob, count: int, shift: int) -> None:
    numbers, width = job.tables.numbers, len(job.tables.columns)
    for feature in range(len(numbers.places)):
        for row in range(count):
            value = item(job.values, row * width + item(numbers.places, feature))
            missing, gap = np.isnan(value), item(numbers.missing_starts, feature)
            while gap < item(numbers.missing_starts, feature + 1):
                missing |= (value >= numbers.missing[gap]) & (value <= numbers.missing[gap + 1])
                gap += 2
            if job.masks.width:
                key, highest = _class_of(numbers, feature, value), item(numbers.counts, feature) + 1
            else:
                key, highest = _order_key(value), HIGHEST_KEY
            at = (2 * feature << shift) + row
            put(job.inputs, at, choose(missing, ~HIGHEST_KEY, key))
            put(job.inputs, at + (1 << shift), choose(missing, highest, key))


@inlined
def _classify_categories(job: RowJob, row: int, shift: int) -> None:
    tables = job.tables
    for feature in range(len(tables.categories.places)):
        class_ = looked_up(tables.categories, feature, job.values, row * len(tables.columns))
        put(job.inputs, ((2 * (len(tables.numbers.places) + feature) + 1) << shift) + row, class_)


@inlined
def _add_weights(job: RowJob, row: int, shift: int) -> None:
    weights = job.tables.weights
    values = row * len(job.tables.columns)
    for term in range(len(job.term_rows)):
        put(job.term_rows, term, looked_up(weights.terms, term, job.values, values))
    for output in range(len(weights.bias)):
        total, terms = item(weights.bias, output), output * weights.term_rows
        for addend in range(weights.addend_starts[output], weights.addend_starts[output + 1]):
            leaf = item(job.leaves, (np.int64(item(weights.addend_trees, addend)) << shift) + row)
            total += item(weights.leaf_weights, item(weights.table_starts, addend) + leaf)
        for term in range(len(job.term_rows)):
            total += item(weights.term_weights, terms + item(job.term_rows, term))
        for term in range(len(weights.numeric_places)):
            value = item(job.values, values + item(weights.numeric_places, term))
            total += numeric_term(weights, output, term, value)
        put(job.raw, output * job.rows + row, total)


@helper
def _score_values(job: RowJob, count: int, wanted: int) -> int:
    shift = 0
    while 1 << shift < count:
        shift += 1
    _classify_numbers(job, count, shift)
    for row in range(count):
        _classify_categories(job, row, shift)
        if job.masks.width:
            intersect_masks(job, row, shift)
    if not job.masks.width:
        walk(job, count, shift)
    for row in range(0 if wanted == LEAVES else count):
        _add_weights(job, row, shift)
    if wanted == PREDICTION:
        apply_link(job.tables.weights, job.raw, job.rows, count)
    return shift


def score_one(job: RowJob, row: Array) -> float:
    """Leaves the prediction in `job.raw`, and returns its first output."""
    columns = job.tables.columns
    for place in range(len(columns)):
        put(job.values, place, row[np.uint64(item(columns, place))])
    # Numba would compile the helper once more for arguments that are constants.
    _score_values(job, int(np.int64(1)), int(PREDICTION))
    return float(job.raw[0])


@helper
def score_rows(
    job: RowJob, rows: Array, wanted: int, scores: Array, names: Array, leaves: Array
) -> None:
    columns, leaf_starts = job.tables.columns, job.tables.leaf_starts
    for first in range(0, len(rows), job.rows):
        count = min(job.rows, len(rows) - first)
        for row in range(count):
            for place in range(len(columns)):
                value = rows[first + row, np.uint64(item(columns, place))]
                put(job.values, row * len(columns) + place, value)
        shift = _score_values(job, count, wanted)
        for row in range(count):
            for tree in range(leaves.shape[1]):
                leaf = item(job.leaves, (tree << shift) + row)
                leaves[first + row, tree] = item(names, item(leaf_starts, tree) + leaf)
            for output in range(scores.shape[1]):
                scores[first + row, output] = item(job.raw, output * job.rows + row)
