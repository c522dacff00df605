"""Intrinsics that transpose eight lines at a time, of numbers or of bits."""

from typing import Any

from llvmlite import ir
from numba import types

from gbdtlr_export.jit.memory import intrinsic, pointer_into
from gbdtlr_export.jit.vectors import Vector, shuffle

TILE = 8

_REGISTER = ir.VectorType(ir.DoubleType(), 8)


def _lines(context: Any, builder: Any, signature: Any, values: Any, at: int, line: Any) -> Any:
    """Pointers to eight lines, from the arguments (array, start, distance) that begin at `at`."""
    array, first, distance = values[at : at + 3]
    part = types.void(*signature.args[at : at + 2])
    starts = (builder.add(first, builder.mul(distance, distance.type(i))) for i in range(TILE))
    return [pointer_into(context, builder, part, (array, start), line) for start in starts]


@intrinsic
def transpose_tile(
    _: Any, source: Any, start: Any, step: Any, result: Any, to: Any, pitch: Any
) -> Any:
    """Set `result[to + j * pitch + i] = source[start + i * step + j]` over a tile, in float64."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        given = context.get_value_type(Vector(source.dtype, TILE))
        pointers = _lines(context, builder, signature, values, 0, given)
        lines = [builder.load(pointer, align=1) for pointer in pointers]
        # Swapping the off-diagonal blocks of each size in turn transposes the whole.
        for size in (1, 2, 4):
            upper = [j - size + TILE if j & size else j for j in range(TILE)]
            lower = [j + TILE if j & size else j + size for j in range(TILE)]
            lines = [
                shuffle(builder, lines[i & ~size], lines[i | size], lower if i & size else upper)
                for i in range(TILE)
            ]
        pointers = _lines(context, builder, signature, values, 3, _REGISTER)
        for column, pointer in zip(lines, pointers, strict=True):
            wide = column if source.dtype == types.float64 else builder.fpext(column, _REGISTER)
            builder.store(wide, pointer, align=1)

    return types.void(source, types.intp, types.intp, result, types.intp, types.intp), build


@intrinsic
def transpose_bits(
    _: Any, source: Any, start: Any, result: Any, to: Any, size: Any, step: Any, used: Any
) -> Any:
    """Of eight lines of `size` bytes, make bit `j` of line `i` bit `i` of line `j`, in each byte.

    Only the first `used` lines are read; the others count as zeros. It takes `step` bytes of each
    line at a time, and only shifts, AND and XOR, which every processor has for whole vectors.
    """
    words = ir.VectorType(ir.IntType(64), step.literal_value // 8)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def pointers(at: int, offset: int) -> Any:
            place = values[at], builder.add(values[at + 1], values[4].type(offset)), values[4]
            return _lines(context, builder, types.void(*signature.args[at:]), place, 0, words)

        for offset in range(0, size.literal_value, step.literal_value):
            read = pointers(0, offset)[: used.literal_value]
            lines = [builder.load(pointer, align=1) for pointer in read]
            lines += [words(None)] * (TILE - len(lines))
            for distance, byte in ((1, 0x55), (2, 0x33), (4, 0x0F)):
                shift, mask = (words([n] * words.count) for n in (distance, byte * (2**64 // 255)))
                for low in (i for i in range(TILE) if not i & distance):
                    high = low + distance
                    moved = builder.xor(builder.lshr(lines[low], shift), lines[high])
                    differs = builder.and_(moved, mask)
                    lines[high] = builder.xor(lines[high], differs)
                    lines[low] = builder.xor(lines[low], builder.shl(differs, shift))
            for line, pointer in zip(lines, pointers(2, offset), strict=True):
                builder.store(line, pointer, align=1)

    return types.void(source, types.intp, result, types.intp, size, step, used), build
