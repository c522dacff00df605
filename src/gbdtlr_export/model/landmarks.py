"""Landmarks, the boundary values at which a model's answer can change, and test rows of them."""

import numpy as np

from gbdtlr_export.model.arrays import Array, grouped
from gbdtlr_export.model.keyed_tables import KeyedTable
from gbdtlr_export.model.model import Model
from gbdtlr_export.model.narrowing import is_wide, narrowed
from gbdtlr_export.model.schema import MISSING, UNSEEN

_SELF_TEST_ROWS, _WIDE_SELF_TEST_ROWS = 16, 4


def landmarks(model: Model) -> list[Array]:
    """For each column, its landmarks as ascending encoded values, with missing last.

    A categorical column has unseen and each category. A numeric one has zero and the finite
    values on and beside each threshold, interval end and clipping bound.
    """
    forest = model.forest
    edges = [[np.zeros(1)] for _ in range(model.extended_width)]
    for feature in model.all_features:
        edges[feature.column] += [feature.intervals.ravel(), feature.missing.ravel()]
    by_feature = grouped(forest.feature, len(forest.features))
    for feature, splits in zip(forest.features, by_feature, strict=True):
        if not feature.is_categorical:
            edges[feature.column].append(forest.threshold[splits])
    for term in model.regression.numeric_terms:
        edges[term.column].append(np.array([term.low, term.high]))

    found = []
    for column, parts in zip(model.schema.columns, edges, strict=False):
        if column.kind == "numeric":
            on = np.concatenate(parts)
            with np.errstate(over="ignore"):
                values = np.unique([on, np.nextafter(on, -np.inf), np.nextafter(on, np.inf)])
            values = values[np.isfinite(values)]
        else:
            values = np.append(UNSEEN, np.arange(len(column.vocabulary)))
        found.append(np.append(values, MISSING))
    return found


def self_test_rows(model: Model) -> Array:
    """Encoded rows of landmarks: the same on any machine, and never copied from training data.

    The first row is all missing; the second has every category unseen. The rest hold kept keys.
    """
    if is_wide(model):  # Each row takes 8 bytes a column in the saved file.
        narrow = narrowed(model)
        return narrow.spread(_landmark_rows(narrow.model)[:_WIDE_SELF_TEST_ROWS])
    return _landmark_rows(model)


def _landmark_rows(model: Model) -> Array:
    rows = np.empty((_SELF_TEST_ROWS, len(model.schema.columns)))
    # RandomState's stream is the same in every release; Generator's may change with NumPy.
    draws = np.random.RandomState(0).random_sample(rows.shape)
    for at, values in enumerate(marks := landmarks(model)):
        rows[:, at] = values[(draws[:, at] * len(values)).astype(np.int64)]
        rows[:2, at] = values[[-1, 0]]
    plant_keys(rows[2:], model, marks, np.random.RandomState(1))
    return rows


def plant_keys(
    rows: Array, model: Model, values: list[Array], random: "np.random.RandomState"
) -> None:
    """Give each encoded row the keys of some tables, out of these `values` for each column.

    Landmarks that are drawn column by column would hardly ever make a kept key.
    """
    is_free = np.ones(rows.shape, bool)
    turns = random.random_sample((len(model.tables), len(rows))).argsort(axis=0, kind="stable")
    # Each row's first table is sure of its columns. The others then take those that are left.
    for is_first in (True, False):
        for table, turn in zip(model.tables, turns, strict=True):
            takes = is_free[:, table.columns].all(axis=1) & ((turn == 0) == is_first)
            if table.size and len(at := np.flatnonzero(takes)):
                keys = table.keys[(random.random_sample(len(at)) * table.size).astype(np.int64)]
                for column in table.columns:
                    chosen = values_for_keys(table, keys, column, values[column])
                    rows[at, column] = values[column][chosen]
                    is_free[at, column] = False


def values_for_keys(table: KeyedTable, keys: Array, column: int, values: Array) -> Array:
    """For each key, the index of the first of a column's values that suits it; failing that, 0."""
    own = [at for at, part in enumerate(table.parts) if part.feature.column == column]
    parts = tuple(table.parts[at] for at in own)
    wanted, which = np.unique(keys[:, own], axis=0, return_inverse=True)
    search = KeyedTable(parts, wanted, np.empty((len(wanted) + 1, 0)))
    found, firsts = np.unique(search.find([p.digits(values) for p in parts]), return_index=True)
    chosen = np.zeros(len(wanted) + 1, np.int64)
    chosen[found] = firsts
    return np.take(chosen, which.ravel())
