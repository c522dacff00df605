"""Two models' predictions for the same rows: how far they differ, and how sure that is."""

from dataclasses import dataclass
from math import inf, nan
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from gbdtlr_export.insight.evaluate.quality import Outcomes, Quality
from gbdtlr_export.lazy import lazy
from gbdtlr_export.measures import metrics
from gbdtlr_export.model.arrays import Array

CONFIDENCE = 0.95
_FEWEST_FOR_AN_ERROR = 10


@dataclass(frozen=True)
class ScoreShift:
    """How far predictions move. With several outputs, a row's largest move counts."""

    rows: int
    mean: float
    median: float
    p99: float
    max: float


@dataclass(frozen=True)
class QualityChange:
    """Both models on the same labelled rows.

    `entropy_change` is the normalized entropy of `b` less that of `a`, so negative is better.
    `interval` is its 95% confidence interval. With groups, there are the same for the grouped AUC.
    """

    a: Quality
    b: Quality
    entropy_change: float
    interval: tuple[float, float]
    grouped_auc_change: float | None = None
    grouped_auc_interval: tuple[float, float] | None = None


class Estimate(NamedTuple):
    """A measure of which less is better, and its standard error.

    `evidence` is how many rows or groups that error rests on.
    """

    value: float
    error: float = nan
    evidence: float = inf

    def interval(self) -> tuple[float, float]:
        margin = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) * self.error
        return self.value - margin, self.value + margin

    def is_clearly_above(self, level: float, errors: float) -> bool:
        return self.evidence >= _FEWEST_FOR_AN_ERROR and self.value - errors * self.error > level


@dataclass(frozen=True, eq=False)
class Comparison:
    """The (rows, outputs) predictions of A and of B, with what is known of the rows.

    `is_on_one_scale` is false if A's are scores that only rank.
    """

    before: Array
    after: Array
    labels: Array | None
    weights: Array | None
    groups: Array | None
    is_on_one_scale: bool = True

    @lazy
    def outcomes(self) -> tuple[Outcomes, Outcomes]:
        assert self.labels is not None
        a = Outcomes(self.labels, self.before, self.weights, self.groups, self.is_on_one_scale)
        return a, Outcomes(self.labels, self.after, self.weights, self.groups)

    @lazy
    def quality(self) -> QualityChange | None:
        if self.labels is None:
            return None
        entropy, auc = self.entropy_increase(), None
        if self.groups is not None:
            decrease = self.grouped_auc_decrease()
            auc = decrease._replace(value=0 - decrease.value)
        return QualityChange(
            *self._qualities,
            entropy.value,
            entropy.interval(),
            auc and auc.value,
            auc and auc.interval(),
        )

    @lazy
    def shift(self) -> ScoreShift | None:
        if not (self.is_on_one_scale and self._sizes.any()):
            return None
        moves = self._moves
        quantiles = np.quantile(moves, [0.5, 0.99, 1], method="inverted_cdf", weights=self.weights)
        return ScoreShift(len(moves), self.score_shift().value, *quantiles.tolist())

    def score_shift(self) -> Estimate:
        return _mean(self._moves, self._sizes)

    def entropy_increase(self) -> Estimate:
        (a, b), (before, after), weights = self.outcomes, self._qualities, self._sizes
        if np.isnan(change := after.normalized_entropy - before.normalized_entropy):
            return Estimate(nan)
        # The change is a ratio of two means over the same rows, so its standard error comes from
        # the delta method. Each row's difference in loss cancels the noise common to both models.
        rates = metrics.class_totals(a.labels, weights) / weights.sum()
        base_losses = -np.log(np.where(rates > 0, rates, 1))[a.labels]
        losses_a, losses_b = (metrics.row_losses(a.labels, each.probabilities) for each in (a, b))
        influences = weights * (losses_b - losses_a - change * base_losses)
        error = metrics.ratio(np.sqrt(np.square(influences).sum()), (weights * base_losses).sum())
        rows = metrics.class_totals(a.labels, weights > 0)
        return Estimate(change, error, rows.sum() - rows.max())

    def grouped_auc_decrease(self) -> Estimate:
        (before, sizes), (after, _) = (each.ranked_groups for each in self.outcomes)
        return _mean(before - after, sizes)

    def calibration_error(self) -> Estimate:
        """Of the class furthest from 1. With no positives it is infinite."""
        if not self._sizes.any():
            return Estimate(nan)
        each_class = self.outcomes[1].each_class().values()
        found = [
            _calibration_error(o.labels, o.probabilities[:, 0], self._sizes) for o in each_class
        ]
        return max([each for each in found if each.value < inf] or found)

    @lazy
    def _qualities(self) -> tuple[Quality, Quality]:
        return self.outcomes[0].quality(), self.outcomes[1].quality()

    @lazy
    def _sizes(self) -> Array:
        return np.ones(len(self.after)) if self.weights is None else self.weights

    @lazy
    def _moves(self) -> Array:
        return np.asarray(np.abs(self.after - self.before).max(axis=1))


def _mean(values: Array, weights: Array) -> Estimate:
    mean = metrics.ratio(float(weights @ values), weights.sum())
    error = metrics.ratio(float(np.linalg.norm(weights * (values - mean))), weights.sum())
    error = error if len(values) > 1 else nan
    return Estimate(mean, error, metrics.ratio(weights.sum() ** 2, float(weights @ weights)))


def _calibration_error(in_class: Array, chances: Array, weights: Array) -> Estimate:
    observed, predicted = weights @ in_class, weights @ chances
    if not observed:
        return Estimate(inf if predicted else nan, 0, predicted / weights[weights > 0].min())
    # The variance that was seen, or if larger the one expected: few positives understate it.
    expected = weights @ (chances * (1 - chances)) * (weights**2 @ in_class) / observed
    error = np.sqrt(max(np.square(weights * (in_class - chances)).sum(), expected))
    return Estimate(float(abs(predicted / observed - 1)), float(error / observed))
