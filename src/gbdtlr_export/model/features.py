"""Features: a column, and the rule by which splits and weights read it."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, cast, get_args

import numpy as np

from gbdtlr_export.lazy import lazy
from gbdtlr_export.model.arrays import Array, freeze
from gbdtlr_export.model.checks import require, require_within_limit
from gbdtlr_export.model.codes import FLOAT32_CODES, Rounding, code_intervals
from gbdtlr_export.model.schema import Schema

Rule = Literal["number", "vocabulary", "intervals"]


class CodeSlots(NamedTuple):
    """A direct look-up: `slots[code]` for the whole numbers from 0 up.

    If `is_complete`, every value from `len(slots)` up is unseen. Otherwise those need a search.
    """

    slots: Array
    is_complete: bool


def _no_intervals() -> Array:
    return np.empty((0, 2))


@dataclass(frozen=True, eq=False)
class Feature:
    """One way to read a column. Make one with `number`, `of_vocabulary` or `of_intervals`.

    A categorical feature gives each value a *slot*: 0 to `size - 1` for its categories, `size` for
    an unseen value and `size + 1` for a missing one.

    Attributes
    ----------
    rule
        "number" compares a numeric column with thresholds. "vocabulary" takes the categories of a
        string or integer column. "intervals" treats a numeric column as categorical: each category
        is a range of values. LightGBM's code 3 is [3, 4), since it truncates, and a category that
        must match exactly is a single point.
    intervals : (size, 2)
        Each category's lowest and highest value, ascending and disjoint.
    missing : (any, 2)
        Closed intervals whose values count as missing, as NaN always does.
    """

    column: int
    rule: Rule
    size: int = 0
    intervals: Array = field(default_factory=_no_intervals)
    missing: Array = field(default_factory=_no_intervals)

    def __post_init__(self) -> None:
        require(self.rule in get_args(Rule), f"{self.rule!r} is not a feature's rule")
        require_within_limit("categories in one column", self.size)
        for name in ("intervals", "missing"):
            freeze(self, name, np.float64)
            spans = getattr(self, name)
            require(spans.ndim == 2 and spans.shape[1] == 2, "an interval does not have two ends")
            if len(spans):
                low, high = spans.T
                ordered = (low <= high).all() and (low[1:] > high[:-1]).all()
                require(ordered, "a feature's intervals are not ascending and disjoint")
        require_within_limit("missing intervals in one feature", len(self.missing))
        expected = self.size if self.rule == "intervals" else 0
        require(len(self.intervals) == expected, "a feature does not have an interval per category")
        require(self.is_categorical or self.size == 0, "a number has categories")

    @classmethod
    def number(cls, column: int, missing: Any = ()) -> "Feature":
        return cls(column, "number", missing=np.reshape(missing, (-1, 2)))

    @classmethod
    def of_vocabulary(cls, column: int, size: int) -> "Feature":
        return cls(column, "vocabulary", size)

    @classmethod
    def of_intervals(cls, column: int, intervals: Any, missing: Any = ()) -> "Feature":
        spans = np.reshape(intervals, (-1, 2))
        return cls(column, "intervals", len(spans), spans, np.reshape(missing, (-1, 2)))

    @property
    def is_categorical(self) -> bool:
        return self.rule != "number"

    @lazy
    def are_ranges(self) -> bool:
        """Whether the intervals cover every number, and so are ranges of an amount and not ids."""
        low, high = self.intervals.T
        with np.errstate(over="ignore"):
            starts = np.append(-np.inf, np.nextafter(high[:-1], np.inf))
        return bool(len(low) and high[-1] == np.inf and (low == starts).all())

    @property
    def reading(self) -> tuple[Any, ...]:
        """Equal for features that read a column in the same way."""
        return self.column, self.rule, self.intervals.tobytes(), self.missing.tobytes()

    def is_missing(self, values: Array) -> Array:
        """Which of a column's encoded float64 values this feature takes as missing."""
        missing: Array = np.isnan(values)
        for low, high in self.missing:
            missing |= (values >= low) & (values <= high)
        return missing

    def slots(self, values: Array) -> Array:
        """The slot of each of a column's encoded float64 values."""
        if self.rule == "vocabulary":
            found = np.where(values >= 0, values, self.size).astype(np.int64)
        else:
            found = np.searchsorted(self.intervals[:, 1], values)
            lows = np.append(self.intervals[:, 0], np.nan)
            found = np.where(values >= lows[found], found, self.size)
        return np.where(self.is_missing(values), self.size + 1, found)

    def code_slots(self, highest_code: int) -> CodeSlots:
        """The slots of the codes that this feature knows, up to `highest_code` at most."""
        highest: float = self.size - 1
        if self.rule != "vocabulary":
            highest = max(self.intervals.max(initial=0), self.missing.max(initial=0))
        count = int(min(highest, highest_code)) + 1
        return CodeSlots(self.slots(np.arange(count, dtype=np.float64)), bool(count > highest))

    @lazy
    def rounding(self) -> Rounding | None:
        """The library rounding of which these are the intervals, or None.

        With one, a back end can round a value and index `code_slots`, with no search.
        """
        if self.rule != "intervals" or not self.size or len(self.missing):
            return None
        codes = np.floor(self.typical_values()).clip(0, FLOAT32_CODES - 1)
        for rounding in get_args(Rounding):
            if np.array_equal(self.intervals, code_intervals(codes, rounding)):
                return cast(Rounding, rounding)
        return None

    def typical_values(self) -> Array:
        """An encoded value for each category: its interval's first whole number, or its low end."""
        if self.rule == "vocabulary":
            return np.arange(self.size, dtype=np.float64)
        low, high = self.intervals.T
        whole: Array = np.ceil(low) + 0.0
        return np.where(whole <= high, whole, low)

    def check_against(self, schema: Schema) -> None:
        require(
            0 <= self.column < len(schema.columns), "a feature reads a column that is not there"
        )
        column = schema.columns[self.column]
        if self.rule == "vocabulary":
            fits = column.kind != "numeric" and self.size == len(column.vocabulary)
            fits = fits and len(self.missing) == 0
        else:
            fits = column.kind == "numeric"
        require(fits, f"a feature's rule does not suit column {column.name!r}")
