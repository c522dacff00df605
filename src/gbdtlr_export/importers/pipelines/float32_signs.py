"""Signs that a `StandardScaler`, which does not record its input's type, was given float32.

They only ever lead to a request for an example. No score rests on them.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdtlr_export.importers.pipelines.cells import cells_of, intervals_of
from gbdtlr_export.importers.pipelines.traces import Operation, Standardizing, Trace, applied
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Forest, float32
from gbdtlr_export.model.arrays import Array, grouped

# Chance all but never gives float64 columns this much evidence. With XGBoost's rows right on
# its cuts, less must do.
_STRONG_EVIDENCE, _WEAK_EVIDENCE = 16, 4
_BITS_BY_CHANCE = 3
_ROUNDING = 1e-12
_BLUR, _WIDE_BLUR = 2.0**-22, 2.0**-11
# A number is round if its last digit is worth many times the blur, so that chance seldom hits one.
_ROUND_MARGIN, _UNITS = 16, 10**8
# A midpoint of two float32s has more bits than a round number, and fewer than a float64.
_ROUND_BITS, _MIDPOINT_BITS = 14, 32


def are_means_of_float32(scaler: Any) -> bool:
    return _spare_bits(scaler) >= _STRONG_EVIDENCE


def _spare_bits(scaler: Any) -> int:
    """A sum of float32 values leaves a float64's last bits unused. So do those of round numbers."""
    means, counts, scales = scaler.mean_, scaler.n_samples_seen_, scaler.scale_
    if means is None:
        return 0
    fractions, exponents = np.frexp(means * counts)
    kept = np.arange(53, 0, -1)[:, None]
    sums = np.ldexp(np.round(np.ldexp(fractions, kept)), exponents - kept)
    spare = (sums / counts == means).sum(axis=0) - 1
    is_round = exponents - 53 + spare >= -8
    # The mean of a column that is already centered is only rounding, which has few bits too.
    is_centered = np.abs(means) <= _ROUNDING * (1 if scales is None else scales)
    telling = np.isfinite(means) & ~is_centered & ~is_round
    return int((spare - _BITS_BY_CHANCE)[telling].sum())


def are_thresholds_of_float32(
    forest: Forest, in_float64: Sequence[Trace], in_float32: Sequence[Trace], cuts_at_values: bool
) -> bool:
    """XGBoost `cuts_at_values` of the training rows, and the other libraries between two."""
    by_scaler = defaultdict(list)
    by_feature = grouped(forest.feature, len(forest.features))
    for feature, splits in zip(forest.features, by_feature, strict=True):
        thresholds = np.unique(forest.threshold[splits])
        # Those at the ends of the range only set missing values apart.
        thresholds = thresholds[np.abs(thresholds) < float32.LARGEST / 2]
        if feature.column < len(in_float64) and len(thresholds):
            long, short = (t[feature.column].stored_in_full() for t in (in_float64, in_float32))
            if long.operations and isinstance(first := long.operations[0], Standardizing):
                column = _ScaledColumn(thresholds, long.operations, short.operations)
                by_scaler[first.scaler].append(column)
    judge = _are_cuts_of_float32 if cuts_at_values else _are_midpoints_of_float32
    return any(judge(scaler, columns) for scaler, columns in by_scaler.items())


