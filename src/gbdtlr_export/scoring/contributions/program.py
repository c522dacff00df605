"""A model as the kernel for contributions reads it, and that kernel's scratch space."""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.jit.packing import F64, I64, U32, Packed, aligned_zeros
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array, joined, offsets_of
from gbdtlr_export.model.baseline import expected_raw, term_means
from gbdtlr_export.model.credited_columns import credited_columns
from gbdtlr_export.scoring.contributions.small_trees import (
    MOST_TESTS,
    SmallTrees,
    build_small_trees,
)
from gbdtlr_export.scoring.contributions.trees import POINTS, ROWS, Trees, build_trees
from gbdtlr_export.scoring.program.circuit import no_circuit
from gbdtlr_export.scoring.program.columns import places_of
from gbdtlr_export.scoring.program.jobs import NEVER, Program, RowJob, new_row_job
from gbdtlr_export.scoring.program.key_searches import build_key_searches
from gbdtlr_export.scoring.program.masks import no_masks
from gbdtlr_export.scoring.program.nodes import no_nodes
from gbdtlr_export.scoring.program.splits import bin_forest
from gbdtlr_export.scoring.program.weights import build_weights


@dataclass(eq=False)
class Players(Packed):
    """Player `p` is the input columns `columns[starts[p]:starts[p + 1]]`: one, or a cross's."""

    starts: I64
    columns: I64


@dataclass(eq=False)
class ContributionProgram(Packed):
    """`scoring` finds a row's bins and holds the weights. `term_means` is (outputs, terms)."""

    scoring: Program
    players: Players
    trees: Trees
    small_trees: SmallTrees
    term_players: I64
    term_means: F64
    expected: F64


@dataclass(eq=False)
class ContributionJob(Packed):
    """Scratch space. `bins` and `totals` have a run of lanes for each feature and player.

    From `path` on it is a stack, with an entry for each level or edge; see `walking.py`.
    """

    program: ContributionProgram
    row: RowJob
    bins: U32
    totals: F64
    by_row: U32
    path: I64
    follows: F64
    swings: F64
    presences: F64
    chances: F64
    gains: F64
    reaches: F64
    means: F64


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
    trees = build_trees(binned, of_column[forest.split_columns])
    small = build_small_trees(trees, scoring.weights.leaves)
    means = term_means(model).T
    return ContributionProgram(
        scoring, players, trees, small, of_column[terms], means, expected_raw(model)
    )


def new_job(program: ContributionProgram) -> ContributionJob:
    scoring, levels = program.scoring, program.trees.levels
    features = scoring.number_count + len(scoring.categories.places)
    return ContributionJob(
        program,
        new_row_job(scoring),
        bins=aligned_zeros(max(features, MOST_TESTS) * ROWS, np.uint32),
        totals=aligned_zeros(len(program.trees.players) * ROWS, np.float64),
        by_row=aligned_zeros(ROWS, np.uint32),
        path=np.zeros(levels, np.int64),
        follows=aligned_zeros(2 * levels * ROWS, np.float64),
        swings=aligned_zeros(levels * ROWS, np.float64),
        presences=aligned_zeros(levels * POINTS, np.float64),
        chances=aligned_zeros(levels * POINTS, np.float64),
        gains=aligned_zeros(levels * POINTS, np.float64),
        reaches=aligned_zeros(2 * levels * POINTS * ROWS, np.float64),
        means=aligned_zeros(2 * levels * POINTS * ROWS, np.float64),
    )


def _players(model: Model) -> tuple[Players, Array]:
    """The players, and that of each column of the extended rows.

    Whatever is credited to the same set of input columns is one player.
    """
    width = len(model.schema.columns)
    crosses: dict[tuple[int, ...], int] = {}
    of_tables = [
        key[0] if len(key) == 1 else crosses.setdefault(key, width + len(crosses))
        for key in credited_columns(model)
    ]
    sizes = np.append(np.ones(width, np.int64), np.array(list(map(len, crosses)), np.int64))
    derived = np.array(of_tables, np.int64).repeat(np.diff(model.table_columns))
    players = Players(offsets_of(sizes), joined([np.arange(width), *crosses]))
    return players, np.append(np.arange(width), derived)
