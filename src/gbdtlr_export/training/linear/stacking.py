"""Stacking: a small regression, on held-out rows, that combines several models' scores.

With base rate b and the candidates' raw scores s_k, the stacked score is

    b + shift + sum_k c_k (s_k - b),    every c_k >= 0
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from gbdtlr_export.measures import metrics
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.folds import Fold
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.linear.ridge import probabilities

# Weak Gaussian priors, which matter only when few rows are held out: toward equal coefficients,
# toward a sum of 1, and toward no shift.
_EVEN_PRIOR, _SUM_PRIOR, _SHIFT_PRIOR = 1.5, 10.0, 10.0
_SMALLEST_COEFFICIENT = 0.02


@dataclass(frozen=True)
class Stack:
    """`scores = bias + sum(coefficient * candidate)`, and their held-out log loss."""

    coefficients: Array
    bias: Array
    scores: Array
    loss: float


class HeldOut:
    """The folds' held-out labels and weights, end to end. Raw scores are (outputs, rows)."""

    def __init__(self, folds: Sequence[Fold]) -> None:
        self.rows = Rows.joined([replace(held, values=np.empty(0)) for _, held in folds])
        self._base = folds[0].train.base_scores[:, None]

    def loss(self, scores: Array) -> float:
        return metrics.log_loss(self.rows.labels, probabilities(scores).T, self.rows.weights)

    def measure(self, scores: Array, negative_rate: float) -> dict[str, float]:
        """The measures on the full log, of whose negatives these rows kept `negative_rate`."""
        rows = self.rows.before_sampling(negative_rate)
        given = rows.labels, probabilities(scores + np.log(negative_rate)).T, rows.weights
        measures = (metrics.log_loss, metrics.normalized_entropy, metrics.calibration)
        return {measure.__name__: measure(*given) for measure in measures}

    def stack(self, candidates: Sequence[Array]) -> Stack:
        """Fit the coefficients and the shift, which the optimizer sees end to end as `point`."""
        count, weights, targets = len(candidates), self.rows.scaled_weights, self.rows.targets
        lifts = np.array(candidates) - self._base

        def scores_at(point: Array) -> Array:
            coefficients, shift = point[:count], point[count:, None]
            return np.asarray(self._base + shift + np.tensordot(coefficients, lifts, 1))

        def objective(point: Array) -> tuple[float, Array]:
            coefficients, shift = point[:count], point[count:]
            uneven, excess = coefficients - 1 / count, coefficients.sum() - 1
            chances = probabilities(scores_at(point))
            errors = weights * (chances - targets)
            loss = float(weights @ metrics.row_losses(self.rows.labels, chances.T))
            loss += (_EVEN_PRIOR * uneven @ uneven + _SUM_PRIOR * excess**2) / 2
            loss += _SHIFT_PRIOR * shift @ shift / 2
            slope = np.tensordot(lifts, errors, 2) + _EVEN_PRIOR * uneven + _SUM_PRIOR * excess
            return loss, np.append(slope, errors.sum(axis=1) + _SHIFT_PRIOR * shift)

        start = np.append(np.full(count, 1 / count), np.zeros(len(self._base)))
        bounds = np.array([(0, np.inf)] * count + [(-np.inf, np.inf)] * len(self._base))
        while True:
            point = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x
            # A slight coefficient is fixed at zero, so that its part need not be fitted or scored.
            slight = np.flatnonzero((point[:count] > 0) & (point[:count] < _SMALLEST_COEFFICIENT))
            if not len(slight):
                break
            bounds[slight[0]] = start[slight[0]] = 0
        bias = point[count:] + (1 - point[:count].sum()) * self._base[:, 0]
        return Stack(point[:count], bias, scores_at(point), self.loss(scores_at(point)))