@dataclass(frozen=True)
class _ScaledColumn:
    """The thresholds on a column, and its scaling in float64 (`long`) and in float32 (`short`)."""

    thresholds: Array
    long: Sequence[Operation]
    short: Sequence[Operation]

    @lazy
    def cuts(self) -> Array:
        """The first float32 above each threshold, to a library that rounds its input."""
        return float32.rounded(np.nextafter(self.thresholds, np.inf))

    @lazy
    def raw_thresholds(self) -> tuple[Array, Array]:
        """The thresholds on the raw column, and how far float32's rounding may move each."""
        raw = cells_of(self.long, self.thresholds)[:-1]
        centers = [cells_of(self.long[: at + 1], [0.0])[:-1] for at in range(len(self.long))]
        return raw, _BLUR * (np.abs(raw) + np.abs(np.concatenate(centers)).max(initial=0))

    @lazy
    def round_numbers(self) -> Array:
        """The raw numbers of few digits on which the thresholds lie, if most of them do."""
        raw, blur = self.raw_thresholds
        finest = np.maximum(_ROUND_MARGIN * blur, 1 / _UNITS)
        decimals = -np.ceil(np.log10(finest)).astype(int)
        nearest = np.array(list(map(round, raw.tolist(), decimals.tolist())))
        found = np.unique(nearest[np.abs(nearest - raw) <= blur])
        return found if 2 * len(found) > len(self.thresholds) else found[:0]

    @property
    def is_blurred(self) -> bool:
        """Whether ordinary rows fall in the rounding, as small values do under a huge mean."""
        raw, blur = self.raw_thresholds
        return not len(self.round_numbers) and bool((blur > _WIDE_BLUR * np.abs(raw)).any())

    @lazy
    def gaps(self) -> tuple[Array, Array]:
        """How far each round number's neighbours are, if a threshold lies between the nearest two.

        And whether rows can hold the number itself: among integers, 2 but not 2.5.
        """
        units = np.round(self.round_numbers.clip(-1e9, 1e9) * _UNITS).astype(np.int64)
        half_step = np.gcd.reduce(units, initial=_UNITS // 2)
        is_value = units // half_step % 2 == 0
        return half_step * (1 + is_value) / _UNITS, is_value

    def count_unreachable_in_float32(self, wanted: Array) -> int:
        ends = cells_of(self.short, float32.below(wanted))
        possible = applied(self.short, intervals_of(ends).ravel())
        return int((~np.isin(wanted, float32.rounded(possible))).sum())

    def count_round_cuts(self, scaling: Sequence[Operation]) -> int:
        return int(np.isin(self.cuts, float32.rounded(applied(scaling, self.round_numbers))).sum())

    def count_round_midpoints(self, scaling: Sequence[Operation]) -> int:
        """The thresholds that this scaling puts halfway between neighbours, such as 2 and 3."""
        neighbours = self.round_numbers + np.array([[-1], [1]]) * self.gaps[0]
        scaled = float32.rounded(applied(scaling, (np.round(neighbours * _UNITS) / _UNITS).ravel()))
        middles = scaled.reshape(2, -1).mean(axis=0, dtype=np.float64)
        # scikit-learn keeps the midpoint, and CatBoost rounds it.
        expected = np.append(float32.floor(middles), float32.rounded(middles))
        return int(np.isin(float32.below(self.cuts), expected).sum())

    def has_disputed_values(self) -> bool:
        """Whether the scalings part over a number such as 2, on a threshold between 1 and 3."""
        values = self.round_numbers[self.gaps[1]]
        long, short = (applied(scaling, values) for scaling in (self.long, self.short))
        return not np.array_equal(*self.thresholds.searchsorted([long, short]))


def _are_cuts_of_float32(scaler: Any, columns: Sequence[_ScaledColumn]) -> bool:
    """Float32 scaling can give every cut, and either gives the round ones or misses neighbours."""
    # XGBoost's outermost cuts need not be training values.
    if any(column.count_unreachable_in_float32(column.cuts[1:-1]) for column in columns):
        return False
    if any(column.is_blurred for column in columns):
        return True
    lead = sum(c.count_round_cuts(c.short) - c.count_round_cuts(c.long) for c in columns)
    missed = sum(c.count_unreachable_in_float32(float32.below(c.cuts[1:-1])) for c in columns)
    return lead > 0 or (lead == 0 and missed + max(_spare_bits(scaler), 0) >= _WEAK_EVIDENCE)


def _are_midpoints_of_float32(scaler: Any, columns: Sequence[_ScaledColumn]) -> bool:
    """Midpoints of float32s are short, but a library that rounds its input always has those."""
    thresholds = np.concatenate([column.thresholds for column in columns])
    if (float32.last_rounding_to(thresholds) != thresholds).any():
        # LightGBM takes the float64 above a midpoint, and has a float32 of its own for zero.
        thresholds = thresholds[np.abs(thresholds) > _ROUNDING]
        fractions = np.frexp([thresholds, np.nextafter(thresholds, -np.inf)])[0]
        is_round, is_short = (
            (np.ldexp(fractions, bits) % 1 == 0).any(axis=0)
            for bits in (_ROUND_BITS, _MIDPOINT_BITS)
        )
        return bool((is_short & ~is_round).sum() > (~is_short).sum())
    if any(column.is_blurred for column in columns):
        return True
    lead = sum(c.count_round_midpoints(c.short) - c.count_round_midpoints(c.long) for c in columns)
    return lead + _spare_bits(scaler) >= 0 and any(c.has_disputed_values() for c in columns)
