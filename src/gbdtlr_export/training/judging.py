"""Judging scores on held-out rows, and mixing several into one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from gbdtlr_export.measures import metrics
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.ridge import probabilities
from gbdtlr_export.training.rows import Fold, Rows

# Weak priors, which matter only when few rows are held out: equal shares that sum to 1, no shift.
_SHARE_PRIOR, _SUM_PRIOR, _SHIFT_PRIOR = 1.5, 10.0, 10.0
_SMALLEST_SHARE = 0.02


@dataclass(frozen=True)
class Blend:
    """Raw scores mixed as `bias + sum(share * scores)`, and the loss of that."""

    shares: Array
    bias: Array
    scores: Array
    loss: float


class Judge:
    """The held-out rows of all folds. Scores are (outputs, rows), the folds' side by side."""

    def __init__(self, folds: Sequence[Fold]) -> None:
        self.rows = Rows.joined([fold.held for fold in folds])
        self._base = folds[0].seen.base_scores[:, None]

    def loss(self, scores: Array) -> float:
        return metrics.log_loss(self.rows.labels, probabilities(scores).T, self.rows.weights)

    def measure(self, scores: Array, negative_rate: float) -> dict[str, float]:
        """The measures in the world from which only `negative_rate` of the negatives came."""
        rows = self.rows.with_negatives_weighed(1 / negative_rate)
        given = rows.labels, probabilities(scores + np.log(negative_rate)).T, rows.weights
        measures = (metrics.log_loss, metrics.normalized_entropy, metrics.calibration)
        return {measure.__name__: measure(*given) for measure in measures}

    def blend(self, candidates: Sequence[Array]) -> Blend:
        """The logistic regression of the labels on these scores, with no share below zero."""
        count, shares, targets = len(candidates), self.rows.shares, self.rows.targets
        lifts = np.array(candidates) - self._base

        def mix(point: Array) -> Array:
            return np.asarray(
                self._base + point[count:, None] + np.tensordot(point[:count], lifts, 1)
            )

        def objective(point: Array) -> tuple[float, Array]:
            chances = probabilities(mix(point))
            errors = shares * (chances - targets)
            uneven, excess, shift = (
                point[:count] - 1 / count,
                point[:count].sum() - 1,
                point[count:],
            )
            loss = float(shares @ metrics.row_losses(self.rows.labels, chances.T))
            loss += (_SHARE_PRIOR * uneven @ uneven + _SUM_PRIOR * excess**2) / 2
            loss += _SHIFT_PRIOR * shift @ shift / 2
            slope = np.tensordot(lifts, errors, 2) + _SHARE_PRIOR * uneven + _SUM_PRIOR * excess
            return loss, np.append(slope, errors.sum(axis=1) + _SHIFT_PRIOR * shift)

        start = np.append(np.full(count, 1 / count), np.zeros(len(self._base)))
        bounds = np.array([(0, np.inf)] * count + [(-np.inf, np.inf)] * len(self._base))
        while True:
            point = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x
            # A part with no share at all costs nothing to fit or to score.
            slight = np.flatnonzero((point[:count] > 0) & (point[:count] < _SMALLEST_SHARE))
            if not len(slight):
                break
            bounds[slight[0]] = start[slight[0]] = 0
        bias = point[count:] + (1 - point[:count].sum()) * self._base[:, 0]
        return Blend(point[:count], bias, mix(point), self.loss(mix(point)))
