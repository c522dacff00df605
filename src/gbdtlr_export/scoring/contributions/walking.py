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
    chance     share + presence * swing: that of going left
    reach      the chance of getting here, times the point's weight
    mean       the expected weight from here on

and it credits its player with

    swing * gain * reach * (the left mean - the right mean),  gain = prior / (t + prior (1 - t))**2

`reach` is found on the way down, and `mean` on the way back. A vector holds `ROWS` rows at one
point, or else one row at `POINTS` points. Both walks do the same arithmetic in the same order, and
so give the same bits. A split at `level` (its depth + 1) has the edges `2 * level` and the next.
"""

from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.memory import int64, item, put, tail
from gbdtlr_export.jit.vectors import Lanes, load, splat, store, sum_of_first
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.contributions.program import ContributionJob
from gbdtlr_export.scoring.contributions.sides import row_goes_left, rows_go_left
from gbdtlr_export.scoring.contributions.trees import (
    EDGE,
    FIELDS,
    LEFT_LEAF,
    PLAYER,
    POINTS,
    PRIOR_EDGE,
    RIGHT_LEAF,
    ROWS,
    Trees,
)


@inlined
def _level_of(trees: Trees, split: int) -> int:
    return (int64(item(trees.splits, split * FIELDS + EDGE)) >> 1) + 1


@inlined
def _presence_and_gain(points: Lanes, prior: float) -> tuple[Lanes, Lanes]:
    inverse = 1.0 / (points + prior * (1.0 - points))
    return points * inverse, prior * inverse * inverse


@inlined
def _rows_down(job: ContributionJob, split: int, level: int, points: Lanes, count: int) -> None:
    trees, size = job.program.trees, count * ROWS
    fields, share = tail(trees.splits, split * FIELDS), item(trees.left_shares, split)
    follows = load(job.follows, int64(item(fields, PRIOR_EDGE)) * ROWS, ROWS)
    follows_left = follows * rows_go_left(job, fields)
    swing = follows_left - follows * share
    presence, gain = _presence_and_gain(points, item(trees.prior_shares, split))
    put(job.path, level, split)
    store(job.swings, level * ROWS, swing)
    store(job.presences, level * POINTS, presence)
    store(job.gains, level * POINTS, gain)

    left_splits, right_splits = item(fields, LEFT_LEAF) < 0, item(fields, RIGHT_LEAF) < 0
    if left_splits:
        store(job.follows, 2 * level * ROWS, follows_left)
    if right_splits:
        store(job.follows, (2 * level + 1) * ROWS, follows - follows_left)
    above, below = tail(job.reaches, item(fields, EDGE) * size), tail(job.reaches, 2 * level * size)
    for point in range(count if left_splits or right_splits else 0):
        reach = load(above, point * ROWS, ROWS)
        left = reach * (share + item(job.presences, level * POINTS + point) * swing)
        if left_splits:
            store(below, point * ROWS, left)
        if right_splits:
            store(below, size + point * ROWS, reach - left)


@inlined
def _rows_up(job: ContributionJob, weights: Array, level: int, count: int) -> None:
    trees, split, size = job.program.trees, item(job.path, level), count * ROWS
    fields, share = tail(trees.splits, split * FIELDS), item(trees.left_shares, split)
    left_leaf, right_leaf = item(fields, LEFT_LEAF), item(fields, RIGHT_LEAF)
    left = splat(item(weights, max(left_leaf, 0)), ROWS)
    right = splat(item(weights, max(right_leaf, 0)), ROWS)
    above, below = item(fields, EDGE) * size, tail(job.means, 2 * level * size)
    swing, credit = load(job.swings, level * ROWS, ROWS), splat(0.0, ROWS)
    for point in range(count):
        if left_leaf < 0:
            left = load(below, point * ROWS, ROWS)
        if right_leaf < 0:
            right = load(below, size + point * ROWS, ROWS)
        gap, at = left - right, above + point * ROWS
        chance = share + item(job.presences, level * POINTS + point) * swing
        store(job.means, at, right + chance * gap)
        credit += item(job.gains, level * POINTS + point) * load(job.reaches, at, ROWS) * gap
    at = int64(item(fields, PLAYER)) * ROWS
    store(job.totals, at, load(job.totals, at, ROWS) + swing * credit)


@helper
def walk_rows(job: ContributionJob, tree: int, weights: Array) -> None:
    """Add to `job.totals` what the tree, with these leaf weights, credits to each player."""
    trees = job.program.trees
    end = item(trees.rule_starts, tree) + item(trees.rule_sizes, tree)
    store(job.follows, 0, splat(1.0, ROWS))
    for first in range(item(trees.rule_starts, tree), end, POINTS):
        points, count = load(trees.points, first, POINTS), min(POINTS, end - first)
        for point in range(count):
            store(job.reaches, point * ROWS, splat(item(trees.point_weights, first + point), ROWS))
        for split in range(item(trees.split_starts, tree), item(trees.split_starts, tree + 1)):
            level, next_level = _level_of(trees, split), _level_of(trees, split + 1)
            _rows_down(job, split, level, points, count)
            while level >= next_level:
                _rows_up(job, weights, level, count)
                level -= 1


@inlined
def _row_down(job: ContributionJob, weights: Array, split: int, level: int, points: Lanes) -> None:
    """To spare branches, each edge gets a leaf's weight; a split there will overwrite it."""
    trees, below = job.program.trees, 2 * level * POINTS
    fields, share = tail(trees.splits, split * FIELDS), item(trees.left_shares, split)
    follows = item(job.follows, item(fields, PRIOR_EDGE))
    follows_left = follows * row_goes_left(job, fields)
    swing = follows_left - follows * share
    put(job.path, level, split)
    put(job.swings, level, swing)
    put(job.follows, 2 * level, follows_left)
    put(job.follows, 2 * level + 1, follows - follows_left)

    presence, gain = _presence_and_gain(points, item(trees.prior_shares, split))
    reach = load(job.reaches, int64(item(fields, EDGE)) * POINTS, POINTS)
    chance = share + presence * swing
    store(job.chances, level * POINTS, chance)
    store(job.gains, level * POINTS, gain * reach)
    store(job.reaches, below, reach * chance)
    store(job.reaches, below + POINTS, reach - reach * chance)
    store(job.means, below, splat(item(weights, max(item(fields, LEFT_LEAF), 0)), POINTS))
    store(job.means, below + POINTS, splat(item(weights, max(item(fields, RIGHT_LEAF), 0)), POINTS))


