"""The credits of `SmallTrees`: working them out once, and looking up those of some rows."""

import numpy as np

from gbdtlr_export.jit import inlined, kernel
from gbdtlr_export.jit.memory import int64, item, put, tail
from gbdtlr_export.jit.vectors import convert, reinterpret, splat, store
from gbdtlr_export.scoring.contributions.program import ContributionJob
from gbdtlr_export.scoring.contributions.sides import row_goes_left, rows_go_left
from gbdtlr_export.scoring.contributions.trees import FIELDS, ROWS
from gbdtlr_export.scoring.contributions.walking import walk_rows


@kernel(ContributionJob.numba_type())
def fill_credits(job: ContributionJob) -> None:
    """Walk each small tree, with its outcomes as the rows. Bin 0 goes left."""
    small, leaves = job.program.small_trees, job.program.scoring.weights.leaves
    for addend in range(len(leaves.groups)):
        tree, at = int64(leaves.groups[addend]), small.credit_starts[addend]
        tests = small.test_starts[tree + 1] - small.test_starts[tree]
        players = small.player_starts[tree + 1] - small.player_starts[tree]
        for first in range(0, 1 << tests if tests else 0, ROWS):
            for test in range(tests):
                for lane in range(ROWS):
                    job.bins[test * ROWS + lane] = ~(first + lane) >> test & 1
            walk_rows(job, tree, tail(leaves.weights, int64(leaves.weight_starts[addend])))
            for lane in range(min(ROWS, 1 << tests)):
                for player in range(players):
                    small.credits[at] = job.totals[player * ROWS + lane]
                    at += 1
            for player in range(players):
                store(job.totals, player * ROWS, splat(0.0, ROWS))


@inlined
def look_up_tree(job: ContributionJob, tree: int, addend: int, count: int) -> None:
    """What a walk does, for a small tree and `count` rows."""
    small = job.program.small_trees
    tests = range(item(small.test_starts, tree + 1) - 1, item(small.test_starts, tree) - 1, -1)
    first = item(small.player_starts, tree)
    players = item(small.player_starts, tree + 1) - first
    credits = tail(small.credits, item(small.credit_starts, addend))
    if count == 1:
        outcome = 0
        for test in tests:
            outcome += outcome + row_goes_left(job, tail(small.tests, test * FIELDS))
        for player in range(players):
            at = item(small.players, first + player) * ROWS
            put(job.totals, at, item(job.totals, at) + item(credits, outcome * players + player))
        return
    outcomes = splat(0.0, ROWS)
    for test in tests:
        outcomes += outcomes + rows_go_left(job, tail(small.tests, test * FIELDS))
    store(job.by_row, 0, reinterpret(convert(outcomes * players, np.int32), np.uint32))
    for player in range(players):
        own, totals = (
            tail(credits, player),
            tail(job.totals, item(small.players, first + player) * ROWS),
        )
        for lane in range(count):
            put(totals, lane, item(totals, lane) + item(own, item(job.by_row, lane)))
