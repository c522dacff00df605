"""Compiled code that encodes rows given as dicts, lists, tuples or flat arrays. It needs the GIL.

A row's values are first gathered, as borrowed references in the order of the model's columns.
Python code could change the row and free them, so they are gathered again after any has run.
"""

import numpy as np

from gbdtlr_export.inputs.compiled.buffers import describe_numpy
from gbdtlr_export.inputs.compiled.descriptors import (
    DESCRIPTOR,
    FLOAT,
    SIGNED,
    float_at,
    integer_at,
)
from gbdtlr_export.inputs.compiled.python_values import (
    Reader,
    ask_for_code,
    code_of_str,
    code_of_value,
)
from gbdtlr_export.inputs.compiled.single_values import code_of_integer, code_of_number
from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.addresses import array_at, value_at
from gbdtlr_export.jit.memory import int64, item, prefetch, put, tail
from gbdtlr_export.jit.objects import (
    call_python,
    length_of,
    list_item,
    next_entry,
    pending_error,
    release,
    sequence_item,
    tuple_item,
    type_id,
)
from gbdtlr_export.model.arrays import Array

# Rows that were parsed together share their key objects. So the key of each of a dict's first
# entries is remembered, with the column that it names, until Python code next runs.
_MEMO = np.dtype([("key", np.intp), ("position", np.int64)], align=True)
_MEMOS_PER_COLUMN, _DESCRIPTOR_BYTES = 2, DESCRIPTOR.itemsize
SCRATCH_BYTES_PER_COLUMN = 8 + _MEMOS_PER_COLUMN * _MEMO.itemsize


@helper
def encode_rows(
    reader: Reader, rows: int, first: int, count: int, cells: Array, pitch: int, scratch: int
) -> bool:
    """Encode `count` rows of a list or tuple, from number `first` on; or set Python's error.

    At `scratch` lie zeros: room for one descriptor, and then SCRATCH_BYTES_PER_COLUMN.
    """
    for at in range(count):
        row = sequence_item(rows, first + at)
        is_encoded = row != 0 and encode_row(
            reader, row, first + at, tail(cells, at), pitch, scratch
        )
        release(row)
        if not is_encoded:
            return False
    return True


@helper
def encode_row(
    reader: Reader, row: int, number: int, cells: Array, pitch: int, scratch: int
) -> bool:
    """One of `encode_rows`' rows. Its `number` is for an error's message."""
    width, start = len(reader.is_optional), scratch + _DESCRIPTOR_BYTES
    values = array_at(start, np.intp, width)
    memos = array_at(start + 8 * width, _MEMO, _MEMOS_PER_COLUMN * width if pitch > 1 else 0)
    made = int64(0)
    # At most two turns, since `usual_row` gives a list of the right length.
    while row:
        if type_id(row) == reader.array_type:
            is_usual = _encode_array(reader, row, scratch, cells, pitch)
        else:
            is_usual = _encode_objects(reader, row, values, memos, cells, pitch)
        if is_usual:
            break
        row = 0 if pending_error() else call_python(reader.usual_row, row, (number,))
        release(made)
        made = row
        _forget(memos)
    if made:
        release(made)
        _forget(memos)
    return row != 0


@inlined
def _encode_objects(
    reader: Reader, row: int, values: Array, memos: Array, cells: Array, pitch: int
) -> bool:
    """Returns False for a row of an unusual form, and with an error set for a bad value."""
    is_gathered = False
    for position in range(len(values)):
        if not (is_gathered or _gather(reader, row, values, memos)):
            return False
        is_gathered, code = code_of_value(reader, position, item(values, position))
        if not is_gathered:
            fits, code = ask_for_code(reader, position, item(values, position))
            if not fits:
                return False
            _forget(memos)
        put(cells, position * pitch, code)
    return True


@inlined
def _gather(reader: Reader, row: int, values: Array, memos: Array) -> bool:
    """Whether this is a dict that has the model's names, or a list or tuple of its width."""
    if type_id(row) != reader.dict_type:
        is_list = type_id(row) == reader.list_type
        if not (is_list or type_id(row) == reader.tuple_type) or length_of(row) != len(values):
            return False
        for position in range(len(values)):
            value = list_item(row, position) if is_list else tuple_item(row, position)
            prefetch(value)
            put(values, position, value)
        return True

    for position in range(len(values)):
        put(values, position, 0)
    cursor, found, entries = 0, 0, length_of(row)
    for number in range(entries):
        cursor, key, value = next_entry(row, cursor)
        if number < len(memos) and memos[number].key == key:
            position = memos[number].position
        elif type_id(key) != reader.str_type:
            return False
        else:
            position = position_of(reader, key)
            if number < len(memos):
                memos[number].key, memos[number].position = key, position
        if position >= 0:
            prefetch(value)
            put(values, position, value)
            found += 1
    if found == len(values):
        return True
    for position in range(len(values)):
        if not item(values, position):
            if not item(reader.is_optional, position):
                return False
            put(values, position, reader.none)
    return found == entries or has_only_known_keys(reader, row)


@inlined
def position_of(reader: Reader, name: int) -> int:
    """The column that has exactly this name, a `str`; or -1."""
    code = code_of_str(reader.maps, len(reader.is_optional), name)[1]
    return int(code) if code >= 0 else -1


@inlined
def has_only_known_keys(reader: Reader, row: int) -> bool:
    """False if a key might be another spelling of a column. For `str` keys it runs no Python."""
    answer = call_python(reader.has_only_known_keys, row, ())
    release(answer)
    return bool(answer == reader.true)


@inlined
def _forget(memos: Array) -> None:
    for number in range(len(memos)):
        memos[number].key = 0


@inlined
def _encode_array(reader: Reader, row: int, room: int, cells: Array, pitch: int) -> bool:
    """Returns whether this is a flat array of numbers that all fit their columns."""
    array = value_at(room, DESCRIPTOR)
    describe_numpy(array, row, int64(-1))
    kind, size = array.kind, array.size
    if not (FLOAT <= kind <= SIGNED and array.length == len(reader.is_optional)):
        return False
    for position in range(array.length):
        address = array.values + position * array.stride
        if kind == FLOAT:
            fits, code = code_of_number(reader.maps, position, float_at(address, size), size)
        else:
            whole = integer_at(address, size, kind == SIGNED)
            fits, code = code_of_integer(reader.maps, position, whole)
        if not fits:
            return False
        put(cells, position * pitch, code)
    return True
