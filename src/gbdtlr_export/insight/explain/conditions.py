"""Conditions on one column, and how they are written.

`exact()` is true of exactly the values that pass. `brief(value)` rounds bounds and cuts long sets
short, but never so that `value`, an encoded value that passes, would seem to fail.
"""

import re
from dataclasses import dataclass
from math import inf, isnan, nan, nextafter

import numpy as np

from gbdtlr_export.model import Column, Feature
from gbdtlr_export.model.arrays import Array

_BRIEF_DIGITS = 6
_BRIEF_MEMBERS = 6
_AS_GOOD_AS_ZERO = 1e-34  # LightGBM splits zero from its neighbours at 1e-35
_KEYWORDS = {"always", "and", "in", "is", "missing", "never", "not", "or", "unseen"}


@dataclass(frozen=True, eq=False)
class Ranges:
    """The numbers in some ascending closed `spans`, and NaN if `missing`."""

    column: Column
    position: int
    spans: list[tuple[float, float]]
    missing: bool

    @property
    def is_impossible(self) -> bool:
        return not self.spans and not self.missing

    @property
    def is_certain(self) -> bool:
        return self.spans == [(-inf, inf)] and self.missing

    def exact(self) -> str:
        return self._write([(_shortest(a, -inf), _shortest(b, inf)) for a, b in self.spans])

    def brief(self, value: float = nan) -> str:
        return self._write([_rounded(low, high, value) for low, high in self.spans])

    def _write(self, shown: list[tuple[float, float]]) -> str:
        name = written_name(self.column)
        parts = [
            _comparison(name, span, ends) for span, ends in zip(self.spans, shown, strict=True)
        ]
        parts += [f"{name} is missing"] * self.missing
        return parts[0] if len(parts) == 1 else f"({' or '.join(parts)})"


@dataclass(frozen=True, eq=False)
class Members:
    """The values whose slot of a categorical feature `passes`."""

    column: Column
    feature: Feature
    passes: Array

    @property
    def position(self) -> int:
        return self.feature.column

    @property
    def is_impossible(self) -> bool:
        return not self.passes.any()

    @property
    def is_certain(self) -> bool:
        return bool(self.passes.all())

    def exact(self) -> str:
        return self._write(None, nan)

    def brief(self, value: float = nan) -> str:
        return self._write(_BRIEF_MEMBERS, value)

    def _write(self, limit: int | None, value: float) -> str:
        # A number that the feature takes as missing is listed like a category.
        as_missing = Feature.of_intervals(self.position, self.feature.missing)
        values = np.union1d(self.feature.typical_values(), as_missing.typical_values())
        passing = self.passes[self.feature.slots(values)]
        markers = self.passes[-2:]
        # The shorter side is listed; <unseen> and <missing> are as long as two values.
        negated = 2 * (passing.sum() + 2 * markers.sum()) > len(values) + 4
        listed = values[passing != negated]
        special = [word for word, on in zip(_MARKERS, markers, strict=True) if on != negated]

        name = written_name(self.column)
        if len(listed) == 0 and len(special) == 1:
            return f"{name} is {'not ' * int(negated)}{special[0]}"
        if len(listed) == 1 and not special:
            return f"{name} {'!=' if negated else '='} {self._written(listed[0])}"
        items = [f"<{word}>" for word in special]
        if limit is not None and len(listed) > limit:
            items.append(f"... {len(listed) - limit // 2:,} more")
            listed = listed[np.argsort(listed != value, kind="stable")[: limit // 2]]
        items = [*map(self._written, listed.tolist()), *items]
        return f"{name} {'not in' if negated else 'in'} {{{', '.join(items)}}}"

    def _written(self, value: float) -> str:
        if self.column.kind == "numeric":
            return written_number(value)
        return _quoted(str(self.column.vocabulary[int(value)]), r"-?\w[\w.+/:@-]*")


Condition = Ranges | Members

_MARKERS = ("unseen", "missing")


def written_name(column: Column) -> str:
    return _quoted(column.name, r"[^\W\d][\w.-]*")


def written_number(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def _quoted(text: str, plain: str) -> str:
    """Text as it is, or as a Python literal if it could be taken for part of the condition."""
    return text if re.fullmatch(plain, text) and text not in _KEYWORDS else repr(text)


def _comparison(name: str, span: tuple[float, float], shown: tuple[float, float]) -> str:
    """A span, written with the `shown` ends: `<=` if an end lies in the span, and `<` if not."""
    (low, high), (start, stop) = span, shown
    if span == (-inf, inf):
        return f"{name} is not missing"
    if low == high or start == stop:
        return f"{name} = {written_number(low if low == high else start)}"
    upper = f"{name} {'<=' if stop <= high else '<'} {written_number(stop)}"
    if low == -inf:
        return upper
    if high == inf:
        return f"{name} {'>=' if start >= low else '>'} {written_number(start)}"
    return f"{written_number(start)} {'<=' if start >= low else '<'} {upper}"


def _shortest(end: float, outward: float) -> float:
    """A span's last number, or the first one beyond it if that is shorter to write."""
    return min(end, nextafter(end, outward), key=lambda value: len(written_number(value)))


def _rounded(low: float, high: float, value: float) -> tuple[float, float]:
    """A span's ends in the fewest digits that keep them apart, and keep `value` on its side."""
    for digits in range(_BRIEF_DIGITS, 17):
        start, stop = _round(low, digits), _round(high, digits)
        above = value >= start if start >= low else value > start
        below = value <= stop if stop <= high else value < stop
        keeps_value = isnan(value) or (above and below) == (low <= value <= high)
        if keeps_value and (start < stop or low <= start <= high):
            return start, stop
    return _shortest(low, -inf), _shortest(high, inf)


def _round(value: float, digits: int) -> float:
    if abs(value) < _AS_GOOD_AS_ZERO:
        return 0.0
    # Whole numbers keep all their digits, so that no count or id changes sides.
    return float(round(value, 0) if abs(value) >= 10**digits else f"{value:.{digits}g}")