@inlined
def _row_up(job: ContributionJob, level: int, count: int) -> None:
    fields = tail(job.program.trees.splits, item(job.path, level) * FIELDS)
    right = load(job.means, (2 * level + 1) * POINTS, POINTS)
    gap = load(job.means, 2 * level * POINTS, POINTS) - right
    mean = right + load(job.chances, level * POINTS, POINTS) * gap
    store(job.means, int64(item(fields, EDGE)) * POINTS, mean)
    by_point = load(job.gains, level * POINTS, POINTS) * gap
    credit = sum_of_first(by_point, 4) if count <= 4 else sum_of_first(by_point, POINTS)
    at = int64(item(fields, PLAYER)) * ROWS
    put(job.totals, at, item(job.totals, at) + item(job.swings, level) * credit)


@inlined
def walk_row(job: ContributionJob, tree: int, weights: Array) -> None:
    """`walk_rows` for the first row alone. Points past the rule's end have no weight."""
    trees = job.program.trees
    end = item(trees.rule_starts, tree) + item(trees.rule_sizes, tree)
    put(job.follows, 0, 1.0)
    for first in range(item(trees.rule_starts, tree), end, POINTS):
        points = load(trees.points, first, POINTS)
        store(job.reaches, 0, load(trees.point_weights, first, POINTS))
        for split in range(item(trees.split_starts, tree), item(trees.split_starts, tree + 1)):
            level, next_level = _level_of(trees, split), _level_of(trees, split + 1)
            _row_down(job, weights, split, level, points)
            while level >= next_level:
                _row_up(job, level, end - first)
                level -= 1
