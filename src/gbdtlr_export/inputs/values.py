"""The rules for one Python value. Each reader returns None for a missing value."""

import datetime
import reprlib
import sys
from collections.abc import Collection, Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.model.category_texts import (
    NUMBERS_AS_TEXT,
    as_plain_text,
    bounds_in,
    number_category,
)
from gbdtlr_export.model.schema import LARGEST_ID, SMALLEST_ID, Column, Kind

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
    if cause := _why_no_column_takes(value):
        return InputError(f"Column {name!r} holds {shown}, {cause}, or leave the column out.")
    return InputError(f"Column {name!r} holds {shown}, but it is a column of {_EXPECTED[kind]}.")


def _why_no_column_takes(value: Any) -> str | None:
    if isinstance(value, (str, *_NUMBERS)) or is_interval(value):
        return None
    if isinstance(value, bytes | bytearray | memoryview):
        return "which is raw bytes. Decode it as text"
    if isinstance(value, Mapping):
        return "a struct or mapping, where one value belongs. Give each field a column of its own"
    if isinstance(value, Collection):
        return "a list, where one value belongs. Give each item a column of its own"
    return f"whose type, {type(value).__name__}, is neither a real number nor text. Convert it"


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


def is_interval(value: Any) -> bool:
    """Whether this is a pandas interval of numbers, as `pandas.cut` makes."""
    interval = getattr(sys.modules.get("pandas"), "Interval", ())
    return isinstance(value, interval) and bounds_in(str(value)) is not None


def _is_plain_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, (bool, *_TIMES))


def are_string_categories(values: Collection[Any]) -> bool:
    """Whether a library's categories make a string column: text or intervals, and any numbers."""
    others = [value for value in values if not (isinstance(value, str) or is_interval(value))]
    return not others or (len(others) < len(values) and all(map(_is_plain_number, others)))


def category_text(name: str, value: Any) -> str | None:
    """How a new vocabulary of strings spells a value: text, an interval, or a number among text."""
    if isinstance(value, str):
        return str.__str__(value)  # the text itself, of an enum member too
    if is_missing(value):
        return None
    if _is_plain_number(value):
        return number_category(int(value) if isinstance(value, Integral) else float(value))
    if is_interval(value):
        return str(value)
    raise mismatch(name, "string", value)


def as_text(column: Column, value: Any) -> str | None:
    """Only a column that has numbers, or intervals, among its categories takes any."""
    text = category_text(column.name, value)
    if text is None or isinstance(value, str):
        return text
    if bounds := bounds_in(text):
        if column.interval_categories:
            return column.interval_categories.get(bounds, text)
    elif column.number_categories:
        return as_plain_text(text) if column.number_categories == [NUMBERS_AS_TEXT] else text
    raise mismatch(column.name, "string", value)


def read_value(column: Column, value: Any) -> float | int | str | None:
    if column.kind == "string":
        return as_text(column, value)
    return (as_number if column.kind == "numeric" else as_id)(column.name, value)
