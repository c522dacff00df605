"""Terms for columns that are mostly 0, such as one-hot categories: a slope each, and no bins."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from gbdtlr_export.model import NumericTerm
from gbdtlr_export.model.arrays import Array, owners_of
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.data.sparse_values import SparseValues, Values
from gbdtlr_export.training.linear.column_blocks import SparseNumbers

_MOST_TERMS = 200_000
_FEWEST_USES = 2
_FILLED_FOR_BINS = 0.05
_FILLED_FOR_A_FIELD = 0.25


@dataclass(frozen=True)
class SparseTerms:
    """Slopes that are not centered, so that a 0 adds nothing.

    Attributes
    ----------
    columns, low, high, scale : (terms,)
        As in `NumericTerm`.
    blocks
        Where each set of terms with a penalty of its own starts, then the end.
    """

    columns: Array
    low: Array
    high: Array
    scale: Array
    blocks: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.columns)

    def numeric_terms(self) -> list[NumericTerm]:
        fields = self.columns, self.low, self.high, np.zeros(len(self)), self.scale
        return list(map(NumericTerm, *(field.tolist() for field in fields)))

    def matrix(self, values: Values) -> Any:
        """(rows, 2 * terms): what each term's weights, for its value and "missing", multiply."""
        stored = values.matrix() if isinstance(values, SparseValues) else values
        found = sparse.csr_matrix(stored[:, self.columns])
        terms, is_missing = found.indices, np.isnan(found.data)
        factors = np.clip(found.data, self.low[terms], self.high[terms]) / self.scale[terms]
        parts = np.where(is_missing, 1.0, factors), 2 * terms + is_missing, found.indptr
        return sparse.csr_matrix(parts, shape=(len(values), 2 * len(self)))

    def column_blocks(self, values: Values) -> list[SparseNumbers]:
        matrix = self.matrix(values).tocsc()
        return [SparseNumbers(matrix[:, 2 * a : 2 * b]) for a, b in pairwise(self.blocks)]


def are_worth_bins(values: SparseValues) -> Array:
    """Which columns are often filled, and with more than one value."""
    matrix = values.matrix("csc")
    filled, owners = np.diff(matrix.indptr), owners_of(matrix.indptr)
    varies = np.bincount(owners, matrix.data != matrix.data[matrix.indptr[owners]], len(filled))
    return np.asarray((filled >= _FILLED_FOR_BINS * len(values)) & (varies > 0))


def choose_sparse_terms(rows: Rows, columns: Array) -> SparseTerms | None:
    """Terms for those of these columns that are used often enough, or None if none is."""
    matrix = rows.values.matrix("csc")[:, columns]
    owners = owners_of(matrix.indptr)
    uses = np.bincount(owners, rows.sizes[matrix.indices], len(columns))
    commonest = np.argsort(-uses, kind="stable")[:_MOST_TERMS]
    if not len(kept := np.sort(commonest[uses[commonest] >= _FEWEST_USES])):
        return None
    fields = _fields(matrix)[kept]
    kept, fields = kept[np.argsort(fields, kind="stable")], np.sort(fields)
    starts = np.unique(fields, return_index=True)[1]
    return SparseTerms(columns[kept], *_ranges(matrix[:, kept]), (*starts.tolist(), len(kept)))


def _fields(matrix: Any) -> Array:
    """For each column, the one-hot encoded field that it belongs to, or -1.

    A field is a run of neighbouring columns of which many rows fill one, and no row two.
    """
    by_row, before = matrix.tocsr().sorted_indices(), np.full(matrix.shape[1], -1)
    follows = np.diff(owners_of(by_row.indptr)) == 0
    np.maximum.at(before, by_row.indices[1:][follows], by_row.indices[:-1][follows])
    runs, start = np.empty(len(before), np.int64), 0
    for at, neighbour in enumerate(before.tolist()):
        runs[at] = start = at if neighbour >= start else start
    filled = np.bincount(runs, np.diff(matrix.indptr))
    return np.where(filled[runs] >= _FILLED_FOR_A_FIELD * matrix.shape[0], runs, -1)


def _ranges(matrix: Any) -> tuple[Array, Array, Array]:
    """Each column's range, less any far outliers, and the usual size of what it stores.

    Scaling by the deviation over all rows would give rare columns the weakest penalties.
    """
    starts, owners = matrix.indptr[:-1], owners_of(matrix.indptr)
    numbers = np.nan_to_num(matrix.data, nan=0, posinf=0, neginf=0)
    sizes = np.abs(numbers)[np.lexsort((np.abs(numbers), owners))]
    usual = sizes[starts + np.ceil(0.99 * (np.diff(matrix.indptr) - 1)).astype(np.int64)]
    usual = np.where(usual > 0, usual, 1).clip(1e-100, 1e100)
    inside = np.clip(numbers, -1.5 * usual[owners], 1.5 * usual[owners])
    low, high = (end(end.reduceat(inside, starts), 0) for end in (np.minimum, np.maximum))
    squares = np.bincount(owners, inside**2) / np.bincount(owners, inside != 0).clip(1)
    return low, high, np.where(squares > 0, np.sqrt(squares), 1)
