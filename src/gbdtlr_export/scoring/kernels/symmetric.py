"""Running the symmetric trees that `program.symmetric` describes."""

from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.memory import int64, item, put, tail
from gbdtlr_export.jit.vectors import load, store
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.program.jobs import LINK_LANES, PITCH, BlockJob, Program, RowJob
from gbdtlr_export.scoring.program.symmetric import OUTCOME_CHUNK, OUTPUT_LANES, TREES_ABREAST

# So many trees go through all rows together, while their weights are in the first-level cache.
_TREES_AT_A_TIME, _ROWS_ABREAST = 8, 4


@inlined
def put_outcomes(job: RowJob, feature: int, bin_: int) -> None:
    """Features take their turns in order, since each may write past its own outcomes."""
    trees = job.program.symmetric
    start = int64(item(trees.pattern_starts, item(trees.first_bins, feature) + bin_))
    at, end = item(trees.outcome_starts, feature), item(trees.outcome_starts, feature + 1)
    while True:
        store(job.outcomes, at, load(trees.patterns, start, OUTCOME_CHUNK))
        at, start = at + OUTCOME_CHUNK, start + OUTCOME_CHUNK
        if at >= end:
            break


@inlined
def route_symmetric_trees(job: RowJob) -> float:
    """Returns the sum of the bias and the weights of the `summed` trees, if there are any."""
    trees, outcomes, addends = job.program.symmetric, job.outcomes, job.program.weights.leaves
    tests, total = trees.tests, item(job.program.weights.bias, 0) if trees.summed else 0.0
    for first in range(0, trees.count, TREES_ABREAST):
        a = b = c = d = e = f = g = h = int64(0)
        for _ in range(trees.depth):
            a = 2 * a + item(outcomes, item(tests, 0))
            b = 2 * b + item(outcomes, item(tests, 1))
            c = 2 * c + item(outcomes, item(tests, 2))
            d = 2 * d + item(outcomes, item(tests, 3))
            e = 2 * e + item(outcomes, item(tests, 4))
            f = 2 * f + item(outcomes, item(tests, 5))
            g = 2 * g + item(outcomes, item(tests, 6))
            h = 2 * h + item(outcomes, item(tests, 7))
            tests = tail(tests, TREES_ABREAST)
        for offset, leaf in enumerate((a, b, c, d, e, f, g, h)):
            put(job.leaves, first + offset, leaf)
        if first < trees.summed:
            for offset, leaf in enumerate((a, b, c, d, e, f, g, h)):
                total += item(addends.weights, item(addends.weight_starts, first + offset) + leaf)
    return total


@inlined
def _group_start(program: Program, output: int) -> int:
    """Where in `leaf_lanes` the group is that starts with this output."""
    outputs = len(program.weights.bias)
    return len(program.symmetric.leaf_lanes) // (outputs + -outputs % OUTPUT_LANES) * output


@inlined
def add_row_in_lanes(job: RowJob, lane: int) -> None:
    program, outputs = job.program, len(job.program.weights.bias)
    for first in range(0, outputs, OUTPUT_LANES):
        lanes = tail(program.symmetric.leaf_lanes, _group_start(program, first))
        totals = load(lanes, 0, OUTPUT_LANES)
        for tree in range(len(program.leaf_starts)):
            place = 1 + item(program.leaf_starts, tree) + item(job.leaves, tree)
            totals += load(lanes, place * OUTPUT_LANES, OUTPUT_LANES)
        store(job.lane_sums, 0, totals)
        for output in range(first, min(first + OUTPUT_LANES, outputs)):
            put(job.raw, output * LINK_LANES + lane, item(job.lane_sums, output - first))


@inlined
def _add_trees(
    program: Program, lanes: Array, first: int, end: int, leaves: Array, pitch: int, sums: Array
) -> None:
    """To the sums of `_ROWS_ABREAST` rows."""
    a, b = load(sums, 0, OUTPUT_LANES), load(sums, OUTPUT_LANES, OUTPUT_LANES)
    c, d = load(sums, 2 * OUTPUT_LANES, OUTPUT_LANES), load(sums, 3 * OUTPUT_LANES, OUTPUT_LANES)
    for tree in range(first, end):
        own, at = tail(lanes, (1 + item(program.leaf_starts, tree)) * OUTPUT_LANES), tree * pitch
        a += load(own, int64(item(leaves, at)) * OUTPUT_LANES, OUTPUT_LANES)
        b += load(own, int64(item(leaves, at + 1)) * OUTPUT_LANES, OUTPUT_LANES)
        c += load(own, int64(item(leaves, at + 2)) * OUTPUT_LANES, OUTPUT_LANES)
        d += load(own, int64(item(leaves, at + 3)) * OUTPUT_LANES, OUTPUT_LANES)
    store(sums, 0, a)
    store(sums, OUTPUT_LANES, b)
    store(sums, 2 * OUTPUT_LANES, c)
    store(sums, 3 * OUTPUT_LANES, d)


@helper
def add_block_in_lanes(job: BlockJob, pitch: int, count: int) -> None:
    """Set `job.raw` from `job.leaf_bytes`."""
    program, sums, leaves = job.program, job.lane_sums, job.leaf_bytes
    outputs, trees = len(program.weights.bias), len(program.leaf_starts)
    for first_output in range(0, outputs, OUTPUT_LANES):
        lanes = tail(program.symmetric.leaf_lanes, _group_start(program, first_output))
        for row in range(count + -count % _ROWS_ABREAST):
            store(sums, row * OUTPUT_LANES, load(lanes, 0, OUTPUT_LANES))
        for first in range(0, trees, _TREES_AT_A_TIME):
            end = min(first + _TREES_AT_A_TIME, trees)
            for row in range(0, count, _ROWS_ABREAST):
                own_sums = tail(sums, row * OUTPUT_LANES)
                _add_trees(program, lanes, first, end, tail(leaves, row), pitch, own_sums)
        for lane in range(min(OUTPUT_LANES, outputs - first_output)):
            raw = tail(job.raw, (first_output + lane) * PITCH)
            for row in range(count):
                put(raw, row, item(sums, row * OUTPUT_LANES + lane))
