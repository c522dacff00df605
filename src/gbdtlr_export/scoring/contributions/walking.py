"""One tree's contributions, by one walk over all of its splits.

Let each player be *present* with probability `t`. A split follows the row if its player is present,
and otherwise goes left with its `share` of the cover. A player's SHAP value is the integral, over
`t` from 0 to 1, of how the expected weight changes with that player's own probability. That is a
polynomial in `t`, which a few Gauss-Legendre points integrate exactly. At a point and for a row,
each split has these:

    follows    1 if the row took this way at each of the player's splits above, else 0
    prior      the product of the shares of that way, at those splits
    presence   t / (t + prior (1 - t)): the chance that a player who got here is present
    swing      follows * (goes left - share)
    left       share + presence * swing: the chance of going left
    reach      the chance of getting here, times the point's weight
    mean       the expected weight from here on

and it credits its player with

    swing * gain * reach * (the left mean - the right mean),  gain = prior / (t + prior (1 - t))**2

`reach` is found on the way down, and `mean` on the way back. The `lanes` hold `ROWS` rows, at one
point after another; or else one row at `POINTS` points. Both do the same arithmetic in the same
order, and so give the same bits.
"""

import numpy as np

from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.memory import int64, item, put, tail, word_at
from gbdtlr_export.jit.vectors import Lanes, choose, convert, load, splat, store
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.contributions.program import (
    CUT,
    EDGE,
    FEATURE,
    FIELDS,
    LEFT_LEAF,
    LOWEST_BIN,
    PLAYER,
    POINTS,
    PRIOR_EDGE,
    RIGHT_LEAF,
    ROWS,
    SET_WORDS,
    ContributionJob,
)

_MOST_WORDS_TO_SCAN = 16


@inlined
def _is_in_set(bits: Array, bin_: int) -> int:
    return int64(item(bits, bin_ >> 3)) >> (bin_ & 7) & 1


@inlined
def _goes_left(job: ContributionJob, fields: Array, lanes: int) -> Lanes:
    """1.0 or 0.0."""
    trees, bins = job.program.trees, tail(job.bins, int64(item(fields, FEATURE)) * ROWS)
    found = load(bins, 0, lanes) if lanes == ROWS else splat(item(bins, 0), lanes)
    words, cut = item(fields, SET_WORDS), item(fields, CUT)
    if words == 0:
        return choose((found - item(fields, LOWEST_BIN)) & 0x7FFFFFFF <= cut, 1.0, 0.0)
    bits = tail(trees.sets, item(trees.set_starts, cut))
    if lanes != ROWS:
        return splat(float(_is_in_set(bits, int64(item(bins, 0)))), lanes)
    if words > _MOST_WORDS_TO_SCAN:
        for row in range(ROWS):
            put(job.spare_bits, row, _is_in_set(bits, int64(item(bins, row))))
        return convert(load(job.spare_bits, 0, lanes), np.float64)
    chosen = splat(np.uint32(word_at(bits, 0)), lanes)
    for word in range(1, words):
        chosen = choose(found >> 5 == word, np.uint32(word_at(bits, 4 * word)), chosen)
    return convert(chosen >> (found & 31) & 1, np.float64)


@inlined
def _at_point(by_point: Array, start: int, run: int, lanes: int) -> Lanes:
    return (
        splat(item(by_point, start + run), lanes) if lanes == ROWS else load(by_point, start, lanes)
    )


@inlined
def _go_down(
    job: ContributionJob, split: int, level: int, first: int, runs: int, lanes: int
) -> None:
    trees = job.program.trees
    fields, size = tail(trees.splits, split * FIELDS), runs * lanes
    put(job.path, level, split)

    follows = load(job.follows, int64(item(fields, PRIOR_EDGE)) * lanes, lanes)
    follows_left = follows * _goes_left(job, fields, lanes)
    store(job.follows, 2 * level * lanes, follows_left)
    store(job.follows, (2 * level + 1) * lanes, follows - follows_left)
    store(job.swings, level * lanes, follows_left - follows * item(trees.left_shares, split))

    points, prior = load(trees.points, first, POINTS), item(trees.prior_shares, split)
    inverse = 1.0 / (points + prior * (1.0 - points))
    store(job.presences, level * POINTS, points * inverse)
    store(job.gains, level * POINTS, prior * inverse * inverse)

    if level == 1:
        for run in range(runs):
            reach = _at_point(trees.point_weights, first, run, lanes)
            store(job.reaches, size + run * lanes, reach)
        return
    side = float(item(fields, EDGE) & 1)
    sign = 1.0 - 2.0 * side
    share = side + sign * item(trees.left_shares, item(job.path, level - 1))
    swing = sign * load(job.swings, (level - 1) * lanes, lanes)
    for run in range(runs):
        chance = share + _at_point(job.presences, (level - 1) * POINTS, run, lanes) * swing
        at = level * size + run * lanes
        store(job.reaches, at, load(job.reaches, at - size, lanes) * chance)


@inlined
def _go_up(
    job: ContributionJob, weights: Array, level: int, count: int, runs: int, lanes: int
) -> None:
    trees, split, size = job.program.trees, item(job.path, level), runs * lanes
    fields, share = tail(trees.splits, split * FIELDS), item(trees.left_shares, split)
    left_leaf, right_leaf = item(fields, LEFT_LEAF), item(fields, RIGHT_LEAF)
    left = splat(item(weights, max(left_leaf, 0)), lanes)
    right = splat(item(weights, max(right_leaf, 0)), lanes)
    swing, credit = load(job.swings, level * lanes, lanes), splat(0.0, lanes)
    for run in range(runs):
        if left_leaf < 0:
            left = load(job.means, 2 * level * size + run * lanes, lanes)
        if right_leaf < 0:
            right = load(job.means, (2 * level + 1) * size + run * lanes, lanes)
        gap = left - right
        chance = share + _at_point(job.presences, level * POINTS, run, lanes) * swing
        store(job.means, int64(item(fields, EDGE)) * size + run * lanes, right + chance * gap)
        reach = load(job.reaches, level * size + run * lanes, lanes)
        credit += _at_point(job.gains, level * POINTS, run, lanes) * reach * gap

    at = int64(item(fields, PLAYER)) * ROWS
    if lanes == ROWS:
        store(job.totals, at, load(job.totals, at, lanes) + swing * credit)
    else:
        store(job.spare_terms, 0, credit)
        total = 0.0
        for point in range(count):
            total += item(job.spare_terms, point)
        put(job.totals, at, item(job.totals, at) + item(job.swings, level * lanes) * total)


@helper
def walk_tree(job: ContributionJob, tree: int, weights: Array, lanes: int) -> None:
    """Add to `job.totals` what the tree, with these leaf weights, credits to each player."""
    trees = job.program.trees
    start = item(trees.rule_starts, tree)
    end = start + item(trees.rule_sizes, tree)
    store(job.follows, 0, splat(1.0, lanes))
    for first in range(start, end, POINTS):
        count = min(POINTS, end - first)
        runs, level = count if lanes == ROWS else 1, int64(1)
        for split in range(item(trees.split_starts, tree), item(trees.split_starts, tree + 1)):
            _go_down(job, split, level, first, runs, lanes)
            next_level = (int64(item(trees.splits, (split + 1) * FIELDS + EDGE)) >> 1) + 1
            while level >= next_level:
                _go_up(job, weights, level, count, runs, lanes)
                level -= 1
            level = next_level
