"""A column's cells, and their conversion to the numbers, ids or text that a model reads."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_export.cli.tables.options import ReadOptions
from gbdtlr_export.errors import InputError, quoted
from gbdtlr_export.inputs.arrow import string_bytes

# These can also be categories: Namibia, North America, no insurance.
AMBIGUOUS_NULLS = ("NA", "None", "none")
_NULLS = ("N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?", *AMBIGUOUS_NULLS)

_LARGEST_EXACT_FLOAT = 2**53
_GROUPED_BY_POINTS = r"^\s*-?(\d{0,3}|[1-9]\d{0,2}(\.\d{3})+)\s*$"


def null_words(options: ReadOptions) -> list[str]:
    """The spellings of a missing value."""
    return ["", *(_NULLS if options.null is None else options.null)]


@dataclass(frozen=True)
class Cells:
    """Some rows of one column.

    Attributes
    ----------
    untyped
        Whether these are text that the file gave no type, as in CSV.
    locate
        Says which row of which file a cell is in.
    """

    name: str
    values: pa.Array
    untyped: bool
    options: ReadOptions
    locate: Callable[[int], str]

    @property
    def is_text(self) -> bool:
        return self.values.type in (pa.string(), pa.large_string())

    def refuse(self, index: int, problem: str) -> NoReturn:
        value = self.values[index].as_py()
        cell = "the empty cell" if value is None else quoted(value)
        raise InputError(f"{self.locate(index)}, column {quoted(self.name)}: {cell} {problem}")

    def refuse_any(self, faulty: pa.Array, problem: str) -> None:
        if (first := pc.index(faulty, True).as_py()) >= 0:
            self.refuse(first, problem)

    def text(self, literal: Collection[str] = ()) -> pa.Array:
        """The text, trimmed and with missing values null, but for cells that are `literal`."""
        values = self.values
        words = [word for word in null_words(self.options) if word not in literal or not word]
        # Most columns need neither step, which their bytes show in a fraction of the time.
        characters, offsets = string_bytes(values)
        if characters.min(initial=255) <= ord(" "):
            values = pc.ascii_trim_whitespace(values)
            if literal:
                values = pc.if_else(among(self.values, literal), self.values, values)
        elif len(characters) and np.count_nonzero(offsets[1:] == offsets[:-1]) == values.null_count:
            starts_a_word = np.zeros(256, bool)
            starts_a_word[[word.encode()[0] for word in words if word]] = True
            suspects = np.flatnonzero(
                starts_a_word.take(characters.take(offsets[:-1], mode="clip"))
            )
            if not (len(suspects) and among(values.take(suspects), words).true_count):
                return values
        return pc.if_else(among(values, words), None, values)

    def with_points(self, text: pa.Array) -> pa.Array:
        """Numbers written with --decimal, rewritten with a point."""
        if self.options.decimal is None and self.options.sep == ";":
            self._refuse_grouped_digits(text)
        if self.options.decimal != ",":
            return text
        # Swapped, so that the point in "1.234" is refused instead of read as a fraction.
        return pc.replace_substring(pc.replace_substring(text, ".", ";"), ",", ".")

    def numbers(self) -> pa.Array:
        if pa.types.is_decimal(self.values.type):  # by way of text, which rounds correctly
            return self.values.cast(pa.string()).cast(pa.float64())
        if not self.is_text:
            return self.values
        if (plain := _cast(self.with_points(self.values), pa.float64())) is not None:
            return plain
        text = self.with_points(self.text())
        if (plain := _cast(text, pa.float64())) is not None:
            return plain
        for word, number in (("true", "1"), ("false", "0")):
            text = pc.if_else(pc.equal(pc.ascii_lower(text), word), number, text)
        return self._cast_or_refuse(
            text,
            pa.float64(),
            "is not a number. Correct it, or say what it means with --null or --decimal.",
        )

    def ids(self) -> pa.Array:
        if pa.types.is_decimal(self.values.type):
            return replace(self, values=self.values.cast(pa.string())).ids()
        if not self.is_text:
            return self.values
        if (plain := _cast(self.values, pa.int64())) is not None:
            return plain
        text = self.with_points(self.text())
        for target in (pa.int64(), pa.uint64()):
            if (plain := _cast(text, target)) is not None:
                return plain
        whole = pc.replace_substring_regex(text, r"\.0*$", "")
        ids = self._cast_or_refuse(
            whole, pa.int64(), "is not a 64-bit integer id. Correct it, or name it with --null."
        )
        large = pc.greater_equal(pc.abs(ids.cast(pa.float64(), safe=False)), _LARGEST_EXACT_FLOAT)
        self.refuse_any(
            pc.and_(large, pc.not_equal(whole, text)),
            "is an id that lost digits as a float. Export the column again as integers.",
        )
        return ids

    def _refuse_grouped_digits(self, text: pa.Array) -> None:
        """Where semicolons separate cells, "2.649" is as likely to be two thousand and more."""
        if not pc.match_substring_regex(text, _GROUPED_BY_POINTS).false_count:
            self.refuse_any(
                pc.match_substring(text, "."),
                "may have a point between thousands. Remove it, or say it is not: --decimal .",
            )

    def _cast_or_refuse(self, text: pa.Array, target: pa.DataType, problem: str) -> pa.Array:
        if (values := _cast(text, target)) is not None:
            return values
        low, high = 0, len(text)  # Arrow does not say which cell failed, so bisect
        while high - low > 1:
            middle = (low + high) // 2
            good = _cast(text[low:middle], target) is not None
            low, high = (middle, high) if good else (low, middle)
        self.refuse(low, problem)


def among(text: pa.Array, words: Collection[str]) -> pa.Array:
    return pc.is_in(text, pa.array(list(words), text.type))


def _cast(text: pa.Array, target: pa.DataType) -> pa.Array | None:
    try:
        text[:64].cast(target)  # a failing cast is slow, so fail early
        return text.cast(target)
    except pa.ArrowInvalid:
        return None
