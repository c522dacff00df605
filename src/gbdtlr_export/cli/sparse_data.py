"""The features of libsvm files, which are a sparse matrix and not columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_export.cli.data_files import DataFile, FileRows
from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.from_files.file_columns import FileColumn
from gbdtlr_export.inputs.matrices import widened
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import owners_of
from gbdtlr_export.model.checks import LIMITS


def feature_matrix(rows: FileRows, first_index: int, width: int | None = None) -> Any:
    """The rows' features, as `width` columns of a model or else as many as they use."""
    matrix, most = rows.matrix, width or LIMITS["columns"]
    columns = matrix.indices - first_index
    if (is_outside := (columns < 0) | (columns >= most)).any():
        at = is_outside.argmax()
        advice = "Hash the features into fewer columns"
        if columns[at] < 0:
            advice = "Give --first-index 0 if that is how the training rows were read"
        elif width:
            advice = "Remove features that were not in training"
            if columns[at] == width and not first_index:
                advice += ", or give --first-index 1 if index 1 was the first column there"
        raise InputError(
            f"{rows.file.path}, row {rows.numbers[owners_of(matrix.indptr)[at]]:,}: the index "
            f"{matrix.indices[at]:,} is not from {first_index} to {first_index + most - 1:,}, "
            f"which is {'what the model has' if width else 'the limit'}. {advice}."
        )
    shape = len(rows), width or int(columns.max(initial=0)) + 1
    return type(matrix)((matrix.data, columns, matrix.indptr), shape)


def stacked(matrices: Sequence[Any]) -> Any:
    from scipy import sparse

    width = max(matrix.shape[1] for matrix in matrices)
    return sparse.vstack([widened(matrix, width) for matrix in matrices], format="csr")


def first_index_of(files: Sequence[DataFile], model: Model) -> int:
    """0, as in LightGBM and XGBoost, unless the model may have been trained on shifted indices.

    scikit-learn's reader takes 1 from each index of a file that has no 0. A model trained on such
    a matrix is wrong on the file as it stands, and nothing else would show that.
    """
    may_be_shifted = 0 in model.columns_read or "scikit-learn" in model.metadata.get(
        "libraries", {}
    )
    batches = (batch for file in files for batch in file.contents.read([]))
    if may_be_shifted and all(batch.matrix.indices.all() for batch in batches):
        raise InputError(
            f"No row of {files[0].path} has the index 0, so it is not clear which index is the "
            "model's first column. Give --first-index 0 if LightGBM or XGBoost read the training "
            "file, or if that had an index 0; or --first-index 1 if scikit-learn read one without."
        )
    return 0


def with_signs_read(labels: FileColumn, model: Model) -> FileColumn:
    """libsvm's usual labels are -1 and +1, and a booster that was trained on them says 0 and 1."""
    if model.classes != (0, 1):
        return labels
    zero = pa.scalar(0, labels.values.type)
    return replace(labels, values=pc.if_else(pc.equal(labels.values, -1), zero, labels.values))
