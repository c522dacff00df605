"""Recognizing the row of totals that a spreadsheet puts below its data."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.from_files.file_columns import FileColumn
from gbdtlr_export.model.arrays import Array

# With fewer, a row of data could be their sum by chance.
_FEWEST_TERMS = 5
_ROUNDING = 1e-3


def refuse_totals(tail: Sequence[FileColumn], batches: Iterable[Sequence[FileColumn]]) -> None:
    """Refuse a last row in which most of the numbers are the sums of those above them.

    `tail` is the last few rows. `batches` is the whole table, which is read only if the last row's
    numbers are larger than the tail's others.
    """
    numbers = _numbers(tail)
    last, largest = numbers[:, -1], np.abs(numbers[:, :-1]).max(axis=1, initial=0)
    half = np.count_nonzero(last) / 2
    if np.count_nonzero(np.abs(last) > largest) <= half:
        return
    sums, terms = -last, -1  # the batches include the last row
    for numbers in map(_numbers, batches):
        sums, terms = sums + numbers.sum(axis=1), terms + np.count_nonzero(numbers, axis=1)
    is_total = np.isclose(sums, last, _ROUNDING, 0) & (last != 0) & (terms >= _FEWEST_TERMS)
    if np.count_nonzero(is_total) > half:
        cells = tail[is_total.argmax()]
        cells.refuse(len(cells.values) - 1, "is the sum of its column. Remove the row of totals.")


def _numbers(columns: Sequence[FileColumn]) -> Array:
    """(columns, rows), with zeros for missing values and for columns of text."""
    numbers = np.zeros((len(columns), len(columns[0].values)))
    for cells, out in zip(columns, numbers, strict=True):
        with suppress(InputError):
            out[:] = cells.numbers().to_numpy(zero_copy_only=False)
    return np.nan_to_num(numbers, posinf=0, neginf=0)
