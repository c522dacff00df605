"""Intrinsics that read Python objects by their address. The caller must hold the GIL."""

from typing import Any

from numba import types
from numba.core import cgutils

from gbdtlr_export.jit.memory import flat_array, intrinsic


def _object_at(context: Any, builder: Any, address: Any) -> tuple[Any, Any]:
    python = context.get_python_api(builder)
    return python, builder.inttoptr(address, python.pyobj)


@intrinsic
def type_id(_: Any, address: Any) -> Any:
    """`id(type(value))`"""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python, value = _object_at(context, builder, values[0])
        return builder.ptrtoint(python.get_type(value), values[0].type)

    return types.intp(types.intp), build


@intrinsic
def float_value(_: Any, address: Any) -> Any:
    """The value of a `float`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python, value = _object_at(context, builder, values[0])
        return python.float_as_double(value)

    return types.float64(types.intp), build


@intrinsic
def utf8_bytes(_: Any, address: Any) -> Any:
    """The UTF-8 of a `str` and the NUL after it, not copied; empty if it has no UTF-8."""
    kind = types.Array(types.uint8, 1, "C", readonly=True)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python, value = _object_at(context, builder, values[0])
        encoded, text, length = python.string_as_string_and_size(value)
        with cgutils.if_unlikely(builder, builder.not_(encoded)):
            python.err_clear()
        size = builder.select(encoded, builder.add(length, length.type(1)), length.type(0))
        return flat_array(context, builder, kind, builder.ptrtoint(text, size.type), size)

    return kind(types.intp), build
