"""Landmarks, the boundary values at which a model's answer can change, and test rows of them."""

import numpy as np

from gbdtlr_export.model.arrays import Array, grouped
from gbdtlr_export.model.model import Model
from gbdtlr_export.model.schema import MISSING, UNSEEN

_SELF_TEST_ROWS = 16


def landmarks(model: Model) -> list[Array]:
    """For each column, its landmarks as ascending encoded values, with missing last.

    A categorical column has unseen and each category. A numeric one has zero and the finite
    values on and beside each threshold, interval end and clipping bound.
    """
    forest = model.forest
    edges = [[np.zeros(1)] for _ in model.schema.columns]
    for feature in forest.features + model.regression.category_terms:
        edges[feature.column] += [feature.intervals.ravel(), feature.missing.ravel()]
    by_feature = grouped(forest.feature, len(forest.features))
    for feature, splits in zip(forest.features, by_feature, strict=True):
        if not feature.is_categorical:
            edges[feature.column].append(forest.threshold[splits])
    for term in model.regression.numeric_terms:
        edges[term.column].append(np.array([term.low, term.high]))

    found = []
    for column, parts in zip(model.schema.columns, edges, strict=True):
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

    The first row is all missing; the second has every category unseen.
    """
    rows = np.empty((_SELF_TEST_ROWS, len(model.schema.columns)))
    # RandomState's stream is the same in every release; Generator's may change with NumPy.
    draws = np.random.RandomState(0).random_sample(rows.shape)
    for at, values in enumerate(landmarks(model)):
        rows[:, at] = values[(draws[:, at] * len(values)).astype(np.int64)]
        rows[:2, at] = values[[-1, 0]]
    return rows
