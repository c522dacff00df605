"""The columns that a model reads.

Whatever its container, input reaches a model as *encoded rows*: a float matrix with one column per
schema column. A numeric column holds its values. A string or integer column holds each value's
position in the vocabulary, or `UNSEEN`. Missing values are `MISSING` (NaN) in both.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import count
from typing import Any, Literal, get_args

from gbdtlr_export.lazy import lazy
from gbdtlr_export.model.category_texts import NUMBER_PREFIX, Bounds, bounds_in
from gbdtlr_export.model.checks import require, require_unicode, require_within_limit

Kind = Literal["numeric", "string", "integer"]

MISSING = float("nan")
UNSEEN = -1.0

SMALLEST_ID = -(2**63)
LARGEST_ID = 2**63 - 1


@dataclass(frozen=True)
class Column:
    """One input: a number, or a category given as a string or as a 64-bit integer id."""

    name: str
    kind: Kind = "numeric"
    vocabulary: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "vocabulary", known := tuple(self.vocabulary))
        if self.kind == "numeric" and not known and type(self.name) is str and self.name.isascii():
            return  # A hashed model has a million of these.
        require(type(self.name) is str, f"the column name {self.name!r} is not text")
        require(self.kind in get_args(Kind), f"column {self.name!r} is of no known kind")
        require_within_limit("categories in one column", len(known))
        types: dict[Kind, set[type]] = {"numeric": set(), "string": {str}, "integer": {int}}
        require(
            set(map(type, known)) <= types[self.kind],
            f"column {self.name!r} has mistyped categories",
        )
        require(len(set(known)) == len(known), f"column {self.name!r} lists a category twice")
        require_unicode(
            (self.name, *known) if self.kind == "string" else self.name, ascii(self.name)
        )
        if self.kind == "integer" and known:
            fits = min(known) >= SMALLEST_ID and max(known) <= LARGEST_ID
            require(fits, f"column {self.name!r} has an id beyond 64 bits")

    @lazy
    def stand_in(self) -> str | int:
        """The value that means "missing" where there is no null, as in an ONNX tensor.

        It is the first of "", "?", "??" and so on, or the smallest int64, that is not a category.
        """
        known = set(self.vocabulary)
        if self.kind == "integer":
            return next(value for value in count(SMALLEST_ID) if value not in known)
        return next(value for length in count() if (value := "?" * length) not in known)

    @lazy
    def number_categories(self) -> list[str]:
        """In a string column, the categories that stand for numbers."""
        return [text for text in self.vocabulary if text.startswith(NUMBER_PREFIX)]

    @lazy
    def interval_categories(self) -> dict[Bounds, str]:
        """In a string column, the categories that spell intervals."""
        bracketed = (text for text in self.vocabulary if text.startswith(("(", "[")))
        return {bounds: text for text in bracketed if (bounds := bounds_in(text))}


@dataclass(frozen=True)
class Schema:
    """The columns, in the order that arrays must have.

    Attributes
    ----------
    named
        False if the model was trained without column names, and the names here are made up.
    absent_is_missing
        Whether an entry left out of a sparse matrix is missing; otherwise it is 0.
    """

    columns: tuple[Column, ...]
    named: bool = True
    absent_is_missing: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", tuple(self.columns))
        require(self.columns, "it has no columns")
        require_within_limit("columns", len(self.columns))
        if len(set(self.names)) < len(self.names):
            name, uses = Counter(self.names).most_common(1)[0]
            require(False, f"{uses} columns are named {name!r}")

    @lazy
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @lazy
    def is_numeric(self) -> bool:
        """Whether a float array is already its own encoding."""
        return all(column.kind == "numeric" for column in self.columns)

    def positions(self, kind: Kind) -> list[int]:
        """Where the columns of this kind are."""
        return [at for at, column in enumerate(self.columns) if column.kind == kind]


def made_up_names(width: int) -> list[str]:
    """Names for columns that came without any."""
    return [f"x{position}" for position in range(width)]
