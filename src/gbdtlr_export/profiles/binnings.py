"""A profile's few bins for one column or one output.

A binning is saved as its *marks*, and its last bin is always that of missing values.
"""

from dataclasses import dataclass
from typing import Any, Self
from zlib import crc32

import numpy as np

from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Feature, Model
from gbdtlr_export.model.arrays import Array

_RANGES = 10
_MOST_COMMON, _POOLS = 16, 8
# A category that is chosen for its count is over-counted, and the rarer the more so.
_LEAST_COMMON_SHARE, _FEWEST_COMMON_ROWS = 0.01, 20
_FLOAT32_SLACK = 1e-6


@dataclass(frozen=True, eq=False)
class Ranges:
    """Ranges of numbers, between the `marks`. The outer two lie beyond every value profiled."""

    marks: Array

    @classmethod
    def of(cls, values: Array, weights: Array) -> Self:
        is_finite = np.isfinite(values)
        distinct, which = np.unique(values[is_finite], return_inverse=True)
        if not len(distinct):
            return cls(np.empty(0))
        totals = np.bincount(which, weights[is_finite])
        # A common value gets a bin to itself, and leaves the others to the rest of the column.
        share = totals.sum() / _RANGES
        is_common, totals = totals >= share, np.minimum(totals, share)
        tenths = (_RANGES * (np.cumsum(totals) - totals / 2) / totals.sum()).astype(int)
        is_cut = (np.diff(tenths) > 0) | is_common[:-1] | is_common[1:]
        # Marks lie between values, so that rounding to float32 moves none to another bin.
        with np.errstate(over="ignore"):
            halves, ends = np.diff(distinct / 2), distinct[[0, -1]]
            slack = np.maximum(halves[[0, -1]] if len(halves) else 0, _FLOAT32_SLACK * abs(ends))
            low, high = ends + np.maximum(slack, np.finfo(np.float32).tiny) * [-1, 1]
        return cls(np.concatenate(([low], (distinct[:-1] + halves)[is_cut], [high])))

    @property
    def size(self) -> int:
        return len(self.marks) + 2

    def bins(self, values: Array) -> Array:
        return np.where(np.isnan(values), self.size - 1, self.marks.searchsorted(values))

    def name(self, at: int) -> str:
        if at == self.size - 1:
            return "missing"
        if not len(self.marks):
            return "any number"
        digits = next(d for d in range(3, 18) if d == 17 or _are_distinct(self.marks, d))
        marks = [f"{float(f'{mark:.{digits}g}'):.15g}" for mark in self.marks]
        if at in (0, len(marks)):
            return f"above {marks[-1]}" if at else f"below {marks[0]}"
        return f"{marks[at - 1]} to {marks[at]}"


@dataclass(frozen=True, eq=False)
class Categories:
    """Each common category, a few pools of the rarer ones, and then the unseen values.

    The `marks` are the common ones' checksums. Unlike positions, those outlast a `refit`.
    """

    feature: Feature
    values: Any
    marks: Array

    @classmethod
    def of(cls, model: Model, feature: Feature, values: Array, weights: Array) -> Self:
        slots, size = feature.slots(values), feature.size
        totals, rows = (np.bincount(slots, each, size)[:size] for each in (weights, None))
        is_common = (totals >= _LEAST_COMMON_SHARE * weights.sum()) & (rows >= _FEWEST_COMMON_ROWS)
        order = np.argsort(-totals, kind="stable")
        common = order[is_common[order] | (size <= _POOLS)][:_MOST_COMMON]
        known = category_values(model, feature)
        return cls(feature, known, np.unique(_checksums([known[at] for at in common])))

    @property
    def size(self) -> int:
        return len(self.marks) + _POOLS + 2

    def bins(self, values: Array) -> Array:
        return np.asarray(self._of_slots[self.feature.slots(values)])

    def name(self, at: int) -> str:
        if at >= self.size - 2:
            return "missing" if at == self.size - 1 else "unseen"
        members = np.flatnonzero(self._of_slots == at)
        return str(self.values[members[0]]) if len(members) == 1 else "some rarer values"

    @lazy
    def _of_slots(self) -> Array:
        sums = _checksums(self.values)
        pools = len(self.marks) + sums % _POOLS
        bins = np.where(np.isin(sums, self.marks), self.marks.searchsorted(sums), pools)
        return np.append(bins, [self.size - 2, self.size - 1]).astype(np.intp)


Binning = Ranges | Categories


def fullest_features(model: Model) -> dict[int, Feature]:
    """For each column that holds categories, a feature that knows as many of them as any."""
    columns, forest = model.schema.columns, model.forest
    numbers = {term.column for term in model.regression.numeric_terms}
    split = [forest.features[at] for at in np.unique(forest.feature)]
    numbers |= {feature.column for feature in split if not feature.is_categorical}
    coded = sorted(model.features, key=lambda f: f.size)
    numbers |= {feature.column for feature in coded if feature.are_ranges}
    found = {f.column: f for f in coded if f.rule == "intervals" and f.column not in numbers}
    for at, column in enumerate(columns):
        if column.kind != "numeric":
            found[at] = Feature.of_vocabulary(at, len(column.vocabulary))
    return found


def category_values(model: Model, feature: Feature) -> Any:
    if feature.rule == "vocabulary":
        return model.schema.columns[feature.column].vocabulary
    return [int(value) if value.is_integer() else value for value in feature.typical_values()]


def _checksums(values: Any) -> Array:
    return np.array([crc32(str(value).encode()) for value in values], np.float64)


def _are_distinct(marks: Array, digits: int) -> bool:
    return len({f"{mark:.{digits}g}" for mark in marks}) == len(marks)
