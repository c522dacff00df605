"""How far counted rows are from a profile's shares, and whether chance could explain that."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from gbdtlr_export.model.arrays import Array
from gbdtlr_export.profiles.profile import Spread

_LEAST_SHARE = 1e-4


@dataclass(frozen=True, eq=False)
class Distance:
    """Observed shares against the nearest ones that the profile allows.

    Attributes
    ----------
    parts
        Each bin's part of the population stability index.
    is_clear
        Whether the difference is too large to be chance.
    least_clear
        About the smallest index that would be clear, on so many rows.
    """

    expected: Array
    observed: Array
    parts: Array
    is_clear: bool
    least_clear: float

    @classmethod
    def of(cls, spread: Spread, counts: Array, false_alarm_rate: float) -> "Distance":
        # New rows are taken to come in groups as the profile's did.
        rows, profiled = (max(n / spread.design_effect, 1) for n in (counts.sum(), spread.rows))
        # An empty bin is taken to hold half a row, or its logarithm would be infinite.
        observed, floor = counts / counts.sum(), max(0.5 / min(rows, profiled), _LEAST_SHARE)
        expected = _nearest(observed + _LEAST_SHARE / rows, *spread.shares)
        parts = (observed - expected) * np.log((observed + floor) / (expected + floor))
        # The two-sample G-test, since the profile is of a sample too.
        pooled = (rows * observed + profiled * expected) / (rows + profiled)
        g = 2 * (rows * _divergence(observed, pooled) + profiled * _divergence(expected, pooled))
        critical = _chi_squared(max(int(np.count_nonzero(pooled)) - 1, 1), false_alarm_rate)
        return cls(expected, observed, parts, g > critical, critical * (1 / rows + 1 / profiled))


def _nearest(shares: Array, low: Array, high: Array) -> Array:
    """The distribution within the bounds that makes these positive shares likeliest.

    It is the shares scaled and clipped. Their sum is piecewise linear in the scale.
    """
    scales = np.sort(np.concatenate((low / shares, high / shares)))
    sums = np.clip(np.outer(scales, shares), low, high).sum(axis=1)
    return np.asarray(np.clip(np.interp(1, sums, scales) * shares, low, high))


def _divergence(shares: Array, others: Array) -> float:
    filled = shares > 0
    return float(shares[filled] @ np.log(shares[filled] / others[filled]))


def _chi_squared(freedom: int, tail: float) -> float:
    """The value that is passed with this chance, by Wilson and Hilferty's approximation."""
    variance = 2 / (9 * freedom)
    return float(freedom * (1 - variance - NormalDist().inv_cdf(tail) * variance**0.5) ** 3)
