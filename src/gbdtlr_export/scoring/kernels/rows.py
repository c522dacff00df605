"""Scoring a row at a time: for single rows, small batches, and forests too large for a circuit."""

import numpy as np

from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.memory import item, put
from gbdtlr_export.jit.vectors import choose
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.kernels.formulas import apply_link, looked_up, numeric_term
from gbdtlr_export.scoring.kernels.routing import intersect_masks, walk
from gbdtlr_export.scoring.tables.program import LEAVES, PREDICTION, ROW_PITCH, RowJob


@inlined
def _classify(job: RowJob) -> None:
    numbers, categories = job.tables.numbers, job.tables.categories
    for feature in range(len(numbers.places)):
        value, start = (
            item(job.values, item(numbers.places, feature)),
            item(numbers.starts, feature),
        )
        missing = value != value
        at = item(numbers.missing_starts, feature)
        while at < item(numbers.missing_starts, feature + 1):
            missing |= (value >= numbers.missing[at]) & (value <= numbers.missing[at + 1])
            at += 2
        node, size = 1, 1 << item(numbers.levels, feature)
        for _ in range(item(numbers.levels, feature)):
            node = 2 * node + (value > item(numbers.thresholds, start + node))
        put(job.classes, 2 * feature, choose(missing, 0, node - size))
        put(
            job.classes,
            2 * feature + 1,
            choose(missing, item(numbers.counts, feature) + 1, node - size),
        )
    for feature in range(len(categories.places)):
        input_ = 2 * (len(numbers.places) + feature) + 1
        put(job.classes, input_, looked_up(categories, feature, job.values))


@inlined
def _add_weights(job: RowJob) -> None:
    weights = job.tables.weights
    for term in range(len(job.term_rows)):
        put(job.term_rows, term, looked_up(weights.terms, term, job.values))
    for output in range(len(weights.bias)):
        total = item(weights.bias, output)
        for addend in range(weights.addend_starts[output], weights.addend_starts[output + 1]):
            leaf = item(job.leaves, item(weights.addend_trees, addend))
            total += item(weights.leaf_weights, item(weights.table_starts, addend) + leaf)
        for term in range(len(job.term_rows)):
            total += item(
                weights.term_weights, output * weights.term_rows + item(job.term_rows, term)
            )
        for term in range(len(weights.numeric_places)):
            value = item(job.values, item(weights.numeric_places, term))
            total += numeric_term(weights, output, term, value)
        put(job.raw, output * ROW_PITCH, total)


@helper
def _score_values(job: RowJob, wanted: int) -> None:
    _classify(job)
    if job.masks.width:
        intersect_masks(job)
    else:
        walk(job)
    if wanted != LEAVES:
        _add_weights(job)
    if wanted == PREDICTION:
        apply_link(job.tables.weights, job.raw, ROW_PITCH, 1)


def score_one(job: RowJob, row: Array) -> float:
    """Leaves the prediction in `job.raw`, and returns its first output."""
    columns = job.tables.columns
    for place in range(len(columns)):
        put(job.values, place, row[np.uint64(item(columns, place))])
    _score_values(job, np.int64(PREDICTION))
    return job.raw[0]


def score_rows(
    job: RowJob, rows: Array, wanted: int, scores: Array, names: Array, leaves: Array
) -> None:
    tables = job.tables
    for row in range(len(rows)):
        for place in range(len(tables.columns)):
            put(job.values, place, rows[row, np.uint64(item(tables.columns, place))])
        _score_values(job, wanted)
        for tree in range(leaves.shape[1]):
            leaves[row, tree] = item(names, item(tables.leaf_starts, tree) + item(job.leaves, tree))
        for output in range(scores.shape[1]):
            scores[row, output] = item(job.raw, output * ROW_PITCH)
