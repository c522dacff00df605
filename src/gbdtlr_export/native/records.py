"""Compiled code that encodes a C caller's records: arrays of `VALUE`."""

import numpy as np

from gbdtlr_export.inputs.compiled.hash_maps import (
    NUMERIC,
    Vocabularies,
    code_of_id,
    code_of_text,
    hash_map_of,
)
from gbdtlr_export.inputs.compiled.single_values import (
    code_of_integer,
    code_of_number,
    code_of_utf8,
)
from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.addresses import array_at, value_at
from gbdtlr_export.jit.memory import int64, item, prefetch, put, run_of
from gbdtlr_export.model import MISSING
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.native.interface import (
    ABSENT,
    BAD_POSITION,
    FLOAT32,
    FLOAT64,
    INT64,
    IS_ABSENT,
    MISFIT,
    MISSING_VALUE,
    NO_FAULT,
    NULL_POINTER,
    REPEATED_POSITION,
    TEXT,
    UINT64,
    UNKNOWN_TYPE,
    VALUE,
)
from gbdtlr_export.native.workspace import Workspace

# A fault, its field and its row. The last two are -1 where they do not apply.
Outcome = tuple[int, int, int]

VALUE_BYTES, _UNION_START = VALUE.itemsize, 8
_TILE_ROWS = 32
_USUAL_TYPES = np.array([FLOAT64, TEXT, INT64])  # by kind


@inlined
def _code_at(maps: Vocabularies, field: int, address: int) -> tuple[int, float]:
    """The fault of the value at an address, and if it has none its encoding."""
    value, kind = value_at(address, VALUE), item(maps.kinds, field)
    type_, length = value.type, int64(value.length)
    if type_ == TEXT:
        if length and not value.bits:
            return NULL_POINTER, MISSING
        fits, code = code_of_utf8(maps, field, array_at(value.bits, np.uint8, length), length)
    elif FLOAT64 <= type_ <= FLOAT32:
        number = value_at(address + _UNION_START, np.float64)
        fits, code = code_of_number(maps, field, number, int64(8 if type_ == FLOAT64 else 4))
    elif type_ == UINT64 and kind == NUMERIC:
        fits, code = True, float(np.uint64(value.bits))
    elif INT64 <= type_ <= UINT64:
        fits, code = code_of_integer(maps, field, value.bits)
    elif type_ == MISSING_VALUE:
        fits, code = True, MISSING
    else:
        return IS_ABSENT if type_ == ABSENT else UNKNOWN_TYPE, MISSING
    return NO_FAULT if fits else MISFIT + kind, code


@inlined
def encode_record(workspace: Workspace, record: int) -> Outcome:
    """Encode one whole record into the first cells."""
    for field in range(len(workspace.places)):
        fault, code = _code_at(workspace.maps, field, record + field * VALUE_BYTES)
        if fault == IS_ABSENT:
            fault, code = workspace.absent_fault, workspace.absent_code
        if fault:
            return fault, field, -1
        put(workspace.cells, field, code)
    return NO_FAULT, -1, -1


@inlined
def encode_matrix_row(workspace: Workspace, row: int) -> Outcome:
    """The same for a matrix of one row, which is not worth describing as columns."""
    for field in range(len(workspace.places)):
        number = value_at(row + 8 * field, np.float64)
        fits, code = code_of_number(workspace.maps, field, number, int64(8))
        if not fits:
            return MISFIT + item(workspace.maps.kinds, field), field, -1
        put(workspace.cells, field, code)
    return NO_FAULT, -1, -1


