"""Compiled code that writes the descriptor of a NumPy or an Arrow array, from its C structures."""

import numpy as np

from gbdtlr_export.inputs.compiled.descriptors import (
    BIT,
    DESCRIPTOR,
    FLOAT,
    OTHER,
    SIGNED,
    TEXT,
    UNSIGNED,
    VIEW,
)
from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.addresses import Record, value_at
from gbdtlr_export.jit.objects import (
    HEADER_BYTES,
    capsule_name,
    capsule_pointer,
    int_value,
    tuple_item,
)

# A further kind of descriptor: the addresses of Python objects.
OBJECT = -1


def _structure(fields: str, **types: str) -> np.dtype[np.void]:
    """The first fields of a C structure. Those with no type given are pointers or int64."""
    return np.dtype([(name, types.get(name, "i8")) for name in fields.split()], align=True)


def _by_letter(values: dict[str, int]) -> np.ndarray:
    table = np.full(256, OTHER, np.int8)
    for letters, value in values.items():
        table[list(letters.encode())] = value
    return table


# What follows the object's header in NumPy 2's PyArrayObject and PyArray_Descr.
_NUMPY_ARRAY = _structure("data ndim shape strides base dtype", ndim="i4")
_NUMPY_DTYPE = _structure(
    "scalar kind letter order number flags size", kind="u1", letter="u1", order="u1", number="i4"
)
_NUMPY_KINDS = _by_letter({"fd": FLOAT, "bhilq": SIGNED, "?BHILQ": UNSIGNED, "O": OBJECT})
_SWAPPED = ord(">" if np.little_endian else "<")

# Arrow's C data interface. A type is known by the first letter of its format.
_ARROW_SCHEMA = _structure("format name metadata flags child_count children dictionary")
_ARROW_ARRAY = _structure(
    "length null_count offset buffer_count child_count buffers children dictionary"
)
_ARROW_KINDS = _by_letter({"fg": FLOAT, "csil": SIGNED, "CSIL": UNSIGNED, "b": BIT, "uU": TEXT})
_ARROW_SIZES = _by_letter({"cC": 1, "sS": 2, "iIfu": 4, "lLgU": 8})
_STRING_VIEW = int(np.frombuffer(b"vu", np.uint16)[0])


@inlined
def describe_numpy(column: Record, given: int, place: int) -> None:
    """Describe the column at `place` in a matrix, or a flat array if `place` is -1."""
    array = value_at(given + HEADER_BYTES, _NUMPY_ARRAY)
    dtype = value_at(array.dtype + HEADER_BYTES, _NUMPY_DTYPE)
    column.kind, column.size = OTHER, dtype.size
    column.skip = column.validity = column.dictionary = 0
    if array.ndim == (1 if place < 0 else 2) and dtype.order != _SWAPPED:
        column.kind, column.values = _NUMPY_KINDS[dtype.letter], array.data
        column.length, column.stride = _nth(array.shape, 0), _nth(array.strides, 0)
        if place >= 0:
            column.values += place * _nth(array.strides, 1)


@inlined
def floats_in(given: int, length: int) -> tuple[int, int, int]:
    """The address, item size and stride of a flat float array of this length; or else zeros."""
    array = value_at(given + HEADER_BYTES, _NUMPY_ARRAY)
    dtype = value_at(array.dtype + HEADER_BYTES, _NUMPY_DTYPE)
    if (
        flat_length(given) != length
        or _NUMPY_KINDS[dtype.letter] != FLOAT
        or dtype.order == _SWAPPED
    ):
        return 0, 0, 0
    return array.data, dtype.size, _nth(array.strides, 0)


@inlined
def flat_length(given: int) -> int:
    """The length of a NumPy array, or -1 if it is not flat."""
    array = value_at(given + HEADER_BYTES, _NUMPY_ARRAY)
    return _nth(array.shape, 0) if array.ndim == 1 else -1


@helper
def describe_arrow(column: Record, spare: int, exported: int, place: int) -> None:
    """Describe the column at `place` in an `Exported` batch, or an array if `place` is -1.

    `spare` is the address of room for a second descriptor, which a dictionary needs.
    """
    schema, array = tuple_item(exported, 0), tuple_item(exported, 1)
    if place < 0:
        schema, array = _unwrapped(schema), _unwrapped(array)
    else:
        schema = _nth(value_at(int_value(schema), _ARROW_SCHEMA).children, place)
        array = _nth(value_at(int_value(array), _ARROW_ARRAY).children, place)
    _describe_buffers(column, schema, array)
    column.dictionary, values = 0, value_at(schema, _ARROW_SCHEMA).dictionary
    if values:
        dictionary, column.dictionary = value_at(spare, DESCRIPTOR), spare
        _describe_buffers(dictionary, values, value_at(array, _ARROW_ARRAY).dictionary)
        if value_at(values, _ARROW_SCHEMA).dictionary:
            dictionary.kind = OTHER


@helper
def _describe_buffers(column: Record, schema: int, address: int) -> None:
    array, form = value_at(address, _ARROW_ARRAY), value_at(schema, _ARROW_SCHEMA).format
    letter = value_at(form, np.uint8)
    column.kind = VIEW if value_at(form, np.uint16) == _STRING_VIEW else _ARROW_KINDS[letter]
    column.size = column.stride = _ARROW_SIZES[letter]
    column.skip, column.length = array.offset, array.length
    if column.kind == OTHER:
        return
    buffers = array.buffers
    column.validity = _nth(buffers, 0) if array.null_count else 0
    if column.kind == TEXT:
        column.offsets, column.values = _nth(buffers, 1), _nth(buffers, 2)
    else:
        column.values, column.offsets = _nth(buffers, 1), buffers + 2 * 8


@inlined
def _nth(address: int, index: int) -> int:
    """An item of a C array of pointers or of int64."""
    return int(value_at(address + 8 * index, np.int64))


@inlined
def _unwrapped(capsule: int) -> int:
    return int(capsule_pointer(capsule, capsule_name(capsule)))
