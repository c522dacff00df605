"""The rules for one Python value. Each reader returns None for a missing value."""

import datetime
import reprlib
import sys
from collections.abc import Callable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.model.schema import LARGEST_ID, SMALLEST_ID, Kind

FLOAT_TYPES = (np.dtype(np.float64), np.dtype(np.float32))

_NUMBERS = (Real, Decimal, np.bool_)
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_EXPECTED = {
    "numeric": "numbers. Convert it, with None or NaN for a missing value",
    "string": "strings. Give every category as its own text, not as a number or a code",
    "integer": "whole-number ids of up to 64 bits. Give them as integers, or train on text",
}


def mismatch(name: str, kind: Kind, value: Any) -> InputError:
    """The error for a value that a column of this kind cannot take."""
    if isinstance(value, _TIMES):
        return InputError(
            f"Column {name!r} holds dates or times. Derive numbers or categories from it, such as "
            "the hour and the weekday, and pass those instead."
        )
    shown = reprlib.repr(value.item() if isinstance(value, np.generic) else value)
    if kind == "integer" and isinstance(value, float | np.floating) and value.is_integer():
        return InputError(
            f"Column {name!r} holds the id {shown} as a float, which may have lost digits. Keep "
            "ids as integers (in pandas, the Int64 type allows missing values)."
        )
    return InputError(f"Column {name!r} holds {shown}, but it is a column of {_EXPECTED[kind]}.")


def is_missing(value: Any) -> bool:
    if isinstance(value, _NUMBERS):
        return bool(value != value)
    return value is None or value is pandas_null() or value is np.ma.masked


def pandas_null() -> Any:
    """`pandas.NA`, or None in a process that has no pandas."""
    return getattr(sys.modules.get("pandas"), "NA", None)


def whole_floats_end(dtype: Any) -> float:
    """From this size on, a float no longer tells neighbouring integers apart."""
    return float(2 ** (np.finfo(dtype).nmant + 1))


def _is_blank(value: Any) -> bool:
    return is_missing(value) or (isinstance(value, str) and not value)


def as_number(name: str, value: Any) -> float | None:
    if _is_blank(value):
        return None
    if not isinstance(value, _NUMBERS) or isinstance(value, _TIMES):
        raise mismatch(name, "numeric", value)
    try:
        return float(value)
    except OverflowError:
        raise mismatch(name, "numeric", value) from None


def as_id(name: str, value: Any) -> int | None:
    if _is_blank(value):
        return None
    whole = isinstance(value, Integral | np.bool_) and not isinstance(value, _TIMES)
    if isinstance(value, float | np.floating):
        whole = value.is_integer() and abs(float(value)) < whole_floats_end(type(value))
    elif isinstance(value, Decimal):
        whole = value.is_finite() and value == value.to_integral_value()
    if not (whole and SMALLEST_ID <= (number := int(value)) < 2**64):
        raise mismatch(name, "integer", value)
    # An unsigned id is known by its 64 bits, as it is in a Java long.
    return number - 2**64 if number > LARGEST_ID else number


def as_text(name: str, value: Any) -> str | None:
    if isinstance(value, str):
        return str.__str__(value)  # the text itself, of an enum member too
    if is_missing(value):
        return None
    raise mismatch(name, "string", value)


READERS: dict[Kind, Callable[[str, Any], float | int | str | None]] = {
    "numeric": as_number,
    "integer": as_id,
    "string": as_text,
}
