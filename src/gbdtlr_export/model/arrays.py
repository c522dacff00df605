"""The array type, and helpers for ragged data.

Ragged data is one flat array with *offsets*, as in a CSR matrix: run `i` is the items
`offsets[i]:offsets[i + 1]`.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gbdtlr_export.model.checks import require

Array = NDArray[Any]


def freeze(owner: object, name: str, dtype: DTypeLike) -> None:
    """Replace a frozen dataclass's field with a contiguous, read-only copy."""
    given = np.asarray(getattr(owner, name))
    with np.errstate(invalid="ignore"):
        array = given.astype(dtype, order="C")
    require(array.dtype.kind != "i" or np.array_equal(array, given), f"{name} is out of range")
    array.flags.writeable = False
    object.__setattr__(owner, name, array)


def joined(parts: Sequence[Any]) -> Array:
    """`np.concatenate`, which also takes an empty list."""
    return np.concatenate(parts) if len(parts) else np.empty(0, np.int64)


def offsets_of(sizes: Any) -> Array:
    """The offsets of runs of these sizes: where each starts, and where the last one ends."""
    return np.concatenate(([0], np.cumsum(sizes, dtype=np.int64)))


def owners_of(offsets: Array) -> Array:
    """For each item, the index of the run that holds it."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def batch_bounds(count: int, size: int) -> Iterator[tuple[int, int]]:
    """The start and stop of each batch of at most `size`, out of `count` items."""
    return ((start, min(start + size, count)) for start in range(0, count, size))


def grouped(keys: Array, count: int) -> list[Array]:
    """For each key from 0 to `count - 1`, the ascending indices at which it occurs."""
    order, ends = np.argsort(keys, kind="stable"), np.cumsum(np.bincount(keys, minlength=count))
    return np.split(order, ends)[:-1]


def are_offsets(offsets: Array, total: int) -> bool:
    """Whether `offsets` divides exactly `total` items into consecutive runs."""
    return bool(
        offsets.ndim == 1
        and len(offsets) > 0
        and offsets[0] == 0
        and offsets[-1] == total
        and (offsets[1:] >= offsets[:-1]).all()
    )
