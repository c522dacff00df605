"""Compiled loops over whole columns: vocabulary look-up, and Arrow's nulls.

A vocabulary is an open-addressing hash table, mostly empty so that the first probe nearly always
settles a look-up. A key is a 64-bit word and a length. An id, or a string of up to eight bytes, is
its own word; a longer string's word is a hash, and a match is confirmed byte by byte.

    slots  entry numbers; 0 is an empty slot
    keys   each entry's word and length, in pairs; entry 0 is unused
    codes  each entry's encoded value; entry 0 holds the one for an unseen value
"""

from dataclasses import dataclass

import numpy as np
from numba import types

from gbdtlr_export.jit import helper, inlined, kernel, reads, writes
from gbdtlr_export.jit.forking import guard_forks
from gbdtlr_export.jit.memory import item, put, word_at
from gbdtlr_export.jit.objects import float_value, type_id, utf8_bytes
from gbdtlr_export.jit.packing import F64, I64, U32, U64, Packed
from gbdtlr_export.jit.vectors import choose
from gbdtlr_export.model.arrays import Array

guard_forks()

_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_LOW_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)
_LONGEST_INLINE_VIEW = 12
_TILE_ROWS = 64

_TABLE = (reads(np.uint32), reads(np.uint64), reads(np.float64))
_STRINGS = (reads(np.uint8), reads(np.int64))


@dataclass(eq=False)
class IdTables(Packed):
    """The tables of several integer columns, end to end. `starts` counts entries."""

    width: int
    columns: I64
    slot_starts: I64
    starts: I64
    slots: U32
    keys: U64
    codes: F64


@inlined
def _mix(word: np.uint64) -> np.uint64:
    return (word ^ (word >> np.uint64(32))) * _SPREAD


@inlined
def _first_slot(slots: Array, word: np.uint64) -> int:
    return int(_mix(word * _SPREAD) >> np.uint64(33)) & (len(slots) - 1)


@inlined
def _word_of(text: Array, start: int, length: int) -> np.uint64:
    word = np.uint64(0)
    if length > 8:
        for at in range(start, start + length - 8, 8):
            word = _mix(word ^ word_at(text, at))
        word ^= word_at(text, start + length - 8)
    elif start + 8 <= len(text):
        word = word_at(text, start) & item(_LOW_BYTES, length)
    else:
        for at in range(length):
            word |= np.uint64(text[start + at]) << np.uint64(8 * at)
    return word


@inlined
def _probe(slots: Array, keys: Array, slot: int, word: np.uint64, length: int) -> int:
    """The first slot from this one on that is empty or holds the key."""
    while True:
        entry = item(slots, slot)
        differs = (item(keys, 2 * entry) ^ word) | (item(keys, 2 * entry + 1) ^ np.uint64(length))
        # One test for both outcomes, because which of them it is cannot be predicted.
        if min(np.uint64(entry), differs) == 0:
            return slot
        slot = (slot + 1) & (len(slots) - 1)


@helper
def _same_bytes(text: Array, start: int, other: Array, other_start: int, length: int) -> bool:
    """For strings of eight bytes or more."""
    differs = word_at(text, start + length - 8) ^ word_at(other, other_start + length - 8)
    for at in range(0, length - 8, 8):
        differs |= word_at(text, start + at) ^ word_at(other, other_start + at)
    return bool(differs == 0)


@inlined
def _entry_of(
    slots: Array, keys: Array, known: Array, bounds: Array, text: Array, start: int, length: int
) -> int:
    word = _word_of(text, start, length)
    slot = _probe(slots, keys, _first_slot(slots, word), word, length)
    while length > 8 and slots[slot]:
        if _same_bytes(text, start, known, bounds[slots[slot] - 1], length):
            break
        slot = _probe(slots, keys, (slot + 1) & (len(slots) - 1), word, length)
    return int(item(slots, slot))


@inlined
def _entry_of_id(slots: Array, keys: Array, id_: np.int64) -> int:
    word = np.uint64(id_)
    return int(item(slots, _probe(slots, keys, _first_slot(slots, word), word, 0)))


