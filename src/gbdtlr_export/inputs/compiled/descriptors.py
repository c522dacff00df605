"""A request as a list of column descriptors, and the compiled code that encodes one.

A descriptor says where a column's values are and how they are stored, in terms that fit NumPy's
arrays and Arrow's alike. Nothing here calls Python or allocates, so it runs without the GIL.
"""

import numpy as np

from gbdtlr_export.inputs.compiled.hash_maps import (
    NUMERIC,
    STRING,
    HashMap,
    Vocabularies,
    code_of_id,
    code_of_text,
    encode_floats,
    float_ids_end,
    hash_map_of,
)
from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.addresses import Record, array_at, value_at
from gbdtlr_export.jit.memory import int64, item, prefetch, put, run_of
from gbdtlr_export.jit.vectors import choose
from gbdtlr_export.model.arrays import Array

(
    OTHER,  # anything that `encode_columns` cannot read
    ENCODED,  # the caller has written the encoded values itself
    FLOAT,
    SIGNED,
    UNSIGNED,
    BIT,  # booleans, eight to a byte
    TEXT,  # UTF-8 strings laid end to end, with offsets
    VIEW,  # Arrow's string views
) = range(8)

DESCRIPTOR = np.dtype(
    [
        ("kind", np.int64),
        ("size", np.int64),  # the bytes in a number, or in one of TEXT's offsets
        ("stride", np.int64),  # the bytes from one number to the next
        ("skip", np.int64),  # how many values come before the column's first
        ("length", np.int64),  # how many values there are from the first on
        ("is_constant", np.int64),  # whether the first value stands for every row
        ("values", np.intp),
        ("offsets", np.intp),  # for TEXT, where each string starts; for VIEW, the list of buffers
        ("validity", np.intp),  # a bit for each value, 0 for a null; or no address if none is null
        ("dictionary", np.intp),  # another descriptor, if the values are indices into its values
        ("owner", np.intp),  # for the caller, to note what keeps the memory alive
    ],
    align=True,
)

_VIEW = np.dtype([("length", "u4"), ("prefix", "u4"), ("buffer", "i4"), ("start", "i4")])
_VIEW_BYTES, _LONGEST_IN_A_VIEW = _VIEW.itemsize, 12
_TILE_ROWS = 128


@helper
def encode_columns(
    maps: Vocabularies, columns: Array, count: int, cells: Array, pitch: int, spare: Array
) -> int:
    """Encode `count` rows into `cells`, where a column starts every `pitch` items.

    Every descriptor must pass `can_encode`. `spare` is scratch space for `count` floats. Returns
    a column with a value that it cannot take, such as the id 1.5; or else -1.
    """
    # The columns of a row-major matrix share cache lines, so they take turns on a few rows.
    for first in range(0, count, _TILE_ROWS):
        for position in range(len(columns)):
            column = columns[position]
            if _is_interleaved(column):
                _fetch_ahead(column, position, first + _TILE_ROWS)
                out = run_of(cells, position * pitch + first, min(_TILE_ROWS, count - first))
                if not _encode(maps, position, column, column.skip + first, out):
                    return position
    for position in range(len(columns)):
        column = columns[position]
        if _is_interleaved(column):
            continue
        out = run_of(cells, position * pitch, 1 if column.is_constant else count)
        if column.dictionary:
            fits = _encode_indices(maps, position, column, out, spare)
        else:
            fits = column.kind == ENCODED or _encode(maps, position, column, column.skip, out)
        if not fits:
            return position
        for row in range(len(out), count):
            put(cells, position * pitch + row, item(out, 0))
    return -1


@inlined
def _is_interleaved(column: Record) -> bool:
    is_plain = not (column.is_constant or column.dictionary)
    return bool(is_plain and FLOAT <= column.kind <= UNSIGNED and column.stride > column.size)


@inlined
def _fetch_ahead(column: Record, position: int, row: int) -> None:
    """Each column of a matrix prefetches an equal part of the memory of the tile at `row`."""
    part = _TILE_ROWS * column.size
    start = column.values + (column.skip + row) * column.stride + position * part
    for address in range(start, start + part, 64):
        prefetch(address)


@inlined
def can_encode(maps: Vocabularies, position: int, column: Record) -> bool:
    """Whether the model's column at this position takes values that are stored in this way."""
    if column.dictionary:
        column = value_at(column.dictionary, DESCRIPTOR)
    kind, wanted = column.kind, item(maps.kinds, position)
    if wanted == STRING:
        return bool(TEXT <= kind <= VIEW)
    return bool(FLOAT <= kind <= (BIT if wanted == NUMERIC else UNSIGNED))


@helper
def _encode_indices(
    maps: Vocabularies, position: int, column: Record, out: Array, spare: Array
) -> bool:
    dictionary = value_at(column.dictionary, DESCRIPTOR)
    skip, length = dictionary.skip, dictionary.length
    # A dictionary that is shorter than the column is encoded once, in place of each row.
    is_encoded = 0 < length < len(out) and _encode(
        maps, position, dictionary, skip, run_of(spare, 0, length)
    )
    start, stride = column.values + column.skip * column.stride, column.stride
    size, is_signed = column.size, column.kind == SIGNED
    for row in range(len(out)):
        index = integer_at(start + row * stride, size, is_signed)
        is_inside = 0 <= index < length
        if is_encoded and is_inside:
            put(out, row, item(spare, index))
        elif _is_present(column, column.skip + row):
            cell = run_of(out, row, 1)
            if not (is_inside and _encode(maps, position, dictionary, skip + index, cell)):
                return False
    _blank_nulls(column, column.skip, out)
    return True


