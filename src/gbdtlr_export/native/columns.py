"""Compiled code that turns a C caller's columns, or its matrix, into the encoder's descriptors."""

import numpy as np

from gbdtlr_export.inputs.compiled import descriptors
from gbdtlr_export.inputs.compiled.descriptors import (
    DESCRIPTOR,
    ENCODED,
    FLOAT,
    SIGNED,
    UNSIGNED,
    can_encode,
    encode_columns,
    integer_at,
)
from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.addresses import Record, array_at, start_of, value_at
from gbdtlr_export.jit.memory import item, put
from gbdtlr_export.model import MISSING
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.native import interface
from gbdtlr_export.native.interface import (
    ABSENT,
    BAD_OFFSETS,
    COLUMN,
    FLOAT64,
    IS_ABSENT,
    MISFIT,
    NO_FAULT,
    NULL_POINTER,
    TYPE_COUNT,
    UNKNOWN_TYPE,
)
from gbdtlr_export.native.records import Outcome
from gbdtlr_export.native.workspace import Workspace

_STORAGE = {
    interface.MISSING_VALUE: (ENCODED, 0),
    interface.FLOAT64: (FLOAT, 8),
    interface.FLOAT32: (FLOAT, 4),
    interface.INT64: (SIGNED, 8),
    interface.INT32: (SIGNED, 4),
    interface.UINT64: (UNSIGNED, 8),
    interface.UINT32: (UNSIGNED, 4),
    interface.UINT8: (UNSIGNED, 1),
    interface.TEXT: (descriptors.TEXT, 4),
    interface.LARGE_TEXT: (descriptors.TEXT, 8),
}
_KINDS, _SIZES = np.array([_STORAGE.get(type_, (0, 0)) for type_ in range(TYPE_COUNT)]).T.copy()
_TEXT, _COLUMN_BYTES = descriptors.TEXT, COLUMN.itemsize


@helper
def describe(workspace: Workspace, data: int, is_matrix: bool, rows: int) -> Outcome:
    """Write a descriptor for each field, from a list of `COLUMN` or from a row-major matrix."""
    columns = array_at(start_of(workspace.descriptors), DESCRIPTOR, len(workspace.places))
    for field in range(len(columns)):
        column = columns[field]
        if is_matrix:
            column.kind, column.size, column.stride = FLOAT, _SIZES[FLOAT64], 8 * len(columns)
            column.values, column.length = data + 8 * field, rows
            column.skip = column.is_constant = column.validity = 0
        else:
            fault = _describe_column(column, value_at(data + field * _COLUMN_BYTES, COLUMN), rows)
            if fault:
                return fault, field, -1
        if column.kind != ENCODED and not can_encode(workspace.maps, field, column):
            return MISFIT + item(workspace.maps.kinds, field), field, -1
    return NO_FAULT, -1, -1


@inlined
def _describe_column(column: Record, given: Record, rows: int) -> int:
    if not ABSENT < given.type < TYPE_COUNT:
        return IS_ABSENT if given.type == ABSENT else UNKNOWN_TYPE
    column.kind, column.size = _KINDS[given.type], _SIZES[given.type]
    column.is_constant = given.is_constant != 0 or column.kind == ENCODED
    if column.kind == ENCODED:
        return NO_FAULT
    column.values, column.offsets, column.validity = given.values, given.offsets, given.validity
    column.skip, column.length = given.skip, 1 if column.is_constant else rows
    column.stride = given.stride if given.stride else column.size
    if column.skip < 0:
        return BAD_OFFSETS
    if column.kind != _TEXT:
        return NO_FAULT if column.values else NULL_POINTER
    if not column.offsets:
        return NULL_POINTER
    start = column.offsets + column.skip * column.size
    if column.size == 4:
        is_sound = _rises(array_at(start, np.int32, column.length + 1))
    else:
        is_sound = _rises(array_at(start, np.int64, column.length + 1))
    if not is_sound:
        return BAD_OFFSETS
    has_text = integer_at(start + column.length * column.size, column.size, True) > 0
    return NULL_POINTER if has_text and not column.values else NO_FAULT


@inlined
def _rises(offsets: Array) -> bool:
    falls = item(offsets, 0) < 0
    for at in range(1, len(offsets)):
        falls |= item(offsets, at) < item(offsets, at - 1)
    return not falls


@helper
def encode_described(workspace: Workspace, count: int, pitch: int) -> Outcome:
    """Encode the next `count` rows, and move the descriptors past them."""
    columns = array_at(start_of(workspace.descriptors), DESCRIPTOR, len(workspace.places))
    cells = workspace.cells
    for field in range(len(columns)):
        if columns[field].kind == ENCODED:
            put(cells, field * pitch, MISSING)
    unfit = encode_columns(workspace.maps, columns, count, cells, pitch, workspace.spare)
    if unfit >= 0:
        return MISFIT + item(workspace.maps.kinds, unfit), unfit, -1
    for field in range(len(columns)):
        if not columns[field].is_constant:
            columns[field].skip += count
            columns[field].length -= count
    return NO_FAULT, -1, -1
