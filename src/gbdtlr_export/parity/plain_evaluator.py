"""A second, plain reading of a table and of a model's derived columns and terms.

An estimator's own predictions use the same encoder and the same terms as the model that is made
from it, so a fault in either would cancel out. This module must therefore call neither.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse, special

from gbdtlr_export.inputs.names import underscored
from gbdtlr_export.model import MISSING, UNSEEN, Column, Feature, Forest, KeyedTable, Model, Schema
from gbdtlr_export.model.arrays import Array

_NUMBERS = {int, float, bool, np.int64, np.float64, type(None)}


def read_matrix(schema: Schema, X: Any) -> Array | None:
    """Encoded rows, if the schema and `X` are all numbers. Much quicker than column by column."""
    if schema.is_numeric and sparse.issparse(X):
        return _dense(X, schema.absent_is_missing)
    is_plain = schema.is_numeric and type(X) is np.ndarray and X.dtype.kind in "fiub"
    return X.astype(np.float64) if is_plain else None


def read_columns(schema: Schema, X: Any) -> list[Array | None]:
    """Each column's encoded values; None where the container or a value is not a plain one."""
    names, columns = _python_columns(X, schema.absent_is_missing)
    by_position = names is None or not (schema.named or isinstance(X, Mapping | list | tuple))
    if not (by_position and len(columns) == len(schema.columns)):
        exact = dict(zip(map(str, names or ()), columns, strict=False))
        by_name = {underscored(name): values for name, values in exact.items()} | exact
        columns = list(map(by_name.get, schema.names))
    return list(map(_encoded, schema.columns, columns))


def predict(model: Model, leaf_ids: Array, rows: Array) -> Array:
    """(rows, outputs): an estimator's probabilities, from the library's leaves and encoded rows."""
    forest, regression = model.forest, model.regression
    rows = np.column_stack([rows, *(_derived(table, rows) for table in model.tables)])
    raw = np.tile(regression.bias, (len(rows), 1))
    for tree, found in enumerate(leaf_ids.T):
        leaves = slice(*forest.leaf_offsets[tree : tree + 2])
        ids = forest.leaf_ids[leaves]
        by_id = np.full((max(ids.max(), found.max()) + 1, model.outputs), np.nan)
        by_id[ids] = regression.leaf_weights[leaves]
        raw += by_id[found]
    for root in forest.roots[model.source_trees :]:
        raw += regression.leaf_weights[_reached(forest, root, rows)]
    for feature, weights in zip(
        regression.category_terms, regression.category_weights, strict=True
    ):
        raw += weights[_slots(feature, rows[:, feature.column])]
    for term, (slope, if_missing) in zip(
        regression.numeric_terms, regression.numeric_weights, strict=True
    ):
        values = rows[:, [term.column]]
        within = np.minimum(np.maximum(values, term.low), term.high)
        raw += np.where(np.isnan(values), if_missing, (within - term.center) / term.scale * slope)
    raw *= model.link_scale
    return np.asarray(special.softmax(raw, 1) if model.link == "softmax" else special.expit(raw))


def _dense(X: Any, absent_is_missing: bool) -> Array:
    stored, is_kept = X.tocoo(), np.full(X.shape, not absent_is_missing)
    is_kept[stored.row, stored.col] = True
    return np.where(is_kept, X.toarray().astype(np.float64), MISSING)


def _python_columns(X: Any, absent_is_missing: bool) -> tuple[Any, list[Any]]:
    """A table's names, if it has any, and its columns as its own library lists them."""
    if sparse.issparse(X):
        X = _dense(X, absent_is_missing)
    if isinstance(X, np.ndarray) and X.ndim == 2:
        return None, X.T.tolist()
    if hasattr(X, "iloc"):  # pandas
        blanked = (s.astype(object).where(s.notna(), None) for _, s in X.items())
        return list(X.columns), [series.tolist() for series in blanked]
    if hasattr(X, "to_pydict"):  # Arrow
        X = X.to_pydict()
    elif hasattr(X, "get_columns"):  # polars
        X = X.to_dict(as_series=False)
    elif isinstance(X, list | tuple) and all(type(row) is dict for row in X):
        X = {name: [row.get(name) for row in X] for name in X[0]}
    elif isinstance(X, list | tuple) and all(type(row) in (list, tuple) for row in X):
        return None, list(map(list, zip(*X, strict=True)))
    if not isinstance(X, Mapping):
        return [], []
    return list(X), [v.tolist() if isinstance(v, np.ndarray) else v for v in X.values()]


def _encoded(column: Column, values: Any) -> Array | None:
    if type(values) is not list:
        return None
    if column.kind == "numeric":
        return np.array(values, np.float64) if _NUMBERS.issuperset(map(type, values)) else None
    codes = {value: float(at) for at, value in enumerate(column.vocabulary)}
    codes[column.stand_in] = MISSING
    if column.kind == "integer":  # An id of 64 bits may come signed or unsigned.
        codes |= {value + 2**64: code for value, code in codes.items() if value < 0}
    codes[None] = MISSING
    if column.kind == "string" and any(type(v) is float and v == v for v in values):
        return None  # a number among text, which the vocabulary spells in its own way
    plain = {str} if column.kind == "string" else _NUMBERS
    if not (plain | {float, type(None)}).issuperset(map(type, values)):
        return None
    return np.array([codes.get(value, UNSEEN) if value == value else MISSING for value in values])


def _derived(table: KeyedTable, rows: Array) -> Array:
    """Each row's key's position and numbers, by way of a `dict`."""
    known = {tuple(key): at for at, key in enumerate(table.keys.tolist())}
    digits = []
    for part in table.parts:
        slots = _slots(part.feature, rows[:, part.feature.column])
        digits.append((slots if part.groups is None else part.groups[slots]).tolist())
    positions = np.array([known.get(key, UNSEEN) for key in zip(*digits, strict=True)], np.int64)
    return np.column_stack(
        (positions, table.numbers[np.where(positions < 0, len(known), positions)])
    )


def _reached(forest: Forest, node: int, rows: Array) -> Array:
    if node < 0:
        return np.full(len(rows), ~node)
    left = forest.goes_left(node, rows[:, forest.feature_of(node).column])
    sides = (_reached(forest, child[node], rows) for child in (forest.left, forest.right))
    return np.where(left, *sides)


def _slots(feature: Feature, values: Array) -> Array:
    """Each value's slot: a category's, then unseen, then missing."""
    unseen, missing = feature.size, feature.size + 1
    if feature.rule == "vocabulary":
        slots = np.where(values == UNSEEN, unseen, values)
    else:
        lows, highs = feature.intervals.T
        started, ended = lows.searchsorted(values, "right"), highs.searchsorted(values, "left")
        slots = np.where(started > ended, ended, unseen)
    for low, high in feature.missing:
        slots[(low <= values) & (values <= high)] = missing
    return np.where(np.isnan(values), missing, slots).astype(np.int64)
