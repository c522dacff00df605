"""Vectors for compiled code: a Numba type that is an LLVM vector, of any number of lanes.

LLVM lowers these to AVX-512, AVX2, SSE or NEON, splitting a long vector over several registers.
Operators work lane by lane and broadcast a scalar. `choose`, `convert` and `reinterpret` take
scalars too, so one function can serve a row and a vector of rows with the same arithmetic.
"""

import operator
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from gbdtlr_export.jit.memory import intrinsic, pointer_into

Lanes = Any  # a vector, in annotations


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"vector({dtype} x {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, kind.lanes))


def shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    """The lanes of two LLVM vectors laid end to end, picked in this order."""
    picks = list(order)
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(picks))(picks))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, target: Any) -> Any:
    if isinstance(kind, Vector):
        return value
    if not isinstance(target, Vector):
        return context.cast(builder, value, kind, target)
    lane = context.cast(builder, value, kind, target.dtype)
    one = builder.insert_element(ir.VectorType(lane.type, 1)(None), lane, ir.IntType(32)(0))
    return shuffle(builder, one, one, [0] * target.lanes)


def _define(functions: tuple[Any, ...], on_floats: str, on_integers: str) -> None:
    """Give vectors an operator, by an LLVM instruction's name or a comparison's symbol."""
    compares = not on_integers.rstrip("_").isalpha()

    def typer(left: Any, right: Any) -> Any:
        vectors = {kind for kind in (left, right) if isinstance(kind, Vector)}
        if len(vectors) != 1:
            return None
        return Vector(types.boolean, vectors.pop().lanes) if compares else vectors.pop()

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = next(kind for kind in signature.args if isinstance(kind, Vector))
        pairs = zip(values, signature.args, strict=True)
        operands = [_broadcast(context, builder, *pair, kind) for pair in pairs]
        is_float = isinstance(kind.dtype, types.Float)
        if compares:
            compare = builder.fcmp_ordered if is_float else builder.icmp_signed
            return compare(on_integers, *operands)
        if on_integers == "ashr" and not kind.dtype.signed:
            return builder.lshr(*operands)
        return getattr(builder, on_floats if is_float else on_integers)(*operands)

    for function in functions:
        type_callable(function)(lambda _: typer)
        for pair in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(function, *pair)(build)


_define((operator.add, operator.iadd), "fadd", "add")
_define((operator.sub,), "fsub", "sub")
_define((operator.mul,), "fmul", "mul")
_define((operator.truediv,), "fdiv", "sdiv")
_define((operator.and_, operator.iand), "", "and_")
_define((operator.or_, operator.ior), "", "or_")
_define((operator.xor, operator.ixor), "", "xor")
_define((operator.lshift,), "", "shl")
_define((operator.rshift,), "", "ashr")
_define((operator.lt,), "", "<")
_define((operator.le,), "", "<=")
_define((operator.eq,), "", "==")
_define((operator.ge,), "", ">=")
_define((operator.gt,), "", ">")


@intrinsic
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """A vector with the value in every lane."""
    kind = Vector(types.unliteral(value), lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(context, builder, values[0], value, kind)

    return kind(value, lanes), build


@intrinsic
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`array[index : index + lanes]`"""
    kind = Vector(array.dtype, lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = pointer_into(context, builder, signature, values, context.get_value_type(kind))
        return builder.load(pointer, align=1)

    return kind(array, index, lanes), build


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """`array[index : index + lanes] = vector`"""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = pointer_into(context, builder, signature, values, values[2].type)
        builder.store(values[2], pointer, align=1)

    return (types.void(array, index, vector), build) if vector.dtype == array.dtype else None


@intrinsic
def sum_of_first(_: Any, vector: Any, lanes: Any) -> Any:
    """`vector[0] + vector[1] + ...` of so many floats, added in that order."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = map(ir.IntType(32), range(lanes.literal_value))
        return reduce(builder.fadd, [builder.extract_element(values[0], at) for at in places])

    return vector.dtype(vector, lanes), build


@intrinsic
def choose(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen if condition else otherwise`, without a branch."""
    kind = otherwise if isinstance(otherwise, Vector) else types.unliteral(chosen)
    if isinstance(condition, Vector) and not isinstance(kind, Vector):
        kind = Vector(kind, condition.lanes)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values[1:], signature.args[1:], strict=True)
        selected = builder.select(
            values[0], *(_broadcast(context, builder, *p, kind) for p in pairs)
        )
        selected.set_metadata("unpredictable", builder.module.add_metadata([]))
        return selected

    return kind(condition, chosen, otherwise), build


@intrinsic
def convert(_: Any, value: Any, dtype: Any) -> Any:
    """The value in another type: floats truncate and must fit; integers keep their low bits."""
    is_vector = isinstance(value, Vector)
    source, target = value.dtype if is_vector else value, dtype.dtype
    kind = Vector(target, value.lanes) if is_vector else target

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if source == target:
            return values[0]
        if isinstance(source, types.Float):
            instruction = builder.fpext if isinstance(target, types.Float) else builder.fptosi
        elif isinstance(target, types.Float):
            instruction = builder.sitofp
        elif target.bitwidth < getattr(source, "bitwidth", 1):
            instruction = builder.trunc
        else:
            instruction = builder.sext if getattr(source, "signed", False) else builder.zext
        return instruction(values[0], context.get_value_type(kind))

    return kind(value, dtype), build


@intrinsic
def reinterpret(_: Any, value: Any, dtype: Any) -> Any:
    """The same bits as another type of the same width."""
    kind = Vector(dtype.dtype, value.lanes) if isinstance(value, Vector) else dtype.dtype

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(kind))

    return kind(value, dtype), build
