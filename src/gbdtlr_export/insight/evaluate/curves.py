"""What follows from sorting rows by their prediction: AUC, and the ROC and calibration curves."""

from math import nan

import numpy as np

from gbdtlr_export.measures.metrics import ratio
from gbdtlr_export.model.arrays import Array

_ROC_POINTS = 500
_CALIBRATION_BINS = 10
_Z = 1.959964


class Ranking:
    """One class's predicted probabilities, sorted for the rows in it and for the others."""

    def __init__(self, in_class: Array, probabilities: Array, weights: Array | None) -> None:
        self._positives = _Sorted(probabilities, weights, in_class)
        self._negatives = _Sorted(probabilities, weights, ~in_class)

    def auc(self) -> float:
        """The chance that a positive outranks a negative, with a tie counting half."""
        positives, negatives = self._positives, self._negatives
        beaten = negatives.below(positives.scores) + negatives.below(positives.scores, tied=True)
        return ratio((beaten * positives.weights).sum() / 2, positives.total * negatives.total)

    def roc_curve(self) -> tuple[Array, Array]:
        """False and true positive rates at thresholds spread over both kinds of row."""
        sides = self._negatives, self._positives
        cuts = np.unique(np.concatenate([side.quantiles(_ROC_POINTS) for side in sides]))
        # Both ends of a tie, which makes it the straight line that the AUC counts.
        cuts = np.union1d(cuts, np.nextafter(cuts, np.inf))[::-1]
        false, true = (1 - side.below(cuts) / (side.total or nan) for side in sides)
        return false, true

    def calibration_curve(self) -> tuple[Array, Array, Array]:
        """In bins of about equal weight: the mean prediction, the observed rate, and its interval.

        That is (2, bins): Wilson's 95% interval, for as many plain rows as are as precise.
        """
        sides = self._positives, self._negatives
        scores = np.concatenate([side.scores for side in sides])
        weights = np.concatenate([side.weights for side in sides])
        edges = _Sorted(scores, weights, weights > 0).quantiles(_CALIBRATION_BINS + 1)[1:-1]
        bins = np.searchsorted(edges, scores)
        is_positive = np.arange(len(scores)) < len(self._positives.scores)
        factors = 1, scores, is_positive, weights * is_positive, weights * ~is_positive
        sums = np.array([np.bincount(bins, weights * factor) for factor in factors])
        totals = sums[0, sums[0] > 0]
        predicted, rate, positive, negative = sums[1:, sums[0] > 0] / totals
        # The mean weight of a row of each kind. A kind that a bin lacks has that of all its rows.
        positive, negative = (
            np.divide(squares, share, out=np.full(len(rate), side.usual_weight), where=share > 0)
            for squares, share, side in zip(
                (positive, negative), (rate, 1 - rate), sides, strict=True
            )
        )
        spread = _Z**2 * ((1 - rate) * positive + rate * negative) / totals
        margin = np.sqrt(spread * (rate * (1 - rate)).clip(0) + spread**2 / 4)
        return predicted, rate, (rate + spread / 2 + np.outer([-1, 1], margin)) / (1 + spread)


class _Sorted:
    """The chosen rows' scores, ascending, with their weights."""

    def __init__(self, scores: Array, weights: Array | None, chosen: Array) -> None:
        self.scores = scores.compress(chosen)
        if weights is None:  # a plain sort is several times faster than finding the order
            self.scores.sort()
            self.weights = np.broadcast_to(1.0, len(self.scores))
            self._running = np.arange(len(self.scores) + 1.0)
        else:
            order = np.argsort(self.scores)
            self.scores, self.weights = self.scores[order], weights.compress(chosen)[order]
            self._running = np.append(0, np.cumsum(self.weights))
        self.total = float(self._running[-1])

    @property
    def usual_weight(self) -> float:
        return float(self.weights @ self.weights / self.total) if self.total else 1.0

    def below(self, cuts: Array, *, tied: bool = False) -> Array:
        """The weight of the scores below each cut, and of those on it if `tied`."""
        return self._running[np.searchsorted(self.scores, cuts, "right" if tied else "left")]

    def quantiles(self, count: int) -> Array:
        """Scores at even steps of weight, from the lowest to the highest."""
        steps = np.linspace(0, self.total, count if len(self.scores) else 0)
        return self.scores[np.searchsorted(self._running[1:], steps)]
