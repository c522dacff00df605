"""Arrow arrays, seen through NumPy without copying. PyArrow loads only if input came from it."""

import sys
from typing import Any

import numpy as np

from gbdtlr_export.model.arrays import Array

_NUMBER_TYPES = {"float": "f4", "double": "f8"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_OFFSET_TYPES = {"string": np.int32, "large_string": np.int64}
_TEXT_TYPES = frozenset((*_OFFSET_TYPES, "string_view"))
_TYPE_NAMES: dict[int, str] = {}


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


def plain(array: Any) -> Any:
    """The array without dictionary encoding."""
    if not is_dictionary(array):
        return array
    values = array.dictionary
    # Not every release can take from string views.
    return (values.cast("large_string") if is_text(values) else values).take(array.indices)


def validity(array: Any) -> Array:
    """The bits that tell present values from nulls; the first value's is bit `array.offset`."""
    return np.frombuffer(array.buffers()[0], np.uint8)


def stored_numbers(array: Any) -> Array | None:
    """The values of a numeric array, arbitrary where it is null. None for other types."""
    if _type_name(array) == "bool":
        array = array.cast("uint8")
    dtype = _NUMBER_TYPES.get(_type_name(array))
    if dtype is None:
        return None
    stored = np.frombuffer(array.buffers()[1] or b"", dtype, array.offset + len(array))
    return stored[array.offset :]


def string_views(array: Any) -> Array | None:
    """The 16 bytes of each string view, or None for the other string layouts."""
    if _type_name(array) in _OFFSET_TYPES:
        return None
    return np.frombuffer(array.buffers()[1], np.uint8, 16 * len(array), 16 * array.offset)


def string_bytes(array: Any) -> tuple[Array, Array]:
    """UTF-8 bytes, and the int64 offsets of the strings in them."""
    if _type_name(array) not in _OFFSET_TYPES:
        array = array.cast("large_string")
    _, offsets, text = array.buffers()
    bounds = np.frombuffer(offsets, _OFFSET_TYPES[_type_name(array)], array.offset + len(array) + 1)
    return np.frombuffer(text or b"", np.uint8), bounds[array.offset :].astype(np.int64, copy=False)
