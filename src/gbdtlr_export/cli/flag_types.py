"""Parsers for the values of flags."""

import csv
import io
import re
import sys
from argparse import ArgumentTypeError
from collections.abc import Callable


def names(text: str) -> list[str]:
    """A line of CSV, so that a name with a comma can be quoted."""
    rows = csv.reader(io.StringIO(text), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def words(text: str) -> list[str]:
    for word in names(text):
        if re.fullmatch(r"[-+]?[\d.]*\d", word):
            raise ArgumentTypeError(f"{word} is a number, and the model will be sent it as one")
    return names(text)


def whole(low: int, high: int = sys.maxsize) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            limits = f"{low} or more" if high == sys.maxsize else f"from {low} to {high}"
            raise ArgumentTypeError(f"{text!r} is not a whole number, {limits}")
        return int(text)

    return parse


def tag(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ArgumentTypeError(f"{text!r} is not of the form KEY=VALUE")
    return key, value


def signs(text: str) -> list[tuple[str, int]]:
    """Columns with their directions, as in "price=-1,bid=+1"."""
    found = [re.fullmatch(r"(.+?)\s*=\s*([-+]?1)", part) for part in names(text)]
    if not (found and all(found)):
        raise ArgumentTypeError(f"{text!r} is not of the form COL=+1 or COL=-1")
    return [(match[1], int(match[2])) for match in found if match]


def separator(text: str) -> str:
    text = {"tab": "\t", "space": " "}.get(text, text.replace("\\t", "\t"))
    if not text or set(text) & set('"\r\n'):
        raise ArgumentTypeError(f"{text!r} is empty, or holds a quote or a line break")
    return text


def encoding(text: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), text)
    except LookupError:
        raise ArgumentTypeError(f"{text!r} is not an encoding, such as cp1252 or gbk") from None
    return text


def row_ranges(text: str) -> list[range]:
    """Row numbers from 1, as in "1,5-8"."""
    if text == "all":
        return [range(1, sys.maxsize)]
    ranges = []
    for part in text.split(","):
        first, _, last = part.strip().partition("-")
        start = whole(1)(first)
        ranges.append(range(start, whole(start)(last or first) + 1))
    return ranges
