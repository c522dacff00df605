"""A model as the kernel for contributions reads it, and that kernel's scratch space."""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.jit import kernel, reads, writes
from gbdtlr_export.jit.packing import F64, I32, I64, U8, U32, Packed, aligned_zeros
from gbdtlr_export.model import Forest, Model
from gbdtlr_export.model.arrays import Array, joined, offsets_of, owners_of
from gbdtlr_export.model.baseline import expected_raw, leaf_covers, term_means
from gbdtlr_export.scoring.contributions.quadrature import gauss_legendre, points_needed
from gbdtlr_export.scoring.program.circuit import no_circuit
from gbdtlr_export.scoring.program.columns import places_of
from gbdtlr_export.scoring.program.jobs import NEVER, Program, RowJob, new_row_job
from gbdtlr_export.scoring.program.key_searches import build_key_searches
from gbdtlr_export.scoring.program.masks import no_masks
from gbdtlr_export.scoring.program.nodes import no_nodes
from gbdtlr_export.scoring.program.splits import BinnedForest, bin_forest
from gbdtlr_export.scoring.program.weights import build_weights

ROWS = 32  # in the lanes of one walk
POINTS = 8  # of a rule, in one walk

# The fields of a split in `Trees.splits`. An *edge* is twice a split's depth, plus 2 for its left
# side and 3 for its right; 0 stands above the root.
#   EDGE                    the edge that leads to the split
#   PRIOR_EDGE              the last edge on the way there that the same player decides
#   PLAYER                  its place in `Trees.players`
#   FEATURE                 whose bin it tests
#   LOWEST_BIN, CUT         a number goes left if 0 <= its bin - LOWEST_BIN <= CUT
#   SET_WORDS               for a category, the 32-bit words of its set, which is number CUT
#   LEFT_LEAF, RIGHT_LEAF   each child's number among its tree's leaves, or -1 for a split
EDGE, PRIOR_EDGE, PLAYER, FEATURE, LOWEST_BIN, CUT, SET_WORDS, LEFT_LEAF, RIGHT_LEAF = range(
    FIELDS := 9
)


@dataclass(eq=False)
class Players(Packed):
    """Player `p` is the input columns `columns[starts[p]:starts[p + 1]]`: one, or a cross's."""

    starts: I64
    columns: I64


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


@dataclass(eq=False)
class ContributionProgram(Packed):
    """`scoring` finds a row's bins and holds the weights. `term_means` is (outputs, terms)."""

    scoring: Program
    players: Players
    trees: Trees
    term_players: I64
    term_means: F64
    expected: F64


@dataclass(eq=False)
class ContributionJob(Packed):
    """Scratch space. `bins` and `totals` have a run of lanes for each feature and player.

    The rest is a stack with an entry for each depth, or for each edge; `walking.py` explains it.
    """

    program: ContributionProgram
    row: RowJob
    bins: U32
    totals: F64
    path: I64
    follows: F64
    swings: F64
    presences: F64
    gains: F64
    reaches: F64
    means: F64
    spare_bits: U32
    spare_terms: F64


def build_program(model: Model) -> ContributionProgram:
    forest, terms = model.forest, model.regression.term_columns
    places = places_of(forest, len(model.schema.columns), terms, model.tables)
    binned = bin_forest(forest, places)
    scoring = Program(
        places.columns,
        places.count,
        build_key_searches(places, binned.keyed_numbers),
        binned.number_count,
        binned.numbers,
        binned.categories,
        no_masks(),
        no_nodes(),
        no_circuit(),
        build_weights(model, places),
        leaf_starts=np.empty(0),
        fewest_for_block=NEVER,
        fewest_for_circuit=NEVER,
    )
    players, of_column = _players(model)
    split_columns = np.array([f.column for f in forest.features], np.int64)[forest.feature]
    trees = _trees(binned, of_column[split_columns])
    means = term_means(model).T
    return ContributionProgram(
        scoring, players, trees, of_column[terms], means, expected_raw(model)
    )


def new_job(program: ContributionProgram) -> ContributionJob:
    scoring, levels = program.scoring, program.trees.levels
    features = scoring.number_count + len(scoring.categories.places)
    return ContributionJob(
        program,
        new_row_job(scoring),
        bins=aligned_zeros(features * ROWS, np.uint32),
        totals=aligned_zeros(len(program.trees.players) * ROWS, np.float64),
        path=np.zeros(levels, np.int64),
        follows=aligned_zeros(2 * levels * ROWS, np.float64),
        swings=aligned_zeros(levels * ROWS, np.float64),
        presences=aligned_zeros(levels * POINTS, np.float64),
        gains=aligned_zeros(levels * POINTS, np.float64),
        reaches=aligned_zeros(levels * POINTS * ROWS, np.float64),
        means=aligned_zeros(2 * levels * POINTS * ROWS, np.float64),
        spare_bits=aligned_zeros(ROWS, np.uint32),
        spare_terms=aligned_zeros(POINTS, np.float64),
    )


def _players(model: Model) -> tuple[Players, Array]:
    """The players, and that of each column of the extended rows.

    Whatever reads the same set of input columns is one player.
    """
    width = len(model.schema.columns)
    crosses: dict[tuple[int, ...], int] = {}
    of_tables = [
        key[0] if len(key) == 1 else crosses.setdefault(key, width + len(crosses))
        for key in (tuple(sorted(table.columns)) for table in model.tables)
    ]
    sizes = np.append(np.ones(width, np.int64), np.array(list(map(len, crosses)), np.int64))
    derived = np.array(of_tables, np.int64).repeat(np.diff(model.table_columns))
    players = Players(offsets_of(sizes), joined([np.arange(width), *crosses]))
    return players, np.append(np.arange(width), derived)


def _trees(binned: BinnedForest, split_players: Array) -> Trees:
    forest, trees = binned.forest, owners_of(binned.forest.split_offsets)
    players, places = np.unique(split_players, return_inverse=True)
    is_set = binned.feature >= binned.number_count
    splits = np.zeros((forest.split_count + 1, FIELDS), np.int32)
    fields = splits[:-1].T
    fields[EDGE] = 2 * forest.depths
    fields[EDGE, forest.right[forest.right >= 0]] += 1
    fields[PLAYER], fields[FEATURE] = places, binned.feature
    fields[LOWEST_BIN] = binned.zero_goes_right
    fields[CUT] = np.where(is_set, is_set.cumsum() - 1, binned.cut - binned.zero_goes_right)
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
    # A walk reads `POINTS` at a time, whatever the rule's size.
    padding = np.full((2, POINTS), 0.5)
    points, point_weights = np.hstack([*map(gauss_legendre, sizes.tolist()), padding])
    return Trees(
        forest.split_offsets,
        splits,
        left_shares,
        prior_shares,
        binned.set_starts()[is_set],
        joined([*(bits.ravel() for bits in binned.sets), np.zeros(8, np.uint8)]),
        players,
        offsets_of(sizes)[rule_of_tree],
        rule_sizes,
        points,
        point_weights,
        levels,
    )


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
