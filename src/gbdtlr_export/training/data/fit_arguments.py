"""Checking and encoding what `fit` is given. Some wording is fixed by scikit-learn's checks."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from gbdtlr_export.errors import InputError, listed
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.inputs.labels import label_indices, one_per_row, row_weights
from gbdtlr_export.inputs.tables import Table, cells_of, open_table
from gbdtlr_export.inputs.values import is_missing
from gbdtlr_export.model import Schema
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.data.sparse_values import (
    SparseValues,
    Values,
    sparse_values,
    stays_sparse,
)

_MOST_CLASSES = 1000
_ROWS_FOR_A_SCALE = 30


def check_table(table: Table) -> None:
    if table.rows == 0 or table.width == 0:
        lacking = "sample" if table.rows == 0 else "feature"
        raise InputError(
            f"The table is empty: it has 0 {lacking}(s) (shape={table.rows, table.width}) while a "
            "minimum of 1 is required. Pass rows with at least one feature."
        )
    if table.matrix is not None and table.matrix.dtype.kind == "c":
        raise InputError("Complex data not supported. Pass real numbers.")


def training_rows(
    schema: Schema,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Array | None = None,
    times: Array | None = None,
) -> Rows:
    """The rows that have weight, which must be of at least two classes."""
    if y is None:
        raise InputError("Training requires y to be passed, but the target y is None.")
    if getattr(y, "ndim", 1) == 2 and y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
    values = _encoded(schema, X, stays_sparse(schema, open_table(X)))
    labels, weights = one_per_row(y, "labels", len(values)), row_weights(sample_weight, len(values))
    if weights is not None and not weights.all():
        if not (kept := weights > 0).any():
            raise InputError("Every sample weight is zero. Give some rows a positive weight.")
        values, labels, weights = values[kept], labels[kept], weights[kept]
        groups, times = (None if each is None else each[kept] for each in (groups, times))
    classes = _classes_of(labels)
    return Rows(
        values, label_indices(classes.tolist(), labels), classes, weights, groups, times=times
    )


def group_numbers(groups: Any, table: Table) -> Array | None:
    """A number for each row, from a value for each or a column's name. A missing one is alone."""
    if groups is None:
        return None
    cells = given_cells(groups, table, "groups")
    # As objects, or a missing value would turn 64-bit ids into floats.
    values = one_per_row(
        cells.to_pylist() if hasattr(cells, "to_pylist") else cells, "groups", table.rows
    )
    numbers: dict[Any, int] = {}
    keys = (object() if is_missing(value) or value == "" else value for value in values.tolist())
    try:
        found = np.fromiter((numbers.setdefault(key, len(numbers)) for key in keys), np.int64)
    except TypeError as error:
        raise InputError(f"A group is not a single value ({error}). Give an id a row.") from None
    if len(numbers) < 2:
        raise InputError("Every row is in the same group, so none can be held out. Check `groups`.")
    return found


def given_cells(given: Any, table: Table, argument: str) -> Any:
    """The cells of an argument that is a value for each row, or the name of a column."""
    if isinstance(given, str):
        if table.names is None or given not in table.names:
            raise InputError(f"`{argument}` names {given!r}, which is not a column of the data.")
        given = table.cells(table.names.index(given))
    return cells_of(given) if hasattr(given, "__len__") else given


def joined_validation(validation: Any, X: Any, y: Any, sample_weight: Any) -> Any:
    """`validation`, however it was given."""
    if X is None and y is None and sample_weight is None:
        return validation
    if validation is not None or X is None or y is None:
        raise InputError("Give either `validation`, or both `X_val` and `y_val`.")
    return X, y, sample_weight


def validation_rows(schema: Schema, train: Rows, validation: Any) -> Rows:
    """The rows to tune on, dense or sparse as the training rows are."""
    if not (isinstance(validation, tuple | list) and len(validation) in (2, 3)):
        raise InputError("`validation` must be (X, y) or (X, y, sample_weight).")
    X, y, sample_weight = (*validation, None)[:3]
    try:
        values = _encoded(schema, X, isinstance(train.values, SparseValues))
        labels = label_indices(train.classes.tolist(), y, len(values))
        rows = Rows(values, labels, train.classes, row_weights(sample_weight, len(values)))
    except InputError as error:
        raise InputError(f"In the validation rows: {error}") from error
    if rows.weights is not None:
        rows = rows.take(rows.weights > 0)
    if len(np.unique(rows.labels)) < 2:
        raise InputError("The validation rows hold one class or none. Give rows of two or more.")
    _check_scale(schema, train, rows)
    return rows


def _check_scale(schema: Schema, train: Rows, validation: Rows) -> None:
    """Refuse rows that missed a scaler, as those passed to a `Pipeline`'s last step would.

    Whole numbers, such as the day, may move on by themselves, and so may any one column.
    """
    if isinstance(train.values, SparseValues) or len(validation) < _ROWS_FOR_A_SCALE:
        return
    is_apart = {}
    for at in schema.positions("numeric"):
        ours, theirs = (r.values[np.isfinite(r.values[:, at]), at] for r in (train, validation))
        if len(theirs) and (ours % 1).any():
            lows, highs = np.transpose([np.quantile(each, (0.25, 0.75)) for each in (ours, theirs)])
            is_apart[schema.names[at]] = lows.max() > highs.min()
    apart = [name for name in is_apart if is_apart[name]]
    if len(apart) > max(len(is_apart) / 2, 1):
        raise InputError(
            f"The validation rows are on another scale than the training rows in {listed(apart)}. "
            "Put them through the same steps: in a Pipeline, pass them as `X_val` and `y_val`, "
            "with transform_input=['X_val']."
        )


def _encoded(schema: Schema, X: Any, as_sparse: bool) -> Values:
    if as_sparse:
        return sparse_values(Encoder(schema), open_table(X))
    return np.asarray(Encoder(schema).encode(X), np.float64)


def _classes_of(labels: Array) -> Array:
    distinct = list(set(labels.tolist())) if labels.dtype == object else np.unique(labels).tolist()
    if any(is_missing(label) or label in ("", np.inf, -np.inf) for label in distinct):
        raise InputError("A label is missing, NaN or infinity. Leave such rows out.")
    are_texts = {isinstance(label, str) for label in distinct}
    classes = np.array(sorted(distinct) if len(are_texts) == 1 else [None])
    if classes.dtype.kind not in "biufU" or labels.dtype.kind in "mM":
        raise InputError("Unknown label type. Labels must be all text, all numbers or booleans.")
    if classes.dtype.kind == "f" and (classes % 1).any():
        raise InputError("Unknown label type: continuous. Give each row a class, not a quantity.")
    if len(classes) == 1:
        raise InputError(f"Every row is of one class, {distinct[0]!r}. Give rows of two or more.")
    if len(classes) > _MOST_CLASSES:
        raise InputError(
            f"The labels hold {len(classes):,} classes; the limit is {_MOST_CLASSES:,}. "
            "Check that they come from the right column."
        )
    are_boxed_numbers = labels.dtype == object and are_texts == {False}
    return classes if are_boxed_numbers else classes.astype(labels.dtype)