@kernel(*_STRINGS, writes(np.uint64), writes(np.uint32))
def fill_table(known: Array, bounds: Array, keys: Array, slots: Array) -> None:
    """Enter distinct keys. For a vocabulary of ids, `bounds` is empty and `keys` is ready."""
    for entry in range(1, len(keys) // 2):
        if len(bounds):
            length = bounds[entry] - bounds[entry - 1]
            keys[2 * entry], keys[2 * entry + 1] = (
                _word_of(known, bounds[entry - 1], length),
                length,
            )
        slot = _first_slot(slots, keys[2 * entry])
        while slots[slot]:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = entry


@kernel(*_TABLE, reads(np.int64), writes(np.float64))
def look_up_ids(slots: Array, keys: Array, codes: Array, ids: Array, out: Array) -> None:
    for row in range(len(out)):
        out[row] = item(codes, _entry_of_id(slots, keys, ids[row]))


@kernel(*_TABLE, *_STRINGS, *_STRINGS, writes(np.float64))
def look_up_strings(
    slots: Array,
    keys: Array,
    codes: Array,
    known: Array,
    bounds: Array,
    text: Array,
    offsets: Array,
    out: Array,
) -> None:
    for row in range(len(out)):
        start, length = offsets[row], offsets[row + 1] - offsets[row]
        out[row] = item(codes, _entry_of(slots, keys, known, bounds, text, start, length))


@kernel(*_TABLE, *_STRINGS, reads(np.uint8), writes(np.float64))
def look_up_views(
    slots: Array, keys: Array, codes: Array, known: Array, bounds: Array, views: Array, out: Array
) -> bool:
    """Like `look_up_strings`, but gives up at a string that is too long to sit in its view."""
    for row in range(len(out)):
        length = int(np.int64(word_at(views, 16 * row) & _LOW_BYTES[4]))
        if length > _LONGEST_INLINE_VIEW:
            return False
        out[row] = item(codes, _entry_of(slots, keys, known, bounds, views, 16 * row + 4, length))
    return True


@kernel(*_TABLE, *_STRINGS, reads(np.intp, 1, "A"), reads(np.intp), writes(np.float64), nogil=False)
def look_up_objects(
    slots: Array,
    keys: Array,
    codes: Array,
    known: Array,
    bounds: Array,
    objects: Array,
    usual: Array,
    out: Array,
) -> bool:
    """Gives up at all but text and missing values. `usual` has the ids of str, float and nulls."""
    for row in range(len(out)):
        value = objects[row]
        if type_id(value) == usual[0]:
            text = utf8_bytes(value)
            if len(text) == 0:
                return False
            out[row] = item(
                codes, _entry_of(slots, keys, known, bounds, text, int(np.int64(0)), len(text) - 1)
            )
        elif value in (usual[2], usual[3]) or (
            type_id(value) == usual[1] and np.isnan(float_value(value))
        ):
            out[row] = np.nan
        else:
            return False
    return True


@kernel(IdTables.numba_type(), writes(np.float64), types.float64)
def encode_id_columns(tables: IdTables, cells: Array, too_large: float) -> bool:
    """Replace the ids in rows laid end to end. Gives up at one that is not whole, or too large."""
    first = 0
    while first < len(cells):
        end = min(first + _TILE_ROWS * tables.width, len(cells))
        for at in range(len(tables.columns)):
            slots = tables.slots[tables.slot_starts[at] : tables.slot_starts[at + 1]]
            keys, cell = tables.keys[2 * tables.starts[at] :], first + tables.columns[at]
            while cell < end:
                value = item(cells, cell)
                id_ = np.int64(choose(abs(value) < too_large, value, 0.0))
                if abs(value - id_) > 0:
                    return False
                code = item(tables.codes, item(tables.starts, at) + _entry_of_id(slots, keys, id_))
                put(cells, cell, choose(np.isnan(value), value, code))
                cell += tables.width
        first = end
    return True


@kernel(reads(np.uint8), types.int64, writes(np.float64))
def blank_invalid(validity: Array, first_bit: int, out: Array) -> None:
    for row in range(len(out)):
        bit = first_bit + row
        out[row] = choose((item(validity, bit >> 3) >> (bit & 7)) & 1 == 1, out[row], np.nan)
