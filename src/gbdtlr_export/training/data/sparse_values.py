"""Encoded rows that are mostly zeros, and the steps that differ between those and an array."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.inputs.tables import Table, is_sparse
from gbdtlr_export.model import Schema
from gbdtlr_export.model.arrays import Array, batch_bounds

_DENSE_ENOUGH = 0.25  # a matrix so full is hardly smaller than its array


class SparseValues:
    """Stands in for an array of encoded rows, and stores only what is not 0.

    `values[:, at]` reads or writes one column as an array, and `values[rows]` selects rows.
    """

    def __init__(self, matrix: Any) -> None:
        self._forms, self.shape = {matrix.format: matrix}, matrix.shape
        self._written: dict[int, Array] = {}

    @property
    def size(self) -> int:
        """How many values are stored."""
        return int(self.matrix("csc").nnz)

    def matrix(self, form: str = "csr") -> Any:
        """The rows as a SciPy matrix, "csr" or "csc", which must not be changed."""
        if self._written:
            written, self._written = self._written, {}
            stored, width = self.matrix("csc"), self.shape[1]
            order = np.arange(width)
            order[list(written)] = width + np.arange(len(written))
            added = [sparse.csc_matrix(column[:, None]) for column in written.values()]
            self._forms = {"csc": sparse.hstack([stored, *added], format="csc")[:, order]}
        if form not in self._forms:
            self._forms[form] = next(iter(self._forms.values())).asformat(form)
        return self._forms[form]

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, tuple):
            return SparseValues(self.matrix()[key])
        rows, at = key
        if at in self._written:
            return self._written[at][rows]
        stored = self._forms["csc"] if "csc" in self._forms else self.matrix("csc")
        column, entries = np.zeros(len(self)), slice(*stored.indptr[at : at + 2])
        column[stored.indices[entries]] = stored.data[entries]
        return column[rows]

    def __setitem__(self, key: tuple[slice, int], column: Any) -> None:
        written = np.array(self[:, key[1]])
        written[key[0]] = column
        self._written[key[1]] = written


Values = Any
"""Encoded rows: a float64 array, or `SparseValues`."""


def stays_sparse(schema: Schema, table: Table) -> bool:
    """Whether the table is a matrix whose gaps are zeros, and has enough of them to matter."""
    matrix = table.matrix
    if not is_sparse(matrix) or matrix.dtype.kind not in "fiub":
        return False
    is_full = matrix.nnz >= _DENSE_ENOUGH * table.rows * table.width
    return not (is_full or schema.absent_is_missing)


def sparse_values(encoder: Encoder, table: Table) -> SparseValues:
    """Any table as encoded rows in sparse form."""
    schema, bound = encoder.schema, encoder.bind(table)
    if not stays_sparse(schema, table):
        runs = batch_bounds(table.rows, bound.run_rows) if table.rows else [(0, 0)]
        parts = [sparse.csr_matrix(bound.encode(*run), dtype=np.float64) for run in runs]
        return SparseValues(sparse.vstack(parts, format="csr"))
    matrix = sparse.csr_matrix(table.matrix, copy=True)
    matrix.sum_duplicates()
    numbers = matrix.astype(np.float64)
    numbers.eliminate_zeros()
    values = SparseValues(numbers)
    for at, column in enumerate(() if schema.is_numeric else schema.columns):
        if column.kind != "numeric":
            alone = Encoder(replace(schema, columns=(column,)))
            values[:, at] = alone.encode(matrix[:, [at]])[:, 0]
    return values


def rows_of(values: Values, chosen: Array) -> Values:
    """The rows under a mask."""
    if isinstance(values, SparseValues):
        return values[chosen]
    return values.T.compress(chosen, axis=1).T  # Training reads a column at a time.


def joined_values(parts: Sequence[Values]) -> Values:
    if isinstance(parts[0], SparseValues):
        return SparseValues(sparse.vstack([part.matrix() for part in parts], format="csr"))
    return np.concatenate(parts)


def with_columns(values: Values, columns: Sequence[Array]) -> Values:
    """A copy of the rows, with these columns at the end."""
    if isinstance(values, SparseValues):
        added = [sparse.csc_matrix(column[:, None], dtype=np.float64) for column in columns]
        return SparseValues(sparse.hstack([values.matrix("csc"), *added], format="csc"))
    return np.vstack([values.T, *columns]).T


def mapped(values: Values, change: Callable[[Array], Array]) -> Values:
    """New rows, with each value changed by a function that keeps 0 at 0."""
    if not isinstance(values, SparseValues):
        return change(values)
    matrix = values.matrix().copy()
    matrix.data = change(matrix.data)
    return SparseValues(matrix)


def stored_per_row(values: Values) -> int:
    """How many values a row holds, on average."""
    return int(values.size // max(len(values), 1))
