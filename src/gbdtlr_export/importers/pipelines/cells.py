"""Cells: runs of neighbouring floats, found by searching through a pipeline's own arithmetic.

Cells cover the float64 values from -inf to inf, and are given by their ascending last values.
"""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from gbdtlr_export.importers.pipelines.traces import Operation, applied
from gbdtlr_export.model.arrays import Array, offsets_of, owners_of

_RANK_OF_ZERO = np.uint64(2**63)
# A call of a step costs more than the values in it, so the search takes four bits at a time.
_DIGITS = np.arange(1, 16, dtype=np.uint64)


def cells_of(operations: Sequence[Operation], levels: Any = ()) -> Array:
    """Cells on which the operations are monotone, and their result crosses none of the `levels`."""
    ends = np.array([np.inf])
    for at, operation in enumerate(operations):
        ends = _divided(ends, operations[:at], around(_numbers(operation.exceptions)))
        ends = _divided(ends, operations[: at + 1], operation.outputs[:-1])
    return _divided(ends, operations, levels)


def are_exceptions(operations: Sequence[Operation], ends: Array) -> Array:
    """Which of the cells some operation singles out."""
    flags = np.zeros(len(ends), bool)
    for at, operation in enumerate(operations):
        if len(numbers := _numbers(operation.exceptions)):
            flags |= np.isin(applied(operations[:at], ends), numbers)
    return flags


def intervals_of(ends: Array) -> Array:
    """(cells, 2): the first and the last value of each."""
    with np.errstate(over="ignore"):
        return np.column_stack((np.append(-np.inf, np.nextafter(ends[:-1], np.inf)), ends))


def around(low: Array, high: Array | None = None) -> Array:
    """The levels that set these points apart, or these closed intervals."""
    with np.errstate(over="ignore"):
        return np.append(np.nextafter(low, -np.inf), low if high is None else high)


def _numbers(values: Sequence[Any]) -> Array:
    return np.array([v for v in values if isinstance(v, Real) and v == v], np.float64)


def _divided(ends: Array, operations: Sequence[Operation], levels: Any) -> Array:
    """The cells, each cut wherever `result <= level` changes."""
    levels = np.unique(np.asarray(levels, np.float64))
    if not (operations and len(levels)):
        return np.union1d(ends, levels)
    bounds = intervals_of(ends)
    results = applied(operations, bounds.ravel()).reshape(-1, 2)
    first, last = levels.searchsorted(results.min(axis=1)), levels.searchsorted(results.max(axis=1))
    if not (offsets := offsets_of(last - first))[-1]:
        return ends
    cell = owners_of(offsets)
    crossed = levels[first[cell] + np.arange(len(cell)) - offsets[cell], None]
    starts_below = results[cell, :1] <= crossed

    # The last rank that is on the same side of the level as the cell's first, digit by digit.
    low, high = _ranks(bounds[cell, :1]), _ranks(bounds[cell, 1:])
    found = np.zeros_like(low)
    for shift in np.arange(60, -1, -4).astype(np.uint64):
        tried = _floats((found + (_DIGITS << shift)).clip(low, high))
        is_below = applied(operations, tried.ravel()).reshape(tried.shape) <= crossed
        found += (is_below == starts_below).sum(axis=1, keepdims=True, dtype=np.uint64) << shift
    return np.union1d(ends, _floats(found))


def _ranks(values: Array) -> Array:
    """Whole numbers that count through the floats in order."""
    sizes = np.abs(values).view(np.uint64)
    return np.where(values < 0, _RANK_OF_ZERO - sizes, _RANK_OF_ZERO + sizes)


def _floats(ranks: Array) -> Array:
    above, below = (
        (ranks - _RANK_OF_ZERO).view(np.float64),
        (_RANK_OF_ZERO - ranks).view(np.float64),
    )
    return np.where(ranks < _RANK_OF_ZERO, -below, above)
