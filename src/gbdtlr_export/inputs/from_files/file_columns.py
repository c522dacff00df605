"""A column from a file, and how its text becomes numbers, ids or categories."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_export.errors import InputError, quoted
from gbdtlr_export.inputs.arrow import is_text, string_bytes
from gbdtlr_export.inputs.inference import NUMBER
from gbdtlr_export.inputs.values import mismatch, whole_floats_end
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Column
from gbdtlr_export.model.category_texts import bounds_in, number_category, number_in

# These can also be categories: Namibia, North America, no insurance.
AMBIGUOUS_NULLS = ("NA", "None", "none")
_NULLS = ("N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?", *AMBIGUOUS_NULLS)

NUMBER_OR_BOOLEAN = f"{NUMBER}|^(true|false)$"
_GROUPED_BY_POINTS = r"^\s*-?(\d{0,3}|[1-9]\d{0,2}(\.\d{3})+)\s*$"
_ARROW_TYPES = {"numeric": pa.float64(), "integer": pa.int64(), "string": pa.string()}


@dataclass(frozen=True)
class Notation:
    """How a file writes its values: --decimal and --null if given, and its separator."""

    decimal: str | None = None
    null: Sequence[str] | None = None
    sep: str | None = None

    @property
    def null_words(self) -> list[str]:
        """The spellings of a missing value."""
        return ["", *(_NULLS if self.null is None else self.null)]


@dataclass(frozen=True)
class FileColumn:
    """Some rows of one column.

    Attributes
    ----------
    untyped
        Whether the values are text because the file gives them no type, as in CSV.
    place
        Names the file and the row of a value, for an error.
    """

    name: str
    values: pa.Array
    untyped: bool
    notation: Notation
    place: Callable[[int], str]

    @property
    def is_all_null(self) -> bool:
        return bool(self.values.null_count == len(self.values))

    def refuse(self, index: int, problem: str) -> NoReturn:
        value = self.values[index]
        value = (value.cast(pa.string()) if pa.types.is_temporal(value.type) else value).as_py()
        cell = "the empty cell" if value is None else quoted(value)
        raise InputError(f"{self.place(index)}, column {quoted(self.name)}: {cell} {problem}")

    def refuse_any(self, faulty: pa.Array, problem: str) -> None:
        if faulty.true_count:
            self.refuse(pc.index(faulty, True).as_py(), problem)

    def refuse_times(self) -> None:
        """Raise the `Encoder`'s error early: without pandas, it could not read nanoseconds."""
        if pa.types.is_temporal(self.values.type):
            raise mismatch(self.name, "numeric", datetime.min)

    def text(self, literal: Collection[str] = ()) -> pa.Array:
        """The text, trimmed, and null where missing. A cell in `literal` is left alone."""
        values = self.values
        words = [word for word in self.notation.null_words if word not in literal or not word]
        # Most columns need neither step, which their bytes show in a fraction of the time.
        characters, offsets = string_bytes(values)
        if characters.min(initial=255) <= ord(" "):
            values = pc.ascii_trim_whitespace(values)
            if literal:
                values = pc.if_else(among(self.values, literal), self.values, values)
        elif len(characters) and np.count_nonzero(offsets[1:] == offsets[:-1]) == values.null_count:
            starts_a_word = np.zeros(256, bool)
            starts_a_word[[word.encode()[0] for word in words if word]] = True
            first_bytes = characters.take(offsets[:-1], mode="clip")
            suspects = np.flatnonzero(starts_a_word.take(first_bytes))
            if not among(values.take(suspects), words).true_count:
                return values
        return _null_where(among(values, words), values)

    def number_text(self) -> pa.Array:
        """The `text`, with the decimal point and the minus sign that Arrow can parse."""
        text = self._with_points(self.text())
        return pc.replace_substring(text, "\N{MINUS SIGN}", "-") if _has_unicode(text) else text

    def _with_points(self, text: pa.Array) -> pa.Array:
        if self.notation.decimal == ",":
            # Swapped, so that the point in "1.234" is refused instead of read as a fraction.
            return pc.replace_substring(pc.replace_substring(text, ".", ";"), ",", ".")
        # Where semicolons separate cells, "2.649" is as likely to be two thousand and more.
        is_unsure = self.notation.decimal is None and self.notation.sep == ";"
        if is_unsure and not pc.match_substring_regex(text, _GROUPED_BY_POINTS).false_count:
            self.refuse_any(
                pc.match_substring(text, "."),
                "may have a point between thousands. Remove it, or say it is not: --decimal .",
            )
        return text

    def numbers(self) -> pa.Array:
        """Text and decimals as float64. Other types are left for the `Encoder` to judge."""
        if pa.types.is_decimal(self.values.type):  # by way of text, which rounds correctly
            return self.values.cast(pa.string()).cast(pa.float64())
        if not is_text(self.values):
            return self.values
        if (plain := _cast(self._with_points(self.values), pa.float64())) is not None:
            return plain
        text = self.number_text()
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
        """Text and decimals as 64-bit integers. Other types are left for the `Encoder` to judge."""
        if pa.types.is_decimal(self.values.type):
            return replace(self, values=self.values.cast(pa.string()), notation=Notation()).ids()
        if not is_text(self.values):
            return self.values
        if (plain := _cast(self.values, pa.int64())) is not None:
            return plain
        text = self.number_text()
        if (plain := _cast(text, pa.int64())) is not None:
            return plain
        whole = pc.replace_substring_regex(text, r"^\+|\.0*$", "")
        problem = "is not a 64-bit integer id. Correct it, or name it with --null."
        is_negative = pc.starts_with(whole, "-")
        negative = self._cast_or_refuse(
            _null_where(pc.invert(is_negative), whole), pa.int64(), problem
        )
        others = self._cast_or_refuse(_null_where(is_negative, whole), pa.uint64(), problem)
        is_large = pc.greater_equal(pc.abs(whole.cast(pa.float64())), whole_floats_end(np.float64))
        self.refuse_any(
            pc.and_(is_large, pc.match_substring(text, ".")),
            "is an id that lost digits as a float. Export the column again as integers.",
        )
        # An id is known by its 64 bits, so negative and unsigned ones can share a column.
        signed = _cast(others, pa.int64())
        if signed is None:
            return pc.coalesce(negative.view(pa.uint64()), others)
        return pc.coalesce(negative, signed)

    def untyped_text(self) -> pa.Array:
        """Values of any type as text that reads back as the same values."""
        values = self.values
        if pa.types.is_floating(values.type):
            # pandas saves ids as floats where one is missing, and Arrow would spell them 1.2e+10.
            values = _null_where(pc.is_nan(values), values.cast(pa.float64()))
            largest = pc.max(pc.abs(values)).as_py() or 0
            if largest < whole_floats_end(np.float64) and (whole := _cast(values, pa.int64())):
                values = whole
        return self._cast_or_refuse(values, pa.large_string(), "is no text or number. Use --drop.")

    def _cast_or_refuse(self, text: pa.Array, target: pa.DataType, problem: str) -> pa.Array:
        if (values := _cast(text, target)) is not None:
            return values
        low, high = 0, len(text)  # Arrow does not say which cell failed, so bisect
        while high - low > 1:
            middle = (low + high) // 2
            good = _cast(text[low:middle], target) is not None
            low, high = (middle, high) if good else (low, middle)
        self.refuse(low, problem)


