"""A model's predictions for labelled rows, and the measures of them."""

from collections.abc import Collection
from dataclasses import dataclass
from math import isnan, nan
from statistics import fmean
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.labels import row_weights
from gbdtlr_export.insight.ranking import Ranking
from gbdtlr_export.insight.shares import ColumnShares
from gbdtlr_export.insight.text import number, table
from gbdtlr_export.measures import metrics
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array, batch_bounds

_VALUES_PER_BATCH = 1 << 20


@dataclass(frozen=True)
class Quality:
    """The measures of some rows. One that the rows leave undefined is NaN.

    With more than two classes, `calibration` is that of the class furthest from 1, and `auc` is
    the mean of each class's against the rest.
    """

    rows: int
    normalized_entropy: float
    calibration: float
    log_loss: float
    auc: float


def quality_table(title: str, qualities: list[tuple[object, Quality]]) -> str:
    header = (title, "rows", "norm. entropy", "calibration", "log loss", "AUC")
    rows = [
        (
            name,
            f"{q.rows:,}",
            *map(number, (q.normalized_entropy, q.calibration, q.log_loss, q.auc)),
        )
        for name, q in qualities
    ]
    return table(header, rows)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Class positions, the (n, outputs) probabilities predicted for them, and the rows' weights."""

    labels: Array
    probabilities: Array
    weights: Array | None

    @classmethod
    def checked(cls, labels: Array, predictions: Array, weights: Array | None) -> "Outcomes":
        if predictions.min() < 0 or predictions.max() > 1 + 1e-9:  # sums of fractions round
            raise InputError(
                "The model's predictions are not probabilities, so they have no log loss. "
                "Use a model trained with a logistic or softmax objective."
            )
        return cls(labels, predictions, weights)

    def take(self, rows: Array) -> "Outcomes":
        weights = None if self.weights is None else self.weights[rows]
        return Outcomes(self.labels[rows], self.probabilities.take(rows, axis=0), weights)

    def each_class(self) -> dict[int, "Outcomes"]:
        """Each class against the rest, by its position; of two classes, only the second."""
        columns = self.probabilities.T
        return {
            at: Outcomes(
                self.labels == at, columns[min(at, len(columns) - 1), :, None], self.weights
            )
            for at in (range(len(columns)) if len(columns) > 2 else [1])
        }

    def ranking(self) -> Ranking:
        """For two classes."""
        return Ranking(self.labels == 1, self.probabilities[:, -1], self.weights)

    def quality(self) -> Quality:
        loss = metrics.log_loss(self.labels, self.probabilities, self.weights)
        areas = [each.ranking().auc() for each in self.each_class().values()]
        return Quality(
            rows=len(self.labels),
            normalized_entropy=metrics.ratio(loss, metrics.entropy(self.labels, self.weights)),
            calibration=metrics.calibration(self.labels, self.probabilities, self.weights),
            log_loss=loss,
            auc=fmean([area for area in areas if not isnan(area)] or [nan]),
        )


def checked_weights(sample_weight: Any, rows: int) -> Array | None:
    """The rows' weights, once it is clear that there is something to measure."""
    if rows == 0:
        raise InputError("The data has no rows, so there is nothing to measure. Pass some.")
    weights = row_weights(sample_weight, rows)
    if weights is not None and not weights.any():
        raise InputError("Every weight is zero, so there is nothing to measure. Weigh some rows.")
    return weights


def sampling_note(rate: float) -> str:
    if rate == 1:
        return ""
    return f"These rows kept a share of {rate:g} of the negatives. Measures are of the full log."


def score_rows(
    model: Model,
    X: Any,
    optional: Collection[str],
    threads: int | None,
    repeats: Array | None = None,
) -> tuple[Array, ColumnShares, Array]:
    """The (n, outputs) predictions, the columns' shares, and which rows have an unseen category."""
    from gbdtlr_export.inputs.binding import bind
    from gbdtlr_export.scoring import Scorer

    bound = bind(model.schema, X, optional)
    scorer, shares = Scorer(model, threads=threads), ColumnShares(model)
    predictions, has_unseen = np.empty((bound.rows, model.outputs)), np.empty(bound.rows, bool)
    batch = max(_VALUES_PER_BATCH // len(model.feature_names), 256)
    for start, stop in batch_bounds(bound.rows, batch):
        rows = bound.encode(start, stop)
        predictions[start:stop] = scorer.predict_encoded(rows)
        has_unseen[start:stop] = shares.update(
            rows, None if repeats is None else repeats[start:stop]
        )
    return predictions, shares, has_unseen
