"""Which way rows go at a split, given its fields: for the rows in `job.bins`, or for the first."""

import numpy as np

from gbdtlr_export.jit import inlined
from gbdtlr_export.jit.memory import as_bit, int64, item, put, tail, word_at
from gbdtlr_export.jit.vectors import Lanes, choose, convert, load, splat
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.contributions.program import ContributionJob
from gbdtlr_export.scoring.contributions.trees import CUT, FEATURE, LOWEST_BIN, ROWS, SET_WORDS

_MOST_WORDS_TO_SCAN = 16


@inlined
def _is_low(bins: Lanes, fields: Array) -> Lanes:
    return (bins - item(fields, LOWEST_BIN)) & 0x7FFFFFFF <= item(fields, CUT)


@inlined
def _is_in_set(bits: Array, bin_: int) -> int:
    return int64(item(bits, bin_ >> 3)) >> (bin_ & 7) & 1


@inlined
def row_goes_left(job: ContributionJob, fields: Array) -> int:
    """1 or 0."""
    trees, bin_ = job.program.trees, int64(item(job.bins, int64(item(fields, FEATURE)) * ROWS))
    if item(fields, SET_WORDS):
        return _is_in_set(tail(trees.sets, item(trees.set_starts, item(fields, CUT))), bin_)
    return int64(as_bit(_is_low(bin_, fields)))


@inlined
def rows_go_left(job: ContributionJob, fields: Array) -> Lanes:
    """1.0 or 0.0 for each."""
    bins, words = tail(job.bins, int64(item(fields, FEATURE)) * ROWS), item(fields, SET_WORDS)
    trees, found = job.program.trees, load(bins, 0, ROWS)
    if words == 0:
        return choose(_is_low(found, fields), 1.0, 0.0)
    bits = tail(trees.sets, item(trees.set_starts, item(fields, CUT)))
    if words > _MOST_WORDS_TO_SCAN:
        for row in range(ROWS):
            put(job.by_row, row, _is_in_set(bits, int64(item(bins, row))))
        return convert(load(job.by_row, 0, ROWS), np.float64)
    chosen = splat(np.uint32(word_at(bits, 0)), ROWS)
    for word in range(1, words):
        chosen = choose(found >> 5 == word, np.uint32(word_at(bits, 4 * word)), chosen)
    return convert(chosen >> (found & 31) & 1, np.float64)
