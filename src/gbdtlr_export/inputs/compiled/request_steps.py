"""The compiled steps before and after `encode_columns` when Python calls. They need the GIL.

A request reaches them as a `source` and `places`. With no places, the source is a list of rows.
Otherwise `places` says where each of the model's columns is in the source (-1 if it is absent),
which is a matrix, an `Exported` Arrow batch, or a list of columns. Each of those is a list, a flat
array, an `Exported` Arrow array, or else one value for all rows.
"""

import numpy as np
from numba import types

from gbdtlr_export.inputs.compiled.buffers import (
    OBJECT,
    describe_arrow,
    describe_numpy,
    flat_length,
)
from gbdtlr_export.inputs.compiled.descriptors import (
    DESCRIPTOR,
    ENCODED,
    OTHER,
    can_encode,
    encode_columns,
)
from gbdtlr_export.inputs.compiled.python_rows import (
    SCRATCH_BYTES_PER_COLUMN,
    encode_rows,
    has_only_known_keys,
    position_of,
)
from gbdtlr_export.inputs.compiled.python_values import Reader, ask_for_code, code_of_value, kind_of
from gbdtlr_export.jit import helper, kernel, reads, writes
from gbdtlr_export.jit.addresses import array_at, start_of, value_at
from gbdtlr_export.jit.memory import int64, item, put, run_of
from gbdtlr_export.jit.objects import (
    acquire_gil,
    allocate,
    allocate_zeros,
    call_python,
    free,
    length_of,
    list_item,
    next_entry,
    pending_error,
    raise_pending_error,
    release,
    release_gil,
    set_memory_error,
    type_id,
)
from gbdtlr_export.model import MISSING
from gbdtlr_export.model.arrays import Array

# The types of a kernel's arguments `reader, source, places, first, count`.
REQUEST = (Reader.numba_type(), types.intp, reads(np.int64), types.int64, types.int64)

_DESCRIPTOR_BYTES = DESCRIPTOR.itemsize


@helper
def open_request(reader: Reader, places: Array, floats: int) -> tuple[Array, Array]:
    """Blank descriptors, and scratch space for so many floats. Give both to `close_request`."""
    # After the descriptors comes room for as many dictionaries, or what `encode_rows` needs.
    size = 2 * len(places) * _DESCRIPTOR_BYTES
    if len(places) == 0:
        size = _DESCRIPTOR_BYTES + SCRATCH_BYTES_PER_COLUMN * len(reader.is_optional)
    columns, scratch = allocate_zeros(size, 1), allocate(8 * floats)
    if not (columns and scratch):
        free(columns)
        free(scratch)
        set_memory_error()
        raise_pending_error()
    return array_at(columns, DESCRIPTOR, len(places)), array_at(scratch, np.float64, floats)


@helper
def close_request(
    reader: Reader, source: int, places: Array, columns: Array, scratch: Array, unfit: int
) -> None:
    """Free the request, and raise its error if it has one. `unfit` is from `encode_columns`."""
    for position in range(len(columns)):
        if columns[position].owner:
            release(columns[position].owner)
    free(start_of(columns))
    free(start_of(scratch))
    if unfit >= 0:
        release(call_python(reader.refuse_column, source, (unfit, places[unfit])))
    raise_pending_error()


@helper
def read_request(
    reader: Reader,
    source: int,
    places: Array,
    first: int,
    count: int,
    columns: Array,
    cells: Array,
    pitch: int,
) -> bool:
    """Encode what is held in Python objects into `cells`, and describe the rest in `columns`."""
    if len(places) == 0:
        return encode_rows(reader, source, first, count, cells, pitch, start_of(columns))
    for position in range(len(places)):
        column, place = columns[position], places[position]
        out = run_of(cells, position * pitch, count)
        if place < 0:
            column.kind, column.is_constant = ENCODED, True
            put(out, 0, MISSING)
            continue
        is_list = type_id(source) == reader.list_type
        given, inside = (list_item(source, place), int64(-1)) if is_list else (source, place)
        # At most two turns, since `usual_column` gives an array of the column's own type.
        while not _read_column(reader, position, given, inside, columns, out):
            if pending_error():
                return False
            release(column.owner)
            given, inside = call_python(reader.usual_column, source, (position, place)), int64(-1)
            column.owner = given
            if not given:
                return False
    return True


@helper
def _read_column(
    reader: Reader, position: int, given: int, place: int, columns: Array, out: Array
) -> bool:
    """For a column of an unusual type it returns False with no error set."""
    column, is_list = columns[position], type_id(given) == reader.list_type
    if type_id(given) == reader.exported_type:
        spare = start_of(columns) + (len(columns) + position) * _DESCRIPTOR_BYTES
        describe_arrow(column, spare, given, place)
        return can_encode(reader.maps, position, column)
    if type_id(given) == reader.array_type:
        describe_numpy(column, given, place)
        if column.kind != OBJECT:
            return can_encode(reader.maps, position, column)
    else:
        column.is_constant = not is_list
    is_array, start, stride = column.kind == OBJECT, column.values, column.stride
    for row in range(1 if column.is_constant else len(out)):
        # Each is fetched only now, and a list's index is checked: Python code may have run.
        if is_array:
            value = value_at(start + row * stride, np.intp)
        else:
            value = list_item(given, row) if is_list else given
        if not value:
            return False
        fits, code = code_of_value(reader, position, value)
        if not fits:
            fits, code = ask_for_code(reader, position, value)
            if not fits:
                return False
        put(out, row, code)
    column.kind = ENCODED
    return True


@kernel(Reader.numba_type(), types.intp, writes(np.int64), nogil=False)
def place_lists(reader: Reader, mapping: int, places: Array) -> int:
    """Fill `places` for a dict of lists, flat arrays and usual scalars, and return its rows.

    It returns -1 for a dict that the Python rules must look at, as when a name is not exact.
    """
    for position in range(len(places)):
        put(places, position, -1)
    cursor, rows, found, entries = 0, -1, 0, length_of(mapping)
    for place in range(entries):
        cursor, key, value = next_entry(mapping, cursor)
        if type_id(key) != reader.str_type:
            return -1
        is_list = type_id(value) == reader.list_type
        if is_list or type_id(value) == reader.array_type:
            length = length_of(value) if is_list else flat_length(value)
            if length < 0 or (rows >= 0 and length != rows):
                return -1
            rows = length
        elif kind_of(reader, value) == OTHER:
            return -1
        position = position_of(reader, key)
        if position >= 0:
            put(places, position, place)
            found += 1
    for position in range(len(places)):
        if item(places, position) < 0 and not item(reader.is_optional, position):
            return -1
    if found < min(len(places), entries) and not has_only_known_keys(reader, mapping):
        return -1
    return 1 if rows < 0 else rows


@kernel(*REQUEST, writes(np.float64), types.int64, nogil=False)
def encode_request(
    reader: Reader, source: int, places: Array, first: int, count: int, cells: Array, pitch: int
) -> None:
    """Encode `count` rows into `cells`, where a column starts every `pitch` items."""
    columns, spare = open_request(reader, places, count)
    unfit = int64(-1)
    if read_request(reader, source, places, first, count, columns, cells, pitch):
        thread = release_gil()
        unfit = encode_columns(reader.maps, columns, count, cells, pitch, spare)
        acquire_gil(thread)
    close_request(reader, source, places, columns, spare, unfit)
