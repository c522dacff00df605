"""Intrinsics that read memory at an address, which is how other libraries hand over their data."""

from typing import Any

from numba import types
from numba.np.arrayobj import populate_array

from gbdtlr_export.jit.memory import flat_array, intrinsic

# An item of a structured NumPy type, whose fields compiled code reads as attributes.
Record = Any


@intrinsic
def value_at(_: Any, address: Any, dtype: Any) -> Any:
    """The number at an address, aligned or not. Of a record type, a view of the record there."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], context.get_data_type(dtype.dtype).as_pointer())
        return pointer if isinstance(dtype.dtype, types.Record) else builder.load(pointer, align=1)

    return dtype.dtype(types.intp, dtype), build


@intrinsic
def array_at(_: Any, address: Any, dtype: Any, length: Any) -> Any:
    """The flat array that starts at an address."""
    kind = types.Array(dtype.dtype, 1, "C")

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return flat_array(context, builder, kind, values[0], values[2])

    return kind(types.intp, dtype, types.intp), build


@intrinsic
def start_of(_: Any, array: Any) -> Any:
    """The address of an array's first item."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.ptrtoint(data, context.get_value_type(types.intp))

    return types.intp(array), build


@intrinsic
def matrix_at(_: Any, address: Any, size: Any, shape: Any, strides: Any) -> Any:
    """The first byte of each item of a matrix, whose items take `size` bytes."""
    kind, pair = types.Array(types.uint8, 2, "A", readonly=True), types.UniTuple(types.intp, 2)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        matrix = context.make_array(kind)(context, builder)
        data = builder.inttoptr(values[0], matrix.data.type)
        populate_array(matrix, data, values[2], values[3], values[1], meminfo=None)
        return matrix._getvalue()

    return kind(types.intp, types.intp, pair, pair), build


@intrinsic
def rows_at(_: Any, address: Any, rows: Any, width: Any) -> Any:
    """The row-major float64 matrix that starts at an address."""
    kind = types.Array(types.float64, 2, "C")

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        matrix, size = context.make_array(kind)(context, builder), values[1].type(8)
        data, strides = builder.inttoptr(values[0], matrix.data.type), builder.mul(values[2], size)
        populate_array(matrix, data, values[1:], (strides, size), size, meminfo=None)
        return matrix._getvalue()

    return kind(types.intp, types.intp, types.intp), build
