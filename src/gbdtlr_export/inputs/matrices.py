"""The width of a matrix, and the few columns of a wide one that a model reads."""

from typing import Any

from gbdtlr_export.inputs.names import check_width
from gbdtlr_export.inputs.tables import is_sparse
from gbdtlr_export.model import Schema
from gbdtlr_export.model.arrays import Array, offsets_of


def fitted_matrix(schema: Schema, matrix: Any) -> Any:
    """An array or a CSR matrix, once its width is the schema's.

    A sparse batch ends at the last column that it uses unless it is told otherwise. XGBoost takes
    the others for missing, and the other libraries refuse it.
    """
    width = len(schema.columns)
    if is_sparse(matrix) and schema.absent_is_missing and matrix.shape[1] < width:
        return widened(matrix, width)
    check_width(schema, matrix.shape[1])
    return matrix


def widened(matrix: Any, width: int) -> Any:
    """A CSR matrix with the same entries, which are not copied."""
    return type(matrix)((matrix.data, matrix.indices, matrix.indptr), (matrix.shape[0], width))


def chosen_columns(matrix: Any, columns: Array) -> Any:
    """These ascending columns of a CSR matrix. SciPy's own indexing takes time for each column."""
    places = columns.searchsorted(matrix.indices)
    is_kept = columns.take(places, mode="clip") == matrix.indices
    entries = matrix.data[is_kept], places[is_kept], offsets_of(is_kept)[matrix.indptr]
    return type(matrix)(entries, (matrix.shape[0], len(columns)))
