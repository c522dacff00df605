"""Intrinsics that move values between lanes. Only here does code depend on the processor."""

from typing import Any

from llvmlite import ir
from numba import types

from gbdtlr_export.jit.memory import call_llvm, intrinsic, pointer_into
from gbdtlr_export.jit.vectors import Vector, shuffle

TILE = 8
SMALLEST_TABLE = 16

_REGISTER = ir.VectorType(ir.DoubleType(), 8)
_PERMUTED_SIZES = (16, 32, 64, 128)


@intrinsic
def look_up(_: Any, table: Any, start: Any, size: Any, indices: Any) -> Any:
    """`table[start + indices]` for float64 entries and 64-bit indices below `size`.

    `size` is a power of two, and at least `SMALLEST_TABLE` entries can be read. With AVX-512 a
    small table is held in registers, which is several times faster than a load for each lane.
    """
    kind = Vector(types.float64, indices.lanes)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, first, entries, wanted = values

        def read(offset: Any, pointee: Any) -> Any:
            place = (array, builder.add(first, offset))
            return builder.load(pointer_into(context, builder, signature, place, pointee), align=8)

        has_permutes = "+avx512f" in context.codegen().magic_tuple()[2]
        done = builder.append_basic_block()
        outcomes = []
        for limit in _PERMUTED_SIZES if has_permutes else ():
            fits, too_large = builder.append_basic_block(), builder.append_basic_block()
            builder.cbranch(
                builder.icmp_signed("<=", entries, entries.type(limit)), fits, too_large
            )
            builder.position_at_end(fits)
            registers = [read(first.type(at), _REGISTER) for at in range(0, limit, 8)]
            parts = [
                shuffle(builder, wanted, wanted, range(at, at + 8))
                for at in range(0, kind.lanes, 8)
            ]
            found = _joined(builder, [_permuted(builder, registers, part) for part in parts])
            outcomes.append((found, builder.block))
            builder.branch(done)
            builder.position_at_end(too_large)

        found = context.get_value_type(kind)(None)
        for lane in map(ir.IntType(32), range(kind.lanes)):
            entry = read(builder.extract_element(wanted, lane), ir.DoubleType())
            found = builder.insert_element(found, entry, lane)
        outcomes.append((found, builder.block))
        builder.branch(done)
        builder.position_at_end(done)
        result = builder.phi(found.type)
        for outcome in outcomes:
            result.add_incoming(*outcome)
        return result

    return kind(table, types.intp, types.intp, indices), build


def _permuted(builder: Any, registers: list[Any], indices: Any) -> Any:
    """One instruction picks among 16 entries; each higher bit of the index picks a half."""
    if len(registers) == 2:
        name = "llvm.x86.avx512.vpermi2var.pd.512"
        return call_llvm(builder, name, _REGISTER, registers[0], indices, registers[1])
    half = len(registers) // 2
    bit = builder.and_(indices, indices.type([8 * half] * 8))
    low, high = (_permuted(builder, part, indices) for part in (registers[:half], registers[half:]))
    return builder.select(builder.icmp_unsigned("==", bit, indices.type(None)), low, high)


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(builder, low, high, range(2 * low.type.count)) for low, high in pairs]
    return parts[0]


@intrinsic
def transpose_tile(
    _: Any, source: Any, start: Any, step: Any, target: Any, to: Any, pitch: Any
) -> Any:
    """Set `target[to + j * pitch + i] = source[start + i * step + j]` over a tile, in float64."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def line(arguments: slice, number: int, dtype: Any) -> Any:
            array, first, distance = values[arguments]
            place = (array, builder.add(first, builder.mul(distance, distance.type(number))))
            pointee = context.get_value_type(Vector(dtype, TILE))
            part = types.void(*signature.args[arguments])
            return pointer_into(context, builder, part, place, pointee)

        lines = [builder.load(line(slice(3), i, source.dtype), align=1) for i in range(TILE)]
        # Swapping the off-diagonal blocks of each size in turn transposes the whole.
        for size in (1, 2, 4):
            upper = [j - size + TILE if j & size else j for j in range(TILE)]
            lower = [j + TILE if j & size else j + size for j in range(TILE)]
            lines = [
                shuffle(builder, lines[i & ~size], lines[i | size], lower if i & size else upper)
                for i in range(TILE)
            ]
        for j, column in enumerate(lines):
            wide = column if source.dtype == types.float64 else builder.fpext(column, _REGISTER)
            builder.store(wide, line(slice(3, 6), j, types.float64), align=1)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), build
