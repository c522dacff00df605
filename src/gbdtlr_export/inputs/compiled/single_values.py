"""The compiled rules for one value, from Python or from C. Nothing here calls Python.

Each function gives whether the column at `position` takes the value, and if so its encoding.
"""

import numpy as np

from gbdtlr_export.inputs.compiled.hash_maps import (
    INTEGER,
    NUMERIC,
    STRING,
    Vocabularies,
    code_of_float,
    code_of_id,
    code_of_text,
    float_ids_end,
    hash_map_of,
)
from gbdtlr_export.jit import inlined
from gbdtlr_export.jit.memory import int64, item
from gbdtlr_export.model import MISSING
from gbdtlr_export.model.arrays import Array


@inlined
def code_of_utf8(maps: Vocabularies, position: int, text: Array, length: int) -> tuple[bool, float]:
    """The value is the first `length` bytes of `text`."""
    if item(maps.kinds, position) != STRING:
        return length == 0, MISSING
    return True, code_of_text(maps, hash_map_of(maps, position), text, int64(0), length)


@inlined
def code_of_integer(maps: Vocabularies, position: int, whole: int) -> tuple[bool, float]:
    if item(maps.kinds, position) == INTEGER:
        return True, code_of_id(maps, hash_map_of(maps, position), whole)
    return item(maps.kinds, position) == NUMERIC, float(whole)


@inlined
def code_of_number(
    maps: Vocabularies, position: int, value: float, size: int
) -> tuple[bool, float]:
    """`size` is the bytes of the float that the value came in."""
    if item(maps.kinds, position) == INTEGER:
        return code_of_float(maps, hash_map_of(maps, position), value, float_ids_end(size))
    return item(maps.kinds, position) == NUMERIC or np.isnan(value), value
