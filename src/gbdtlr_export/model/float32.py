"""Exact float64 forms of the tests that a library makes after rounding its input to float32."""

from typing import Any

import numpy as np

from gbdtlr_export.model.arrays import Array

LARGEST = float(np.finfo(np.float32).max)


def rounded(values: Any) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float64).astype(np.float32)


def below(values: Any) -> Array:
    """The float32 just below each one."""
    with np.errstate(over="ignore"):
        return np.asarray(np.nextafter(rounded(values), np.float32(-np.inf)))


def floor(values: Array) -> Array:
    """The largest float32 that is not above each value."""
    nearest = rounded(values)
    return np.where(nearest > values, below(nearest), nearest)


def last_rounding_to(values: Any) -> Array:
    """The largest float64 that rounds to each float32."""
    values = rounded(values)
    # Rounding treats infinity as the next power of two.
    ends = np.clip(np.array([values, -below(-values)], np.float64), -(2.0**128), 2.0**128)
    middle = ends.mean(axis=0)
    last = np.where(rounded(middle) == values, middle, np.nextafter(middle, -np.inf))
    return np.where(values == np.inf, np.inf, last)


def first_rounding_to(values: Any) -> Array:
    """The smallest float64 that rounds to each float32."""
    return -last_rounding_to(-rounded(values))


def threshold(at_most: Array) -> Array:
    """The `t` for which `x <= t` means `float32(x) <= at_most`.

    Values beyond float32's range, which the libraries refuse, count as its ends.
    """
    return np.where(at_most >= LARGEST, np.inf, last_rounding_to(at_most))


def intervals(low: Any, high: Any) -> Array:
    """(any, 2): the ranges of the float64 values that round to somewhere from `low` to `high`."""
    first, last = -floor(-np.asarray(low, np.float64)), floor(np.asarray(high, np.float64))
    return np.column_stack((first_rounding_to(first), last_rounding_to(last)))


def clipped(rows: Array) -> Array:
    return np.clip(rows, -LARGEST, LARGEST)
