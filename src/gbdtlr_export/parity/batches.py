"""Probe rows and the caller's rows, in batches that keep memory bounded."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array, batch_bounds

_MOST_CELLS = 2**22


@dataclass(frozen=True)
class Batch:
    """The `data` that every party gets, and the encoded `rows` that we read in it."""

    rows: Array
    data: Any

    @classmethod
    def of_rows(cls, encoder: Encoder, rows: Array) -> "Batch":
        return cls(rows, rows if encoder.schema.is_numeric else encoder.decode(rows))


def batch_size(model: Model) -> int:
    """As many rows as keep every array of a comparison to a few tens of megabytes."""
    widest = max(model.forest.tree_count + model.extended_width, model.outputs)
    return min(2**15, max(16, _MOST_CELLS // widest))


def rereadable(X: Any) -> Any:
    """A stream can be read only once, and a comparison has several readers."""
    if hasattr(X, "__arrow_c_stream__") and not hasattr(X, "__len__"):
        import pyarrow

        return pyarrow.table(X)
    return list(X) if isinstance(X, Iterator) else X


def given_batches(encoder: Encoder, X: Any, rows: int, size: int) -> Iterator[Batch]:
    """`X` itself or, if it is long and can be sliced, its own slices."""
    slicer = getattr(X, "iloc", X)
    is_sliceable = (
        isinstance(X, np.ndarray | list | tuple)
        or any(hasattr(X, name) for name in ("iloc", "slice", "indptr"))
    ) and getattr(X, "format", None) != "bsr"
    parts = [X] if rows else []
    if is_sliceable and rows > size:
        parts = [slicer[start:stop] for start, stop in batch_bounds(rows, size)]
    return (Batch(encoder.encode(part), part) for part in parts)
