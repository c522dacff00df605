"""CPython's C API for compiled code, in which an object is its address, as `id` gives it.

The caller must hold the GIL. A *new* reference must be given to `release`. A *borrowed* one is good
only until Python code next runs. A function that fails returns 0 or -1, and sets Python's error.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from gbdtlr_export.jit import inlined
from gbdtlr_export.jit.addresses import value_at
from gbdtlr_export.jit.memory import call_llvm, intrinsic

# An object's header ends with the address of its type.
HEADER_BYTES = object.__basicsize__

_WORD, _POINTER = ir.IntType(64), cgutils.voidptr_t
_C_TYPES = {"pointer": _POINTER, "int": _WORD, "double": ir.DoubleType(), "void": ir.VoidType()}


def _c_function(name: str, returns: str, *takes: str) -> Callable[..., Any]:
    result = {"double": types.float64, "void": types.void}.get(returns, types.intp)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = [
            builder.inttoptr(value, _POINTER) if kind == "pointer" else value
            for kind, value in zip(takes, cgutils.unpack_tuple(builder, values[0]), strict=True)
        ]
        value = call_llvm(builder, name, _C_TYPES[returns], *arguments)
        if returns == "pointer":
            return builder.ptrtoint(value, _WORD)
        return None if returns == "void" else value

    def define(_: Any, *arguments: Any) -> Any:
        return result(types.StarArgTuple.from_types([types.intp] * len(takes))), build

    return intrinsic(define)


_checked_list_item = _c_function("PyList_GetItem", "pointer", "pointer", "int")
tuple_item = _c_function("PyTuple_GetItem", "pointer", "pointer", "int")  # borrowed
sequence_item = _c_function("PySequence_GetItem", "pointer", "pointer", "int")  # new
length_of = _c_function("PyObject_Size", "int", "pointer")
release = _c_function("Py_DecRef", "void", "pointer")  # ignores 0

float_value = _c_function("PyFloat_AsDouble", "double", "pointer")
int_value = _c_function("PyLong_AsLongLong", "int", "pointer")
capsule_name = _c_function("PyCapsule_GetName", "pointer", "pointer")
capsule_pointer = _c_function("PyCapsule_GetPointer", "pointer", "pointer", "pointer")

pending_error = _c_function("PyErr_Occurred", "pointer")
clear_error = _c_function("PyErr_Clear", "void")
set_memory_error = _c_function("PyErr_NoMemory", "pointer")

allocate = _c_function("PyMem_Malloc", "pointer", "int")
allocate_zeros = _c_function("PyMem_Calloc", "pointer", "int", "int")
free = _c_function("PyMem_Free", "void", "pointer")

release_gil = _c_function("PyEval_SaveThread", "pointer")
acquire_gil = _c_function("PyEval_RestoreThread", "void", "pointer")


# The next three read an object's fields, as CPython's own macros do, which spares a call.


@inlined
def type_id(value: int) -> int:
    """`id(type(value))`"""
    return int(value_at(value + HEADER_BYTES - 8, np.intp))


@inlined
def float_field(value: int) -> float:
    """The value of a `float`, or of a subclass such as `numpy.float64`."""
    return float(value_at(value + HEADER_BYTES, np.float64))


@inlined
def list_item(items: int, index: int) -> int:
    """A borrowed reference. The index must not be negative."""
    if index < value_at(items + HEADER_BYTES, np.intp):
        return int(value_at(value_at(items + HEADER_BYTES + 8, np.intp) + 8 * index, np.intp))
    return int(_checked_list_item(items, index))  # for its error


@intrinsic
def next_entry(_: Any, mapping: Any, cursor: Any) -> Any:
    """A dict's next cursor, key and value (both borrowed). Start at 0; the key is 0 at the end."""
    kind = types.UniTuple(types.intp, 3)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        outputs = [cgutils.alloca_once_value(builder, at) for at in (values[1], _WORD(0), _WORD(0))]
        given = builder.inttoptr(values[0], _POINTER)
        call_llvm(builder, "PyDict_Next", ir.IntType(32), given, *outputs)
        return context.make_tuple(builder, kind, list(map(builder.load, outputs)))

    return kind(types.intp, types.intp), build


@intrinsic
def utf8_of(_: Any, text: Any) -> Any:
    """The address and length of a `str`'s UTF-8. It is not a copy."""
    kind = types.UniTuple(types.intp, 2)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        _, start, length = python.string_as_string_and_size(builder.inttoptr(values[0], _POINTER))
        return context.make_tuple(builder, kind, (builder.ptrtoint(start, _WORD), length))

    return kind(types.intp), build


@intrinsic
def call_python(_: Any, function: Any, value: Any, numbers: Any) -> Any:
    """`function(value, *numbers)`, as a new reference."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_POINTER, [_POINTER, _POINTER], var_arg=True)
        call = cgutils.get_or_insert_function(builder.module, kind, "PyObject_CallFunction")
        form = context.insert_const_string(builder.module, f"(O{'n' * len(numbers)})")
        callee, first = (builder.inttoptr(value, _POINTER) for value in values[:2])
        result = builder.call(
            call, [callee, form, first, *cgutils.unpack_tuple(builder, values[2])]
        )
        return builder.ptrtoint(result, _WORD)

    return types.intp(types.intp, types.intp, types.Tuple([types.intp] * len(numbers))), build


@intrinsic
def raise_pending_error(_: Any) -> Any:
    """If Python's error is set, leave all compiled functions and raise it."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        error = call_llvm(builder, "PyErr_Occurred", _POINTER)
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, error)):
            context.call_conv.return_exc(builder)

    return types.void(), build
