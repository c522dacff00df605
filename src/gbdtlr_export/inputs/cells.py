"""A run of cells, checked and typed for a column of each kind."""

from typing import Any

import numpy as np

from gbdtlr_export.inputs import arrow, kernels
from gbdtlr_export.inputs.values import as_id, as_number, as_text, mismatch, whole_floats_end
from gbdtlr_export.model import MISSING, Column
from gbdtlr_export.model.arrays import Array

_PLAIN_NUMBERS = frozenset({float, int, bool, type(None), np.float64, np.float32, np.int64})
_PLAIN_TEXTS = frozenset({str, type(None)})


def as_list(cells: Any) -> list[Any]:
    if isinstance(cells, list):
        return cells
    if arrow.is_arrow(cells):
        return list(cells.to_pylist())
    # `tolist` would turn fine-grained times into integers, and hide that an id was a short float.
    return list(cells if cells.dtype.char in "mMef" else cells.tolist())


def machine_numbers(cells: Any) -> Array | None:
    """The cells as a numeric array, arbitrary where Arrow has nulls; None if they are not one."""
    if isinstance(cells, np.ndarray):
        return cells if cells.dtype.kind in "fiub" and cells.ndim == 1 else None
    return arrow.stored_numbers(cells) if arrow.is_arrow(cells) else None


def blank_nulls(cells: Any, out: Array) -> None:
    """Make `out` missing wherever `cells` has an Arrow null."""
    if getattr(cells, "null_count", 0):
        kernels.blank_invalid.load()(arrow.validity(cells), cells.offset, out)


def fill_numbers(column: Column, cells: Any, out: Array) -> None:
    if (stored := machine_numbers(cells)) is not None:
        out[:] = stored
        blank_nulls(cells, out)
        return
    values = as_list(cells)
    try:
        if _PLAIN_NUMBERS.issuperset(map(type, values)):
            out[:] = values
            return
    except OverflowError:
        pass  # as_number names the value
    out[:] = [MISSING if (n := as_number(column.name, value)) is None else n for value in values]


def read_ids(column: Column, cells: Any) -> Array:
    """Contiguous int64 ids, with the column's stand-in for a missing one."""
    stored = machine_numbers(cells)
    if stored is None:
        ids = (as_id(column.name, value) for value in as_list(cells))
        return np.array([column.stand_in if id_ is None else id_ for id_ in ids], np.int64)
    missing = np.isnan(stored) if stored.dtype.kind == "f" else None
    if getattr(cells, "null_count", 0):
        missing = cells.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    if stored.dtype.kind == "f":
        stored = np.where(missing, 0, stored)  # type: ignore[arg-type]
        unfit = (stored != np.trunc(stored)) | (np.abs(stored) >= whole_floats_end(stored.dtype))
        if unfit.any():
            raise mismatch(column.name, "integer", stored[unfit][0])
    whole = np.ascontiguousarray(stored, np.int64)
    return whole if missing is None else np.where(missing, np.int64(column.stand_in), whole)


def read_texts(column: Column, cells: Any) -> list[str | None]:
    values = as_list(cells)
    if _PLAIN_TEXTS.issuperset(map(type, values)):
        return values
    return [value if type(value) is str else as_text(column.name, value) for value in values]
