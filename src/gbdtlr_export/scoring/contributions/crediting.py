"""The kernel: bin a few rows, credit their terms, add every tree, and share the totals out."""

import numpy as np
from numba import types

from gbdtlr_export.jit import helper, inlined, kernel, reads, writes
from gbdtlr_export.jit.memory import int64, item, put, tail
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.contributions.looking_up import look_up_tree
from gbdtlr_export.scoring.contributions.program import ContributionJob, Players
from gbdtlr_export.scoring.contributions.trees import ROWS
from gbdtlr_export.scoring.contributions.walking import walk_row, walk_rows
from gbdtlr_export.scoring.kernels.binning import bin_of_number, look_up_value, pick_of_term
from gbdtlr_export.scoring.kernels.deriving import derive_row
from gbdtlr_export.scoring.kernels.formulas import numeric_term

_FEWEST_FOR_LANES = 4  # fewer rows are quicker one at a time


@inlined
def _credit(players: Players, player: int, amount: float, out: Array, start: int) -> None:
    """Divide an amount equally among a player's columns, of which the first is `out[start]`."""
    first, end = item(players.starts, player), item(players.starts, player + 1)
    part = amount if end - first == 1 else amount / (end - first)
    while first < end:
        at = start + item(players.columns, first)
        put(out, at, item(out, at) + part)
        first += 1


@inlined
def _read_row(job: ContributionJob, rows: Array, row: int, lane: int) -> None:
    """Set `job.row.values`, and one lane of `job.bins`."""
    scoring, values, bins = job.program.scoring, job.row.values, tail(job.bins, lane)
    for place in range(len(scoring.columns)):
        put(values, place, rows[np.uint64(row), np.uint64(item(scoring.columns, place))])
    if len(job.row.codes):
        derive_row(job.row)
    given = len(scoring.numbers.places)
    for feature in range(given):
        put(bins, feature * ROWS, bin_of_number(scoring.numbers, feature, values))
    for feature in range(scoring.keys.bin_count):
        put(bins, (given + feature) * ROWS, item(job.row.integers, feature))
    for feature in range(len(scoring.categories.places)):
        bin_ = look_up_value(scoring.categories, feature, values)
        put(bins, (scoring.number_count + feature) * ROWS, bin_)


@inlined
def _credit_terms(job: ContributionJob, out: Array, width: int) -> None:
    """For the row that was just read, whose results start at `out[0]`."""
    program, values = job.program, job.row.values
    weights, players = program.scoring.weights, program.term_players
    categories, first_number = weights.categories, len(weights.term_picks.places)
    for output in range(len(program.expected)):
        means = tail(program.term_means, output * len(players))
        for addend in range(item(categories.starts, output), item(categories.starts, output + 1)):
            term = int64(item(categories.groups, addend))
            pick = pick_of_term(weights.term_picks, term, values)
            amount = item(categories.weights, item(categories.weight_starts, addend) + pick)
            amount -= item(means, term)
            _credit(program.players, item(players, term), amount, out, output * width)
        for term in range(first_number, len(players)):
            value = item(values, item(weights.numbers.places, term - first_number))
            amount = numeric_term(weights.numbers, output, term - first_number, value)
            amount -= item(means, term)
            _credit(program.players, item(players, term), amount, out, output * width)
        put(out, (output + 1) * width - 1, item(program.expected, output))


@inlined
def _add_tree(job: ContributionJob, addend: int, count: int) -> None:
    leaves, starts = job.program.scoring.weights.leaves, job.program.small_trees.test_starts
    tree = int64(item(leaves.groups, addend))
    weights = tail(leaves.weights, int64(item(leaves.weight_starts, addend)))
    if item(starts, tree) < item(starts, tree + 1):
        look_up_tree(job, tree, addend, count)
    elif count == 1:
        walk_row(job, tree, weights)
    else:
        walk_rows(job, tree, weights)


@helper
def _credit_trees(job: ContributionJob, count: int, out: Array, width: int) -> None:
    """For the `count` rows in `job.bins`, whose results start at `out[0]`."""
    program = job.program
    leaves, players = program.scoring.weights.leaves, program.trees.players
    for output in range(len(program.expected)):
        for addend in range(item(leaves.starts, output), item(leaves.starts, output + 1)):
            _add_tree(job, addend, count)
        for place in range(len(players)):
            for lane in range(count):
                start = (lane * len(program.expected) + output) * width
                total = item(job.totals, place * ROWS + lane)
                _credit(program.players, item(players, place), total, out, start)
            for lane in range(1 if count == 1 else ROWS):
                put(job.totals, place * ROWS + lane, 0.0)


@kernel(ContributionJob.numba_type(), reads(np.float64, 2, "A"), writes(np.float64), types.int64)
def contribute(job: ContributionJob, rows: Array, out: Array, width: int) -> None:
    """Fill zeros that are laid out as (rows, outputs, `width`), for encoded rows."""
    first, pitch = 0, len(job.program.expected) * width
    while first < len(rows):
        count = min(ROWS, len(rows) - first) if len(rows) - first >= _FEWEST_FOR_LANES else 1
        for lane in range(count):
            _read_row(job, rows, first + lane, lane)
            _credit_terms(job, tail(out, (first + lane) * pitch), width)
        _credit_trees(job, count, tail(out, first * pitch), width)
        first += count
