"""Intrinsics that read memory in ways that NumPy indexing cannot, and scalar bit tricks."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

# Widens an index to 64 signed bits. Given a constant, it spares Numba a compile for that constant.
int64 = cast(Callable[[Any], int], np.int64)


def intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    """`numba.extending.intrinsic`, with constant arguments visible as literals."""
    return cast(Callable[..., Any], numba.extending.intrinsic(prefer_literal=True)(define))


def call_llvm(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def pointer_into(context: Any, builder: Any, signature: Any, values: Any, pointee: Any) -> Any:
    """A pointer to a `pointee` at `array[index]`, these being an intrinsic's first two arguments.

    With NUMBA_BOUNDSCHECK set, all of the pointee must lie inside the array.
    """
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, values[0])
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    if numba.config.BOUNDSCHECK:
        items = context.get_abi_sizeof(pointee) * 8 // kind.dtype.bitwidth
        for end in (index, builder.add(index, index.type(items - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.bitcast(builder.gep(array.data, [index]), pointee.as_pointer())


@intrinsic
def item(_: Any, array: Any, index: Any) -> Any:
    """`array[index]` of a flat array, without the test for a negative index."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = context.get_value_type(array.dtype)
        return builder.load(pointer_into(context, builder, signature, values, element))

    return array.dtype(array, index), build


@intrinsic
def word_at(_: Any, array: Any, index: Any) -> Any:
    """The 64 bits that start at `array[index]`, aligned or not."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = pointer_into(context, builder, signature, values, ir.IntType(64))
        return builder.load(pointer, align=1)

    return types.uint64(array, index), build


@intrinsic
def tail(_: Any, array: Any, index: Any) -> Any:
    """`array[index:]` of a flat array, without the tests for an index out of range."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = context.make_array(array)(context, builder, values[0])
        start = builder.gep(whole.data, [values[1]])
        return flat_array(context, builder, array, start, builder.sub(whole.nitems, values[1]))

    return array(array, types.intp), build


@intrinsic
def run_of(_: Any, array: Any, start: Any, length: Any) -> Any:
    """`array[start : start + length]` of a flat array, without clipping. It must not be empty."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = context.get_data_type(array.dtype)
        last = builder.add(values[1], builder.sub(values[2], values[2].type(1)))
        # Only for its bounds check.
        pointer_into(context, builder, signature, (values[0], last), element)
        first = pointer_into(context, builder, signature, values, element)
        return flat_array(context, builder, array, first, values[2])

    return array(array, types.intp, types.intp), build


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a 64-bit word that is not zero."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.uint64), build


@intrinsic
def as_bit(_: Any, condition: Any) -> Any:
    """1 or 0, behind a barrier. LLVM would turn a sum with a plain boolean back into a branch."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bit = builder.zext(values[0], ir.IntType(64))
        return builder.asm(ir.FunctionType(bit.type, [bit.type]), "", "=r,0", [bit], False)

    return types.int64(types.boolean), build


@intrinsic
def put(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[index] = value`, without the test for a negative index."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], pointer_into(context, builder, signature, values, values[2].type))

    return types.void(array, index, array.dtype), build


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start fetching a cache line into the second-level cache. Any address is safe."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
        for_reading, second_level, as_data = map(ir.IntType(32), (0, 2, 1))
        call_llvm(
            builder, "llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, second_level, as_data
        )

    return types.void(types.intp), build


def flat_array(context: Any, builder: Any, kind: Any, address: Any, length: Any) -> Any:
    """An array value of this type over memory that something else owns."""
    array = context.make_array(kind)(context, builder)
    itemsize = length.type(kind.dtype.bitwidth // 8)
    as_pointer = builder.inttoptr if isinstance(address.type, ir.IntType) else builder.bitcast
    data = as_pointer(address, array.data.type)
    populate_array(array, data, [length], [itemsize], itemsize, meminfo=None)
    return array._getvalue()


@intrinsic
def retyped(_: Any, array: Any, dtype: Any) -> Any:
    """The same memory, strides and `itemsize`, read as another type."""
    kind = array.copy(dtype=dtype.dtype)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = context.make_array(array)(context, builder, values[0])
        view = context.make_array(kind)(context, builder)
        data = builder.bitcast(given.data, view.data.type)
        populate_array(view, data, given.shape, given.strides, given.itemsize, meminfo=None)
        return view._getvalue()

    return kind(array, dtype), build


@intrinsic
def no_items(_: Any, dtype: Any, dimensions: Any) -> Any:
    """An empty array, which compiled code cannot allocate."""
    kind = types.Array(dtype.dtype, dimensions.literal_value, "C")
    return kind(dtype, dimensions), lambda context, *_: context.get_constant_null(kind)
