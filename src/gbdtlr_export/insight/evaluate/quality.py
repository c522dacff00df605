"""Labelled rows, and the measures of predictions for them. `diff` uses these too."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from math import isnan, nan
from statistics import fmean
from typing import TYPE_CHECKING, Any

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.labels import label_indices, row_weights
from gbdtlr_export.insight.evaluate.curves import Ranking
from gbdtlr_export.insight.text import aligned, number
from gbdtlr_export.measures import metrics
from gbdtlr_export.measures.sampling import full_log_weights
from gbdtlr_export.model import Label
from gbdtlr_export.model.arrays import Array

if TYPE_CHECKING:
    from gbdtlr_export.inputs.tables import Table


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


def quality_text(title: str, qualities: list[tuple[object, Quality]]) -> str:
    header = (title, "rows", "norm. entropy", "calibration", "log loss", "AUC")
    rows = [(name, f"{q.rows:,}", *map(number, astuple(q)[1:])) for name, q in qualities]
    return aligned(header, rows)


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
        """The rows sorted by prediction. Only for two classes."""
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


def read_rows(
    X: Any, y: Any, sample_weight: Any, classes: Sequence[Label] | None, rate: float
) -> tuple["Table", Any, Array | None]:
    """The opened table, each label's class position if there are labels, and the rows' weights.

    The weights include the correction for keeping only a share `rate` of the negatives.
    """
    from gbdtlr_export.inputs.tables import open_table

    table = open_table(X)
    if table.rows == 0:
        raise InputError("The data has no rows, so there is nothing to measure. Pass some.")
    weights = row_weights(sample_weight, table.rows)
    if weights is not None and not weights.any():
        raise InputError("Every weight is zero, so there is nothing to measure. Weigh some rows.")
    if y is None:
        return table, None, weights
    labels = label_indices(classes, y, table.rows)
    return table, labels, full_log_weights(labels, rate, weights)


def sampling_note(rate: float) -> str:
    note = f"These rows kept a share of {rate:g} of the negatives. Measures are of the full log."
    return note if rate < 1 else ""
