"""A column's cells, checked and typed by the Python rules."""

from typing import Any

import numpy as np

from gbdtlr_export.inputs import arrow
from gbdtlr_export.inputs.values import as_id, as_number, as_text, mismatch, whole_floats_end
from gbdtlr_export.model import MISSING, Column
from gbdtlr_export.model.arrays import Array

_PLAIN_NUMBERS = frozenset({float, int, bool, type(None), np.float64, np.float32, np.int64})
_PLAIN_TEXTS = frozenset({str, type(None)})


def as_list(cells: Any) -> list[Any]:
    if isinstance(cells, list):
        return cells
    if arrow.holds_intervals(cells):
        return [value for piece in arrow.pieces(cells) for value in _intervals(arrow.plain(piece))]
    if arrow.is_arrow(cells):
        return list(cells.to_pylist())
    # `tolist` would turn fine-grained times into integers, and hide that an id was a short float.
    return list(cells if cells.dtype.char in "mMef" else cells.tolist())


def _intervals(array: Any) -> list[Any]:
    present = iter(array.drop_null().to_pandas())  # pandas would cast a null to integer ends
    return [next(present) if is_valid else None for is_valid in array.is_valid().to_pylist()]


def machine_numbers(cells: Any) -> Array | None:
    """The cells as a numeric array, arbitrary where Arrow has nulls; None if they are not one."""
    if isinstance(cells, np.ndarray):
        return cells if cells.dtype.kind in "fiub" and cells.ndim == 1 else None
    return arrow.stored_numbers(cells) if arrow.is_arrow(cells) else None


def typed_values(column: Column, cells: Any) -> Array:
    """The cells as float64, int64 or `str` objects. A missing one is NaN, or else the stand-in."""
    dtype = {"numeric": np.float64, "integer": np.int64, "string": object}[column.kind]
    values, done = np.empty(len(cells), dtype), 0
    for piece in arrow.pieces(cells):
        out = values[done : (done := done + len(piece))]
        if column.kind == "numeric":
            _fill_numbers(column, arrow.plain(piece), out)
        elif column.kind == "integer":
            out[:] = _read_ids(column, arrow.plain(piece))
        else:
            out[:] = [column.stand_in if t is None else t for t in _read_texts(column, piece)]
    return values


def _nulls(cells: Any) -> Array | None:
    """Where an Arrow array is null or NaN; None if the cells have no null."""
    if not getattr(cells, "null_count", 0):
        return None
    return np.asarray(cells.is_null(nan_is_null=True))


def _fill_numbers(column: Column, cells: Any, out: Array) -> None:
    if (stored := machine_numbers(cells)) is not None:
        out[:] = stored
        if (nulls := _nulls(cells)) is not None:
            out[nulls] = MISSING
        return
    values = as_list(cells)
    try:
        if _PLAIN_NUMBERS.issuperset(map(type, values)):
            out[:] = values
            return
    except OverflowError:
        pass  # as_number names the value
    out[:] = [MISSING if (n := as_number(column.name, value)) is None else n for value in values]


def _read_ids(column: Column, cells: Any) -> Array:
    """int64 ids, with the column's stand-in for a missing one."""
    stored = machine_numbers(cells)
    if stored is None:
        ids = (as_id(column.name, value) for value in as_list(cells))
        return np.array([column.stand_in if id_ is None else id_ for id_ in ids], np.int64)
    missing = _nulls(cells)
    if stored.dtype.kind == "f":
        missing = np.isnan(stored) if missing is None else missing
        stored = np.where(missing, 0, stored)
        unfit = (stored != np.trunc(stored)) | (np.abs(stored) >= whole_floats_end(stored.dtype))
        if unfit.any():
            raise mismatch(column.name, "integer", stored[unfit][0])
    whole = stored.astype(np.int64)
    return whole if missing is None else np.where(missing, np.int64(column.stand_in), whole)


def _read_texts(column: Column, cells: Any) -> list[str | None]:
    if arrow.is_dictionary(cells) and arrow.holds_intervals(cells):  # each is slow to spell
        texts = _read_texts(column, cells.dictionary)
        return [None if at is None else texts[at] for at in cells.indices.to_pylist()]
    values = as_list(arrow.plain(cells))
    if _PLAIN_TEXTS.issuperset(map(type, values)):
        return values
    return [value if type(value) is str else as_text(column, value) for value in values]
