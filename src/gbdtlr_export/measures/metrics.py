"""The measures of a classifier that both training and evaluation report.

`labels` are positions among the classes. `probabilities` are (n, classes), or, for two classes,
the second one's as (n,) or (n, 1). A measure that the rows leave undefined is NaN.
"""

from math import nan

import numpy as np

from gbdtlr_export.model.arrays import Array

_SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)


def row_losses(labels: Array, probabilities: Array) -> Array:
    """(n,): each row's log loss, which stays finite when a model is certain and wrong."""
    matrix = _as_matrix(probabilities)
    if matrix.shape[1] == 1:
        losses: Array = matrix[:, 0] - np.equal(labels, 0)
        np.abs(losses, out=losses)
    else:
        losses = matrix[np.arange(len(matrix)), np.asarray(labels, np.intp)]
    # These are the probabilities given to the true classes. In place is several times faster.
    np.log(np.maximum(losses, _SMALLEST_PROBABILITY, out=losses), out=losses)
    losses *= -1
    return losses


def log_loss(labels: Array, probabilities: Array, weights: Array | None = None) -> float:
    """The mean of `row_losses`."""
    losses = row_losses(labels, probabilities)
    if weights is None:
        return ratio(losses.sum(), len(losses))
    return ratio((losses * weights).sum(), np.sum(weights))


def entropy(labels: Array, weights: Array | None = None) -> float:
    """The log loss of always predicting these rows' own class rates."""
    totals = class_totals(labels, weights)
    rates = totals[totals > 0] / totals.sum()
    return float(-(rates * np.log(rates)).sum())


def normalized_entropy(labels: Array, probabilities: Array, weights: Array | None = None) -> float:
    """Log loss over `entropy`: lower is better, and 1 is no better than the class rates."""
    return ratio(log_loss(labels, probabilities, weights), entropy(labels, weights))


def calibration(labels: Array, probabilities: Array, weights: Array | None = None) -> float:
    """Predicted over observed positives; with more classes, the ratio that is furthest from 1."""
    matrix = _as_matrix(probabilities)
    predicted = matrix.sum(axis=0) if weights is None else np.asarray(weights) @ matrix
    observed = class_totals(labels, weights, max(matrix.shape[1], 2))
    if len(observed) == 2:
        return ratio(predicted[-1], observed[1])
    ratios = predicted[observed > 0] / observed[observed > 0]
    return float(max(ratios, key=lambda value: abs(value - 1), default=nan))


def class_totals(labels: Array, weights: Array | None = None, classes: int = 0) -> Array:
    """The weight of each class, for at least so many classes."""
    return np.bincount(np.asarray(labels, np.intp), weights, minlength=classes)


def are_sorted(label_changes: int, class_rows: Array) -> bool:
    """The runs test: whether the label changes from row to row far less often than by chance."""
    by_chance = class_rows.sum() - ratio(np.square(class_rows).sum(), class_rows.sum())
    return bool(by_chance > 20 * (label_changes + 1))


def ratio(part: float, whole: float) -> float:
    """`part / whole`, or NaN if there is nothing to divide by."""
    return float(part / whole) if whole > 0 else nan


def _as_matrix(probabilities: Array) -> Array:
    matrix = np.asarray(probabilities, np.float64)
    return matrix[:, None] if matrix.ndim == 1 else matrix