@helper
def _encode(maps: Vocabularies, position: int, column: Record, first: int, out: Array) -> bool:
    """Encode the values from number `first` on. Returns whether all of them fit the column."""
    kind, size, stride = column.kind, column.size, column.stride
    start, hash_map = column.values + first * stride, hash_map_of(maps, position)
    is_numeric = item(maps.kinds, position) == NUMERIC
    # The commonest layouts have loops of their own, which the compiler makes quicker.
    if kind == FLOAT and size == stride == 8:
        for row in range(len(out)):
            put(out, row, value_at(start + row * 8, np.float64))
    elif kind == SIGNED and size == stride == 8 and is_numeric:
        for row in range(len(out)):
            put(out, row, value_at(start + row * 8, np.int64))
    elif SIGNED <= kind <= UNSIGNED and size == 8 and not is_numeric:
        for row in range(len(out)):
            put(out, row, code_of_id(maps, hash_map, value_at(start + row * stride, np.int64)))
    elif kind == FLOAT:
        for row in range(len(out)):
            put(out, row, float_at(start + row * stride, size))
    elif kind == TEXT:
        _look_up_texts(maps, hash_map, column, first, out)
    elif kind == VIEW:
        _look_up_views(maps, hash_map, column, first, out)
    elif kind == BIT:
        for row in range(len(out)):
            put(out, row, _bit_at(column.values, first + row))
    elif is_numeric:
        for row in range(len(out)):
            number = integer_at(start + row * stride, size, kind == SIGNED)
            put(out, row, float(number) if kind == SIGNED else float(np.uint64(number)))
    else:
        for row in range(len(out)):
            id_ = integer_at(start + row * stride, size, kind == SIGNED)
            put(out, row, code_of_id(maps, hash_map, id_))
    _blank_nulls(column, first, out)

    # Ids that came as floats are looked up only now, since anything may lie under a null.
    return kind != FLOAT or is_numeric or encode_floats(maps, hash_map, out, float_ids_end(size))


@helper
def _look_up_texts(
    maps: Vocabularies, hash_map: HashMap, column: Record, first: int, out: Array
) -> None:
    offsets, size = column.offsets, column.size
    text = array_at(column.values, np.uint8, _offset_at(offsets, size, column.skip + column.length))
    start = _offset_at(offsets, size, first)
    for row in range(len(out)):
        end = _offset_at(offsets, size, first + row + 1)
        put(out, row, code_of_text(maps, hash_map, text, start, end - start))
        start = end


@inlined
def _offset_at(offsets: int, size: int, number: int) -> int:
    if size == 8:
        return int(value_at(offsets + 8 * number, np.int64))
    return int64(value_at(offsets + 4 * number, np.int32))


@helper
def _look_up_views(
    maps: Vocabularies, hash_map: HashMap, column: Record, first: int, out: Array
) -> None:
    views = column.values + first * _VIEW_BYTES
    for row in range(len(out)):
        view = value_at(views + row * _VIEW_BYTES, _VIEW)
        length = int64(view.length)
        if length <= _LONGEST_IN_A_VIEW:
            text, start = array_at(views + row * _VIEW_BYTES, np.uint8, _VIEW_BYTES), 4
        elif _is_present(column, first + row):  # a null's view may point anywhere
            buffer, start = value_at(column.offsets + 8 * view.buffer, np.intp), view.start
            text = array_at(buffer, np.uint8, start + length)
        else:
            continue
        put(out, row, code_of_text(maps, hash_map, text, start, length))


@inlined
def _blank_nulls(column: Record, first: int, out: Array) -> None:
    validity = column.validity
    for row in range(len(out) if validity else 0):
        put(out, row, choose(_bit_at(validity, first + row), item(out, row), np.nan))


@inlined
def _is_present(column: Record, number: int) -> bool:
    return column.validity == 0 or _bit_at(column.validity, number)


@inlined
def _bit_at(address: int, number: int) -> bool:
    return bool(value_at(address + (number >> 3), np.uint8) >> (number & 7) & 1)


@inlined
def integer_at(address: int, size: int, is_signed: bool) -> int:
    """An integer of any size. An unsigned one of eight bytes keeps its bits."""
    if size == 8:
        return int(value_at(address, np.int64))
    if size == 4:
        number = np.int64(value_at(address, np.int32))
    elif size == 2:
        number = np.int64(value_at(address, np.int16))
    else:
        number = np.int64(value_at(address, np.int8))
    return int(number & (-1 if is_signed else (1 << 8 * size) - 1))


@inlined
def float_at(address: int, size: int) -> float:
    return float(value_at(address, np.float64) if size == 8 else value_at(address, np.float32))
