"""Running the circuit that `program.circuit` describes.

`size` is a wire's bytes, and `step` as many of them as fit a vector register. Both are constants,
so these functions are compiled once for wide wires and once for narrow ones.
"""

import numpy as np

from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.memory import int64, item, put, tail
from gbdtlr_export.jit.transposes import transpose_bits
from gbdtlr_export.jit.vectors import Lanes, convert, load, splat, store
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.program.circuit import (
    ALL,
    BLOCK,
    FIRST_FREE,
    GATE_FIELDS,
    IS_MISSING,
    NONE,
    PARTS_A_STEP,
    PLANES,
    RESULT,
    TEST,
    WHERE_CLEAR,
    WHERE_SET,
    WIRE,
)
from gbdtlr_export.scoring.program.jobs import BlockJob

_BYTE_LANES = 32


@inlined
def _read(wires: Array, wire: int, size: int) -> Lanes:
    return load(wires, int64(wire) * (size // WIRE), size)


@inlined
def _write(wires: Array, wire: int, size: int, bits: Lanes) -> None:
    store(wires, int64(wire) * (size // WIRE), bits)


@inlined
def start_block(job: BlockJob, size: int) -> None:
    store(job.wires, NONE * size, splat(np.uint8(0), size))
    store(job.wires, ALL * size, splat(np.uint8(255), size))


@helper
def _run_gates(job: BlockJob, stage: int, size: int) -> None:
    circuit, wires = job.program.circuit, job.wires
    for gate in range(item(circuit.stage_starts, stage), item(circuit.stage_starts, stage + 1)):
        fields = tail(circuit.gates, GATE_FIELDS * gate)
        chosen = _read(wires, item(fields, TEST), size)
        chosen &= _read(wires, item(fields, WHERE_SET), size)
        chosen |= _read(wires, item(fields, WHERE_CLEAR), size)
        _write(wires, item(fields, RESULT), size, chosen)


@helper
def make_number_tests(job: BlockJob, feature: int, count: int, size: int, step: int) -> None:
    """Turn `job.bins` into wires of their bits, and run the gates of this feature's tests."""
    bit = 0
    while job.program.circuit.bin_counts[feature] > 1 << bit:
        for row in range(0, count, _BYTE_LANES):
            store(job.row_bytes, row, convert(load(job.bins, row, _BYTE_LANES) >> bit, np.uint8))
        transpose_bits(job.row_bytes, 0, job.wires, (PLANES + bit) * size, size, step, 8)
        bit += 8
    is_present = splat(np.uint8(0), size)
    for plane in range(PLANES, PLANES + bit):
        is_present |= load(job.wires, plane * size, size)
    store(job.wires, IS_MISSING * size, is_present ^ 255)
    _run_gates(job, feature, size)


@helper
def make_set_tests(job: BlockJob, feature: int, count: int, size: int) -> None:
    """Turn `job.bins` into a wire for each bin, and XOR those into the tests of its splits.

    `feature` counts from the first categorical one.
    """
    circuit, wires, bins = job.program.circuit, job.wires, job.bins
    bin_count = circuit.bin_counts[job.program.number_count + feature]
    for wire in range(FIRST_FREE, FIRST_FREE + bin_count):
        store(wires, wire * size, splat(np.uint8(0), size))
    for first in range(0, count, size):
        bit = 1 << (first // size)
        for byte in range(min(size, count - first)):
            at = (FIRST_FREE + int64(item(bins, first + byte))) * size + byte
            put(wires, at, item(wires, at) | bit)

    for test in range(circuit.set_starts[feature], circuit.set_starts[feature + 1]):
        a = b = c = d = splat(np.uint8(0), size)  # so that no XOR waits for the one before it
        part, end = int64(item(circuit.part_starts, test)), item(circuit.part_starts, test + 1)
        while part < end:
            a ^= _read(wires, item(circuit.parts, part), size)
            b ^= _read(wires, item(circuit.parts, part + 1), size)
            c ^= _read(wires, item(circuit.parts, part + 2), size)
            d ^= _read(wires, item(circuit.parts, part + 3), size)
            part += PARTS_A_STEP
        _write(wires, item(circuit.set_results, test), size, a ^ b ^ c ^ d)


@inlined
def _read_leaves(job: BlockJob, tree: int, size: int, step: int) -> None:
    """Bit `b` of a leaf's number flips at each multiple of `2**b`, so it is those wires' XOR."""
    circuit, wires = job.program.circuit, job.wires
    first, bits = item(circuit.first_leaves, tree) * (size // WIRE), item(circuit.leaf_bits, tree)
    end = first + item(circuit.leaf_counts, tree) * size
    plane = splat(np.uint8(0), size)
    for four in range(0, (4 if bits <= 4 else 8) if len(job.leaf_bytes) else 16, 4):
        for bit in range(four, four + 4):
            store(wires, (PLANES + bit) * size, plane)
    root, past = item(circuit.level_starts, tree), item(circuit.level_starts, tree + 1)
    for level in range(root, past):  # of a symmetric tree
        test = _read(wires, item(circuit.level_tests, level), size)
        store(wires, (PLANES + past - 1 - level) * size, test)
    for bit in range(bits - (past - root) - 1, -1, -1):  # of any other
        wire = first + (size << bit)
        while wire < end:
            plane ^= load(wires, wire, size)
            wire += 2 * size << bit
        store(wires, (PLANES + bit) * size, plane)
    if len(job.leaf_bytes):
        if bits <= 4:  # half the work, for the commonest trees
            transpose_bits(wires, PLANES * size, job.leaf_bytes, tree * 8 * size, size, step, 4)
        else:
            transpose_bits(wires, PLANES * size, job.leaf_bytes, tree * 8 * size, size, step, 8)
        return
    for byte in range(2):
        planes = (PLANES + 8 * byte) * size
        transpose_bits(wires, planes, job.row_bytes, byte * BLOCK, size, step, 8)
    for row in range(0, 8 * size, _BYTE_LANES):
        low = convert(load(job.row_bytes, row, _BYTE_LANES), np.uint32)
        high = convert(load(job.row_bytes, BLOCK + row, _BYTE_LANES), np.uint32)
        store(job.leaves, tree * BLOCK + row, low | (high << 8))


@helper
def route_trees(job: BlockJob, size: int, step: int) -> None:
    groups = job.program.circuit.group_starts
    for group in range(len(groups) - 1):
        _run_gates(job, job.program.number_count + group, size)
        for tree in range(groups[group], groups[group + 1]):
            _read_leaves(job, tree, size, step)
