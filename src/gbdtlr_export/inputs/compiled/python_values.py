"""Compiled code that encodes Python's own values. It needs the GIL.

It knows the usual types only. Anything else goes to a Python function, which returns a usual value
that means the same, or raises the error.
"""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.inputs.compiled.descriptors import FLOAT, OTHER, SIGNED, TEXT
from gbdtlr_export.inputs.compiled.hash_maps import STRING, Vocabularies
from gbdtlr_export.inputs.compiled.single_values import (
    code_of_integer,
    code_of_number,
    code_of_utf8,
)
from gbdtlr_export.jit import inlined
from gbdtlr_export.jit.addresses import array_at
from gbdtlr_export.jit.memory import int64, item
from gbdtlr_export.jit.objects import (
    call_python,
    clear_error,
    float_field,
    float_value,
    int_value,
    pending_error,
    release,
    type_id,
    utf8_of,
)
from gbdtlr_export.jit.packing import I64, U8, Packed
from gbdtlr_export.model import MISSING, UNSEEN

_NULL, _SHORT_FLOAT = -1, -2
# The usual types, besides str, int, float and None.
_USUAL = (
    (bool, SIGNED),
    (np.float64, FLOAT),
    (np.int64, SIGNED),
    (np.str_, TEXT),
    (np.float32, _SHORT_FLOAT),
    (np.int32, SIGNED),
    (type(None), _NULL),  # the place for the type of `pandas.NA`, once that has been met
)
USUAL_TYPES = np.array([id(usual) for usual, _ in _USUAL])
_USUAL_KINDS = np.array([kind for _, kind in _USUAL])


@dataclass(eq=False)
class Reader(Packed):
    """All that compiled code needs to read Python's objects for one schema.

    Each `int` after `is_numeric` is the id of an object, as are `usual_types`. The functions are
    those of `Fallbacks`, which says what they do.
    """

    maps: Vocabularies
    is_optional: U8
    is_numeric: int
    usual_types: I64
    str_type: int
    int_type: int
    float_type: int
    dict_type: int
    list_type: int
    tuple_type: int
    array_type: int
    exported_type: int
    none: int
    true: int
    has_only_known_keys: int
    usual_value: int
    usual_row: int
    usual_column: int
    refuse_column: int


@inlined
def code_of_value(reader: Reader, position: int, value: int) -> tuple[bool, float]:
    """Whether this is a usual value for the column, and if so its encoding. It runs no Python."""
    kind = kind_of(reader, value)
    if kind == TEXT:
        return code_of_str(reader.maps, position, value)
    if kind == SIGNED:
        whole = int_value(value)
        if whole == -1 and pending_error():  # it is beyond int64
            clear_error()
            return False, MISSING
        return code_of_integer(reader.maps, position, whole)
    if kind == FLOAT:
        return code_of_number(reader.maps, position, float_field(value), int64(8))
    if kind == _SHORT_FLOAT:
        return code_of_number(reader.maps, position, float_value(value), int64(4))
    return kind == _NULL, MISSING


@inlined
def ask_for_code(reader: Reader, position: int, value: int) -> tuple[bool, float]:
    """The encoding of an unusual value, by the Python rules; or False, with their error set."""
    usual = call_python(reader.usual_value, value, (position,))
    if not usual:
        return False, MISSING
    code = code_of_value(reader, position, usual)[1]
    release(usual)
    return True, code


@inlined
def kind_of(reader: Reader, value: int) -> int:
    kind = type_id(value)
    if kind == reader.str_type:
        return TEXT
    if kind == reader.int_type:
        return SIGNED
    if kind == reader.float_type:
        return FLOAT
    if value == reader.none:
        return _NULL
    for at in range(len(reader.usual_types)):
        if item(reader.usual_types, at) == kind:
            return int(_USUAL_KINDS[at])
    return OTHER


@inlined
def code_of_str(maps: Vocabularies, position: int, value: int) -> tuple[bool, float]:
    start, length = utf8_of(value)
    if not start:  # it has a lone surrogate, which no category has
        clear_error()
        return item(maps.kinds, position) == STRING, UNSEEN
    # Memory is allocated in whole words, so a short string can be read in one aligned load.
    text = array_at(start, np.uint8, length if start & 7 else max(length, 8))
    return code_of_utf8(maps, position, text, length)