class ColumnReader:
    """Gives a file's values the type of one of a model's columns."""

    def __init__(self, column: Column, notation: Notation) -> None:
        self._column, self._kind = column, column.kind
        self._texts = column.vocabulary if column.kind == "string" else ()
        # A category is read as it was in training, even one like "NA" or " Male".
        nulls = set(notation.null_words)
        self._literal = [text for text in self._texts if text in nulls or text != text.strip()]

    def read(self, cells: FileColumn | None, rows: int) -> pa.Array:
        """`cells` is None for an optional column that the file lacks."""
        if cells is None or cells.is_all_null:
            return pa.nulls(rows, _ARROW_TYPES[self._kind])
        cells.refuse_times()
        if self._kind != "string":
            return cells.numbers() if self._kind == "numeric" else cells.ids()
        if not cells.untyped:
            return self._as_text(cells.values)
        if self._column.number_categories or self._column.interval_categories:
            return self._respelled(cells)
        return cells.text(self._literal)

    def _respelled(self, cells: FileColumn) -> pa.Array:
        """Text in which the model's numbers and intervals are spelled as in its vocabulary."""
        text = cells.text(self._literal).dictionary_encode()
        known, spelled = self._known, text.dictionary.to_pylist()
        for at, given in enumerate(spelled):
            number = number_in(given)
            if number is not None and number_category(number) in known:
                spelled[at] = number_category(number)
                if given in known:
                    cells.refuse_any(
                        pc.equal(text.indices, at),
                        "is both a number and a text among the model's categories. Write the "
                        f"number as {spelled[at]}, and use Parquet, where text has a type.",
                    )
            elif given not in known and (bounds := bounds_in(given)):
                spelled[at] = self._column.interval_categories.get(bounds, given)
        return pa.array(spelled, pa.string()).take(text.indices)

    @lazy
    def _known(self) -> set[str]:
        return set(self._texts)

    def _as_text(self, values: pa.Array) -> pa.Array:
        """Undo a writer's turning text into booleans or integers, where that lost nothing."""
        if pa.types.is_boolean(values.type):
            spellings = {text.lower(): text for text in self._texts}
            if spellings.keys() & {"true", "false"}:
                return pc.if_else(values, *(spellings.get(w, w) for w in ("true", "false")))
        elif pa.types.is_integer(values.type) and not self._column.number_categories:
            digits = [text for text in self._texts if text.isdecimal()]
            if digits and not any(text.startswith("0") and text != "0" for text in digits):
                return values.cast(pa.string())
        return values


def concatenated(parts: Sequence[FileColumn]) -> FileColumn:
    """One column from many batches. Where files disagree on its type, it becomes untyped text."""
    filled = [part for part in parts if not part.is_all_null] or parts[:1]
    common = filled[0].values.type
    untyped = any(part.untyped or part.values.type != common for part in filled)
    common = pa.large_string() if untyped or is_text(filled[0].values) else common

    def converted(part: FileColumn) -> pa.Array:
        if part.is_all_null:
            return pa.nulls(len(part.values), common)
        return part.values if part.values.type == common else part.untyped_text()

    arrays = list(map(converted, parts))
    starts, places = np.cumsum([0, *map(len, arrays)]), [part.place for part in parts]

    def place(index: int) -> str:
        part = np.searchsorted(starts, index, "right") - 1
        return places[part](index - starts[part])

    return replace(parts[0], values=pa.concat_arrays(arrays), untyped=untyped, place=place)


def among(text: pa.Array, words: Collection[str]) -> pa.Array:
    return pc.is_in(text, pa.array(list(words), text.type))


def _null_where(mask: pa.Array, values: pa.Array) -> pa.Array:
    # Given None in place of an array of nulls, PyArrow 18 corrupts a slice of text.
    return pc.if_else(mask, pa.nulls(len(values), values.type), values)


def _has_unicode(text: pa.Array) -> bool:
    return bool(string_bytes(text)[0].max(initial=0) > 127)


def _cast(text: pa.Array, target: pa.DataType) -> pa.Array | None:
    try:
        text[:64].cast(target)  # a failing cast is slow, so fail early
        return text.cast(target)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
