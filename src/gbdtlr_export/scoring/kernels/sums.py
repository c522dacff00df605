"""Adding up the weights of a block of rows."""

from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.memory import int64, item, put, tail
from gbdtlr_export.jit.registers import LOOK_UP_LANES, look_up
from gbdtlr_export.jit.vectors import load, splat, store
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.kernels.binning import LANES, find_picks
from gbdtlr_export.scoring.kernels.formulas import as_float32, numeric_term
from gbdtlr_export.scoring.program.circuit import BLOCK
from gbdtlr_export.scoring.program.jobs import PITCH, BlockJob
from gbdtlr_export.scoring.program.weights import Addends

# So many addends go through all rows together, while their weights are in the first-level cache.
_ADDENDS_AT_A_TIME = 16


@inlined
def _add_by_loads(
    addends: Addends, first: int, end: int, picks: Array, pitch: int, sums: Array, row: int
) -> None:
    """Eight sums in scalar registers, which is faster than gathering the weights into vectors."""
    a, b, c, d = item(sums, row), item(sums, row + 1), item(sums, row + 2), item(sums, row + 3)
    e, f, g, h = item(sums, row + 4), item(sums, row + 5), item(sums, row + 6), item(sums, row + 7)
    for addend in range(first, end):
        weights = tail(addends.weights, item(addends.weight_starts, addend))
        at = int64(item(addends.groups, addend)) * pitch + row
        a += item(weights, item(picks, at))
        b += item(weights, item(picks, at + 1))
        c += item(weights, item(picks, at + 2))
        d += item(weights, item(picks, at + 3))
        e += item(weights, item(picks, at + 4))
        f += item(weights, item(picks, at + 5))
        g += item(weights, item(picks, at + 6))
        h += item(weights, item(picks, at + 7))
    for offset, total in enumerate((a, b, c, d, e, f, g, h)):
        put(sums, row + offset, total)


@inlined
def _add_in_registers(
    job: BlockJob, addends: Addends, first: int, end: int, pitch: int, sums: Array, row: int
) -> None:
    totals = load(sums, row, LOOK_UP_LANES)
    for addend in range(first, end):
        at = int64(item(addends.groups, addend)) * pitch + row
        leaves = load(job.leaf_bytes, at, LOOK_UP_LANES)
        start = int64(item(addends.weight_starts, addend))
        size = item(addends.weight_starts, addend + 1) - start
        totals += look_up(addends.weights, addends.byte_planes, start, size, leaves, job.target)
    store(sums, row, totals)


@inlined
def _add_picks(
    job: BlockJob, addends: Addends, picks: Array, pitch: int, totals: Array, count: int
) -> None:
    in_registers = picks.itemsize == 1 and 0 < addends.largest_group <= job.target.most_in_registers
    for output in range(len(addends.starts) - 1):
        sums, last = totals[output * PITCH :], addends.starts[output + 1]
        for first in range(addends.starts[output], last, _ADDENDS_AT_A_TIME):
            end = min(first + _ADDENDS_AT_A_TIME, last)
            if in_registers:
                for row in range(0, count, LOOK_UP_LANES):
                    _add_in_registers(job, addends, first, end, pitch, sums, row)
            else:
                for row in range(0, count, LANES):
                    _add_by_loads(addends, first, end, picks, pitch, sums, row)


@inlined
def _start_sums(bias: Array, sums: Array, count: int) -> None:
    for output in range(len(bias)):
        for row in range(0, count, LANES):
            store(sums, output * PITCH + row, splat(bias[output], LANES))


@inlined
def _add_leaves_apart(job: BlockJob, picks: Array, pitch: int, count: int) -> None:
    addends = job.program.weights.apart
    if not job.program.weights.curves.in_float32:
        _add_picks(job, addends, picks, pitch, job.apart, count)
        return
    for output in range(len(addends.starts) - 1):
        sums = tail(job.apart, output * PITCH)
        for addend in range(item(addends.starts, output), item(addends.starts, output + 1)):
            weights = tail(addends.weights, item(addends.weight_starts, addend))
            own = tail(picks, int64(item(addends.groups, addend)) * pitch)
            for row in range(count):
                put(sums, row, as_float32(item(sums, row) + item(weights, item(own, row))))


@inlined
def add_apart(job: BlockJob, count: int, byte_pitch: int) -> None:
    """As `add_weights`, for the calibrators' own sums in `job.apart`."""
    _start_sums(job.program.weights.apart_bias, job.apart, count)
    if byte_pitch:
        _add_leaves_apart(job, job.leaf_bytes, byte_pitch, count)
    else:
        _add_leaves_apart(job, job.leaves, int64(BLOCK), count)


@helper
def add_weights(job: BlockJob, count: int, byte_pitch: int) -> None:
    """Set `job.raw` from the rows' leaves and values. Without a `byte_pitch`, from `job.leaves`."""
    weights, raw = job.program.weights, job.raw
    _start_sums(weights.bias, raw, count)
    if byte_pitch:
        _add_picks(job, weights.leaves, job.leaf_bytes, byte_pitch, raw, count)
    else:
        _add_picks(job, weights.leaves, job.leaves, int64(BLOCK), raw, count)

    for term in range(len(weights.term_picks.places)):
        find_picks(job, term, count)
    _add_picks(job, weights.categories, job.picks, int64(BLOCK), raw, count)

    for output in range(len(weights.bias)):
        for row in range(0, count, LANES):
            totals = load(raw, output * PITCH + row, LANES)
            for term in range(len(weights.numbers.places)):
                value = load(job.values, item(weights.numbers.places, term) * PITCH + row, LANES)
                totals += numeric_term(weights.numbers, output, term, value)
            store(raw, output * PITCH + row, totals)
