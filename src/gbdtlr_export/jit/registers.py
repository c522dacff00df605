"""Looking up float64 entries that are few enough to be held in vector registers.

Only here does code ask for a processor's own instructions, by `Target.look_up`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from gbdtlr_export.jit.memory import call_llvm, intrinsic, pointer_into
from gbdtlr_export.jit.vectors import Vector, shuffle
from gbdtlr_export.model.arrays import Array

LOOK_UP_LANES = 32
# Entries are read so many at a time, from a start that is a multiple of it.
ENTRY_RUN = 16

_EIGHT_FLOATS = ir.VectorType(ir.DoubleType(), 8)
_RUN_OF_BYTES = ir.VectorType(ir.IntType(8), ENTRY_RUN)


def as_byte_planes(entries: Array) -> Array:
    """Each run of entries as all their first bytes, then all their second bytes, and so on."""
    return (
        entries.view(np.uint8).reshape(-1, ENTRY_RUN, 8).transpose(0, 2, 1).ravel().view(np.float64)
    )


@intrinsic
def look_up(
    _: Any, entries: Any, byte_planes: Any, start: Any, size: Any, indices: Any, target: Any
) -> Any:
    """`entries[start + indices]`, for `LOOK_UP_LANES` bytes that are below `size`.

    `size` is at most `target.most_in_registers`, and that many entries can be read.
    """
    kind, strategy = Vector(types.float64, LOOK_UP_LANES), target.target.look_up
    sizes = [2**bits for bits in range(4, target.target.most_in_registers.bit_length())]

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, needed, wanted = values[2:5]

        def read(offset: int, pointee: Any) -> Any:
            place = values[strategy == "shuffles"], builder.add(first, first.type(offset))
            part = types.void(entries, types.intp)
            return builder.load(pointer_into(context, builder, part, place, pointee), align=8)

        def among(sizes: list[int]) -> Any:
            if len(sizes) == 1:
                method = _by_shuffles if strategy == "shuffles" else _by_permutes
                return _joined(builder, method(builder, read, sizes[0], wanted))
            outcomes = []
            with builder.if_else(builder.icmp_signed("<=", needed, needed.type(sizes[0]))) as sides:
                for side, remaining in zip(sides, (sizes[:1], sizes[1:]), strict=True):
                    with side:
                        outcomes.append((among(remaining), builder.block))
            found = builder.phi(outcomes[0][0].type)
            for outcome in outcomes:
                found.add_incoming(*outcome)
            return found

        return among(sizes) if sizes else context.get_value_type(kind)(None)

    return kind(entries, byte_planes, types.intp, types.intp, indices, target), build


def _by_permutes(
    builder: Any, read: Callable[[int, Any], Any], size: int, wanted: Any
) -> list[Any]:
    """With AVX-512 one instruction picks among 16 entries; each higher index bit picks a half."""

    def picked(registers: list[Any], indices: Any) -> Any:
        if len(registers) == 2:
            name = "llvm.x86.avx512.vpermi2var.pd.512"
            return call_llvm(builder, name, _EIGHT_FLOATS, registers[0], indices, registers[1])
        half = len(registers) // 2
        bit = builder.and_(indices, indices.type([8 * half] * 8))
        low, high = picked(registers[:half], indices), picked(registers[half:], indices)
        return builder.select(builder.icmp_unsigned("==", bit, indices.type(None)), low, high)

    registers = [read(at, _EIGHT_FLOATS) for at in range(0, size, 8)]
    eights = (
        shuffle(builder, wanted, wanted, range(at, at + 8)) for at in range(0, LOOK_UP_LANES, 8)
    )
    words = ir.VectorType(ir.IntType(64), 8)
    return [picked(registers, builder.zext(indices, words)) for indices in eights]


def _by_shuffles(
    builder: Any, read: Callable[[int, Any], Any], size: int, wanted: Any
) -> list[Any]:
    """With AVX2 one instruction picks among 16 bytes, so each byte of the entries takes one.

    Three rounds of interleaving then make floats of the bytes. Both kinds of instruction work on
    each half of a register apart, so the indices are first dealt out to the halves in pairs.
    """
    dealt = [4 * pair + 2 * half + at for half in (0, 1) for pair in range(8) for at in (0, 1)]
    indices = shuffle(builder, wanted, wanted, dealt)
    planes = [indices.type(None)] * 8
    for first in range(0, size, ENTRY_RUN):
        within = builder.sub(indices, indices.type([first] * LOOK_UP_LANES))
        if first + ENTRY_RUN < size:  # an index whose top bit is set picks zero
            beyond = indices.type([128 - ENTRY_RUN] * LOOK_UP_LANES)
            within = call_llvm(builder, "llvm.uadd.sat.v32i8", indices.type, within, beyond)
        for byte in range(8):
            plane = read(first + 2 * byte, _RUN_OF_BYTES)
            twice = shuffle(builder, plane, plane, range(LOOK_UP_LANES))
            found = call_llvm(builder, "llvm.x86.avx2.pshuf.b", indices.type, twice, within)
            planes[byte] = builder.or_(planes[byte], found)

    def floats_of(planes: list[Any], size: int) -> list[Any]:
        """From registers that each hold `size` successive bytes of the same entries."""
        if size == 8:
            return [builder.bitcast(planes[0], ir.VectorType(ir.DoubleType(), 4))]
        floats = []
        for quarter in (0, 8):
            starts = [half + quarter + at for half in (0, 16) for at in range(0, 8, size)]
            order = [
                start + other + at for start in starts for other in (0, 32) for at in range(size)
            ]
            pairs = zip(planes[::2], planes[1::2], strict=True)
            floats += floats_of([shuffle(builder, *pair, order) for pair in pairs], 2 * size)
        return floats

    return floats_of(planes, 1)


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(builder, low, high, range(2 * low.type.count)) for low, high in pairs]
    return parts[0]
