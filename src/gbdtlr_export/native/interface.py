"""The constants and structures of `gbdtlr.h`, and the faults that a call can report."""

import numpy as np

ABI = 1

OK, BAD_VALUE, BAD_CALL, BAD_WORKSPACE, SELF_TEST_FAILED = range(5)

(
    ABSENT,
    MISSING_VALUE,
    FLOAT64,
    FLOAT32,
    INT64,
    UINT64,
    TEXT,
    LARGE_TEXT,
    INT32,
    UINT32,
    UINT8,
) = range(TYPE_COUNT := 11)

# A value's last eight bytes are a union, so `bits` may be a float's, or the address of text.
VALUE = np.dtype([("type", np.int32), ("length", np.uint32), ("bits", np.int64)], align=True)
COLUMN = np.dtype(
    [
        ("type", np.int32),
        ("is_constant", np.int32),
        ("values", np.intp),
        ("offsets", np.intp),
        ("validity", np.intp),
        ("skip", np.int64),
        ("stride", np.int64),
    ],
    align=True,
)

# What `shim.c` asks of `entry_point.run`.
SCORE_RECORDS, SCORE_COLUMNS, SCORE_MATRIX, SELF_TEST = range(4)

# Each fault's status and words. `shim.c` puts any row and field ahead of them.
FAULTS: list[tuple[int, str]] = []


def _fault(status: int, words: str) -> int:
    FAULTS.append((status, words))
    return len(FAULTS) - 1


NO_FAULT = _fault(OK, "")
# These three are in the order of the kinds: numeric, string, integer.
MISFIT = _fault(BAD_VALUE, "holds text, but the model expects a number")
_fault(BAD_VALUE, "holds a number, but the model expects a string")
_fault(BAD_VALUE, "holds text or an inexact float, but the model expects a whole-number id")
IS_ABSENT = _fault(BAD_VALUE, "is absent; give a missing value if it has none")
UNKNOWN_TYPE = _fault(BAD_CALL, "has a type that is unknown, or is not for single values")
NULL_POINTER = _fault(BAD_CALL, "has a null pointer in place of its data")
BAD_OFFSETS = _fault(BAD_CALL, "has a negative skip, or offsets that are negative or fall")
REPEATED_POSITION = _fault(BAD_CALL, "is among the positions twice")
BAD_POSITION = _fault(BAD_CALL, "a position is not that of any of the model's fields")
WRONG_SCORE = _fault(SELF_TEST_FAILED, "the library fails its self-test")