@helper
def read_visitor(workspace: Workspace, visitor: int, positions: int, width: int) -> Outcome:
    """Look the visitor's values up, and note which fields the candidates have."""
    places = workspace.places
    for field in range(len(places)):
        fault, code = IS_ABSENT, MISSING
        if visitor:
            fault, code = _code_at(workspace.maps, field, visitor + field * VALUE_BYTES)
        if fault == IS_ABSENT:
            fault, code = workspace.absent_fault, workspace.absent_code
        put(workspace.visitor_faults, field, fault)
        put(workspace.visitor_codes, field, code)
        put(places, field, -1)
    for place in range(width):
        field = value_at(positions + 8 * place, np.int64) if positions else place
        if not 0 <= field < len(places):
            return BAD_POSITION, -1, -1
        if item(places, field) >= 0:
            return REPEATED_POSITION, field, -1
        put(places, field, place)
    for field in range(len(places)):
        if item(places, field) < 0 and item(workspace.visitor_faults, field):
            return item(workspace.visitor_faults, field), field, -1
    return NO_FAULT, -1, -1


@helper
def encode_candidates(
    workspace: Workspace, candidates: int, width: int, first: int, count: int, pitch: int
) -> Outcome:
    """Encode `count` rows from `first` on, after `read_visitor`. Runs must come in order."""
    cells, places = workspace.cells, workspace.places
    for field in range(len(places) if first == 0 else 0):
        for row in range(count if item(places, field) < 0 else 0):
            put(cells, field * pitch + row, item(workspace.visitor_codes, field))
    # A field at a time makes the branches predictable, and a few rows at a time stay in the cache.
    stride = width * VALUE_BYTES
    for tile in range(0, count, _TILE_ROWS):
        start, rows = candidates + (first + tile) * stride, min(_TILE_ROWS, count - tile)
        for field in range(len(places)):
            place = item(places, field)
            if place < 0:
                continue
            ahead = start + _TILE_ROWS * stride + place * _TILE_ROWS * VALUE_BYTES
            for address in range(ahead, ahead + _TILE_ROWS * VALUE_BYTES, 64):
                prefetch(address)
            out = run_of(cells, field * pitch + tile, rows)
            fault, row = _encode_field(workspace, field, start + place * VALUE_BYTES, stride, out)
            if fault:
                return fault, field, first + tile + row
    return NO_FAULT, -1, -1


@helper
def add_visitor(
    workspace: Workspace, visitor: int, candidates: int, width: int, count: int, pitch: int
) -> Outcome:
    """After `encode_candidates`, add the visitor's entry wherever a candidate has one too."""
    for field in range(len(workspace.places)):
        place = item(workspace.places, field)
        if place < 0 or value_at(visitor + field * VALUE_BYTES, VALUE).type == ABSENT:
            continue
        if item(workspace.visitor_faults, field):
            return item(workspace.visitor_faults, field), field, -1
        out = run_of(workspace.cells, field * pitch, count)
        for row in range(count):
            if value_at(candidates + (row * width + place) * VALUE_BYTES, VALUE).type != ABSENT:
                put(out, row, item(workspace.visitor_codes, field) + item(out, row))
    return NO_FAULT, -1, -1


@inlined
def _encode_field(
    workspace: Workspace, field: int, start: int, stride: int, out: Array
) -> tuple[int, int]:
    """The first fault and its row. The type that suits a field best takes a short cut."""
    maps = workspace.maps
    hash_map, usual = hash_map_of(maps, field), _USUAL_TYPES[item(maps.kinds, field)]
    for row in range(len(out)):
        address = start + row * stride
        value = value_at(address, VALUE)
        if value.type == usual == FLOAT64:
            code = value_at(address + _UNION_START, np.float64)
        elif value.type == usual == INT64:
            code = code_of_id(maps, hash_map, value.bits)
        elif value.type == usual and value.bits:
            text = array_at(value.bits, np.uint8, int64(value.length))
            code = code_of_text(maps, hash_map, text, int64(0), len(text))
        else:
            fault, code = _code_at(maps, field, address)
            if fault == IS_ABSENT:
                fault = item(workspace.visitor_faults, field)
                code = item(workspace.visitor_codes, field)
            if fault:
                return fault, row
        put(out, row, code)
    return NO_FAULT, -1
