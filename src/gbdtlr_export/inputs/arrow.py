"""Arrow arrays, read without copying. PyArrow loads only if the input needs it."""

import ctypes
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gbdtlr_export.model.arrays import Array

_NUMBER_TYPES = {"float": "f4", "double": "f8"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_OFFSET_TYPES = {"string": np.int32, "large_string": np.int64}
_TEXT_TYPES = frozenset((*_OFFSET_TYPES, "string_view"))
_TYPE_NAMES: dict[int, str] = {}

# An ArrowSchema or an ArrowArray as words, and where some of their fields are.
_Structure = ctypes.c_int64 * 10
_LENGTH, _SCHEMA_RELEASE, _ARRAY_RELEASE = 0, 7, 8
_Getter = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_Release = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Exported(NamedTuple):
    """An array or a batch in Arrow's C data interface, for compiled code.

    For an array, `schema` and `array` are capsules. For a batch they are addresses, and `original`
    is the `_Batch` that owns the memory.
    """

    schema: Any
    array: Any
    original: Any


class _Batch:
    """The first batch of a stream. `cells` gives a column of the table that it came from."""

    def __init__(self, data: Any, cells: Callable[[int], Any]) -> None:
        self.cells, self.schema, self.array = cells, _Structure(), _Structure()
        capsule = data.__arrow_c_stream__()
        stream = _capsule_pointer(capsule, b"arrow_array_stream")
        get_schema, get_next = (_Getter * 2).from_address(stream)
        failed = get_schema(stream, self.schema) or get_next(stream, self.array)
        self.rows = 0 if failed else self.array[_LENGTH]

    def __del__(self) -> None:
        for structure, release in ((self.schema, _SCHEMA_RELEASE), (self.array, _ARRAY_RELEASE)):
            if structure[release]:
                _Release(structure[release])(structure)


def export_table(data: Any, rows: int, cells: Callable[[int], Any]) -> Exported | None:
    """All the columns of an Arrow or a polars table at once; None if it has several chunks."""
    batch = _Batch(data, cells)
    if batch.rows != rows:
        return None
    return Exported(ctypes.addressof(batch.schema), ctypes.addressof(batch.array), batch)


def export(cells: Any) -> Exported | None:
    """One column; None if it has chunks that cannot be joined."""
    pyarrow = sys.modules["pyarrow"]
    if isinstance(cells, pyarrow.ChunkedArray):
        try:
            cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
        except pyarrow.ArrowException:
            return None
    schema, array = cells.__arrow_c_array__()
    return Exported(schema, array, cells)


def pieces(cells: Any) -> Iterator[Any]:
    """The cells, in runs that are neither empty nor chunked."""
    return filter(len, getattr(cells, "chunks", (cells,)))


def is_arrow(cells: Any) -> bool:
    pyarrow = sys.modules.get("pyarrow")
    return pyarrow is not None and isinstance(cells, (pyarrow.Array, pyarrow.ChunkedArray))


def _type_name(array: Any) -> str:
    """The type without its parameters. Kept by id, since printing a type is slow."""
    kind = array.type
    if (name := _TYPE_NAMES.get(kind.id)) is None:
        name = _TYPE_NAMES[kind.id] = str(kind).partition("<")[0]
    return name


def is_text(cells: Any) -> bool:
    return is_arrow(cells) and _type_name(cells) in _TEXT_TYPES


def is_dictionary(cells: Any) -> bool:
    return is_arrow(cells) and _type_name(cells) == "dictionary"


def holds_intervals(cells: Any) -> bool:
    """Whether these are pandas' intervals, which Arrow would list as structs without brackets."""
    if not is_arrow(cells):
        return False
    kind = cells.type.value_type if is_dictionary(cells) else cells.type
    return getattr(kind, "extension_name", None) == "pandas.interval"


def plain(array: Any) -> Any:
    """The array without dictionary encoding."""
    if not is_dictionary(array):
        return array
    values = array.dictionary
    # Not every release can take from string views.
    return (values.cast("large_string") if is_text(values) else values).take(array.indices)


def stored_numbers(array: Any) -> Array | None:
    """The values of a numeric array, arbitrary where it is null. None for other types."""
    if _type_name(array) == "bool":
        array = array.cast("uint8")
    dtype = _NUMBER_TYPES.get(_type_name(array))
    if dtype is None:
        return None
    stored = np.frombuffer(array.buffers()[1] or b"", dtype, array.offset + len(array))
    return stored[array.offset :]


def string_bytes(array: Any) -> tuple[Array, Array]:
    """UTF-8 bytes, and the int64 offsets of the strings in them."""
    if _type_name(array) not in _OFFSET_TYPES:
        array = array.cast("large_string")
    _, offsets, text = array.buffers()
    bounds = np.frombuffer(offsets, _OFFSET_TYPES[_type_name(array)], array.offset + len(array) + 1)
    return np.frombuffer(text or b"", np.uint8), bounds[array.offset :].astype(np.int64, copy=False)
