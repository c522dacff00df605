"""Array types and helpers shared by the parts of a model."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


def freeze(owner: object, name: str, dtype: DTypeLike) -> None:
    """Replace a frozen dataclass's field with a contiguous, read-only copy."""
    array = np.array(getattr(owner, name), dtype=dtype, order="C")
    array.flags.writeable = False
    object.__setattr__(owner, name, array)


def offsets_of(sizes: Any) -> Array:
    """Where each of these consecutive runs starts, and where the last one ends."""
    return np.concatenate(([0], np.cumsum(sizes, dtype=np.int64)))


def owners_of(offsets: Array) -> Array:
    """For each item, the run that holds it."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def are_offsets(offsets: Array, total: int) -> bool:
    """Whether `offsets` divides exactly `total` items into consecutive runs."""
    return bool(
        offsets.ndim == 1
        and len(offsets) > 0
        and offsets[0] == 0
        and offsets[-1] == total
        and (offsets[1:] >= offsets[:-1]).all()
    )
