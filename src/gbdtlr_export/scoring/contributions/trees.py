"""A forest as `walking.py` reads it."""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.jit import kernel, reads, writes
from gbdtlr_export.jit.packing import F64, I32, I64, U8, Packed
from gbdtlr_export.model import Forest
from gbdtlr_export.model.arrays import Array, grouped, joined, offsets_of, owners_of
from gbdtlr_export.model.baseline import leaf_covers
from gbdtlr_export.scoring.contributions.quadrature import gauss_legendre, points_needed
from gbdtlr_export.scoring.program.splits import BinnedForest

ROWS = 32  # in the lanes of one walk
POINTS = 8  # of a rule, in one walk

# The fields of a split in `Trees.splits`. An *edge* is twice a split's depth, plus 2 for its left
# side and 3 for its right; 0 stands above the root.
#   EDGE                    the edge that leads to the split
#   PRIOR_EDGE              the last edge on the way there that the same player decides
#   PLAYER                  its place in `Trees.players`
#   FEATURE                 whose bin it tests
#   LOWEST_BIN, CUT         a number goes left if 0 <= its bin - LOWEST_BIN <= CUT
#   SET_WORDS               the 32-bit words of a category's set; CUT is the first split with it
#   LEFT_LEAF, RIGHT_LEAF   each child's number among its tree's leaves, or -1 for a split
EDGE, PRIOR_EDGE, PLAYER, FEATURE, LOWEST_BIN, CUT, SET_WORDS, LEFT_LEAF, RIGHT_LEAF = range(
    FIELDS := 9
)


@dataclass(eq=False)
class Trees(Packed):
    """The splits in pre-order, and a last one at depth 0 that ends the last tree.

    Attributes
    ----------
    left_shares
        The share of a split's cover that goes left.
    prior_shares
        The product of the shares of the edges above a split that its own player decides.
    set_starts, sets
        Where each categorical split's bits start: the bins that go left.
    rule_starts, rule_sizes
        Each tree's run of `points` and `point_weights`.
    """

    split_starts: I64
    splits: I32
    left_shares: F64
    prior_shares: F64
    set_starts: I64
    sets: U8
    players: I64
    rule_starts: I64
    rule_sizes: I64
    points: F64
    point_weights: F64
    levels: int


def build_trees(binned: BinnedForest, split_players: Array) -> Trees:
    forest, trees = binned.forest, owners_of(binned.forest.split_offsets)
    players, places = np.unique(split_players, return_inverse=True)
    is_set = binned.feature >= binned.number_count
    splits = np.zeros((forest.split_count + 1, FIELDS), np.int32)
    fields = splits[:-1].T
    fields[EDGE] = 2 * forest.depths
    fields[EDGE, forest.right[forest.right >= 0]] += 1
    fields[PLAYER], fields[FEATURE] = places, binned.feature
    fields[LOWEST_BIN] = binned.zero_goes_right
    fields[CUT] = binned.cut - binned.zero_goes_right
    fields[CUT, is_set] = _first_equal_sets(binned)[is_set]
    fields[SET_WORDS] = is_set * ((binned.bin_counts[binned.feature] + 31) // 32)
    for field, child in ((LEFT_LEAF, forest.left), (RIGHT_LEAF, forest.right)):
        fields[field] = np.where(child < 0, ~child - forest.leaf_offsets[trees], -1)

    levels = int(forest.depths.max(initial=0)) + 2
    left_shares, prior_shares = _left_shares(forest), np.empty(forest.split_count)
    on_paths = np.empty(forest.split_count, np.int64)
    path, last_edges = np.zeros(levels, np.int64), np.zeros(len(players), np.int64)
    trace_paths(splits, left_shares, path, last_edges, prior_shares, on_paths)
    most_players = np.zeros(forest.tree_count, np.int64)
    np.maximum.at(most_players, trees, on_paths)

    rule_sizes = points_needed(most_players)
    sizes, rule_of_tree = np.unique(rule_sizes.clip(1), return_inverse=True)
    points, point_weights = np.hstack(list(map(_padded_rule, sizes.tolist())))
    return Trees(
        forest.split_offsets,
        splits,
        left_shares,
        prior_shares,
        binned.set_starts(),
        joined([*(bits.ravel() for bits in binned.sets), np.zeros(8, np.uint8)]),
        players,
        offsets_of(sizes + -sizes % POINTS)[rule_of_tree],
        rule_sizes,
        points,
        point_weights,
        levels,
    )


def _padded_rule(size: int) -> Array:
    """(2, a multiple of `POINTS`): the points and their weights, which are zero past the end."""
    return np.hstack((gauss_legendre(size), np.tile([[0.5], [0.0]], -size % POINTS)))


def _first_equal_sets(binned: BinnedForest) -> Array:
    """For each categorical split, the first that tests the same."""
    found = np.zeros(binned.forest.split_count, np.int64)
    by_feature = grouped(binned.feature, len(binned.bin_counts))[binned.number_count :]
    for splits in by_feature:
        _, firsts, which = np.unique(binned.cut[splits], return_index=True, return_inverse=True)
        found[splits] = splits[firsts[which]]
    return found


def _left_shares(forest: Forest) -> Array:
    """Below a split that no training row reached, the leaves count alike."""
    first, middle, end = forest.spans
    covers = np.empty((forest.split_count, 2))
    add_up_covers(forest.left, forest.right, leaf_covers(forest), covers)
    both = covers.sum(axis=1)
    shares: Array = (middle - first) / (end - first)
    np.divide(covers[:, 0], both, out=shares, where=both > 0)
    return shares


@kernel(reads(np.int32), reads(np.int32), reads(np.float64), writes(np.float64, 2))
def add_up_covers(left: Array, right: Array, leaves: Array, covers: Array) -> None:
    """The cover of each split's two sides. Differences of a running sum would lose small ones."""
    for split in range(len(covers) - 1, -1, -1):
        for side, child in enumerate((left[split], right[split])):
            covers[split, side] = (
                leaves[~child] if child < 0 else covers[child, 0] + covers[child, 1]
            )


@kernel(
    writes(np.int32, 2), reads(np.float64), writes(np.int64), writes(np.int64),
    writes(np.float64), writes(np.int64),
)  # fmt: skip
def trace_paths(
    splits: Array, left_shares: Array, path: Array, deepest: Array, priors: Array, counts: Array
) -> None:
    """Find each split's PRIOR_EDGE and prior share, and how many players its path has.

    `path` holds the splits from the root down, at levels from 1, and `deepest` the level of each
    player's last split among them.
    """
    for split in range(len(priors)):
        level, player = splits[split, EDGE] // 2 + 1, splits[split, PLAYER]
        prior, path[level], deepest[player] = deepest[player], split, level
        priors[split] = 1.0
        counts[split] = (prior == 0) + (counts[path[level - 1]] if level > 1 else 0)
        if prior:
            edge = splits[split, PRIOR_EDGE] = splits[path[prior + 1], EDGE]
            share = left_shares[path[prior]]
            priors[split] = priors[path[prior]] * (1 - share if edge & 1 else share)
        for ended in range(level, splits[split + 1, EDGE] // 2, -1):
            deepest[splits[path[ended], PLAYER]] = splits[path[ended], PRIOR_EDGE] // 2
