"""Labelled rows, and the measures of predictions for them. `diff` uses these too."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields, replace
from math import isnan, nan
from statistics import fmean
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.labels import label_indices, row_weights
from gbdtlr_export.insight.evaluate.curves import Ranking
from gbdtlr_export.insight.evaluate.grouped_auc import group_areas
from gbdtlr_export.insight.text import aligned, check_rows, number
from gbdtlr_export.lazy import lazy
from gbdtlr_export.measures import metrics
from gbdtlr_export.measures.sampling import full_log_weights
from gbdtlr_export.model import Label
from gbdtlr_export.model.arrays import Array

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    from gbdtlr_export.inputs.tables import Table

_Record = TypeVar("_Record", bound="DataclassInstance")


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


@dataclass(frozen=True)
class GroupedQuality(Quality):
    """`ranked_groups` have an AUC of their own. `grouped_auc` is its mean over their rows."""

    grouped_auc: float
    ranked_groups: int


def quality_text(title: str, qualities: list[tuple[object, Quality]]) -> str:
    header = (
        title,
        "rows",
        "norm. entropy",
        "calibration",
        "log loss",
        "AUC",
        "grouped AUC",
        "of groups",
    )
    rows = [[name, f"{q.rows:,}", *map(number, astuple(q)[1:5])] for name, q in qualities]
    for cells, (_, each) in zip(rows, qualities, strict=True):
        if isinstance(each, GroupedQuality):
            cells += (number(each.grouped_auc), f"{each.ranked_groups:,}")
    return aligned(header[: len(rows[0])], rows)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Class positions, the (n, outputs) probabilities predicted for them, and the rows' weights.

    `groups` has a number for each row. Unless they `are_probabilities`, the predictions only rank.
    """

    labels: Array
    probabilities: Array
    weights: Array | None
    groups: Array | None = None
    are_probabilities: bool = True

    def each_class(self) -> dict[int, "Outcomes"]:
        """Each class against the rest, by its position; of two classes, only the second."""
        columns = self.probabilities.T
        return {
            at: replace(
                self,
                labels=self.labels == at,
                probabilities=columns[min(at, len(columns) - 1), :, None],
            )
            for at in (range(len(columns)) if len(columns) > 2 else [1])
        }

    def ranking(self) -> Ranking:
        """The rows sorted by prediction. Only for two classes."""
        return Ranking(self.labels == 1, self.probabilities[:, -1], self.weights)

    @lazy
    def ranked_groups(self) -> tuple[Array, Array]:
        """The AUC and the weight of each group that has rows of more than one class."""
        assert self.groups is not None
        groups = self.groups
        if groups.max(initial=0) > 2 * len(groups):  # as in a slice, which has few of them
            groups = np.unique(groups, return_inverse=True)[1]
        areas = np.array(
            [
                group_areas(each.labels, each.probabilities[:, 0], self.weights, groups)
                for each in self.each_class().values()
            ]
        )
        is_ranked = ~np.isnan(areas).all(axis=0)
        sizes = np.bincount(groups, self.weights).astype(np.float64)
        return np.nanmean(areas[:, is_ranked], axis=0), sizes[is_ranked]

    def quality(self) -> Quality:
        given, loss, calibration = (self.labels, self.probabilities, self.weights), nan, nan
        if self.are_probabilities:
            loss, calibration = metrics.log_loss(*given), metrics.calibration(*given)
        areas = [each.ranking().auc() for each in self.each_class().values()]
        found = Quality(
            rows=len(self.labels),
            normalized_entropy=metrics.ratio(loss, metrics.entropy(self.labels, self.weights)),
            calibration=calibration,
            log_loss=loss,
            auc=fmean([area for area in areas if not isnan(area)] or [nan]),
        )
        if self.groups is None:
            return found
        within, sizes = self.ranked_groups
        mean = metrics.ratio(float(within @ sizes), sizes.sum())
        return GroupedQuality(**vars(found), grouped_auc=mean, ranked_groups=len(sizes))


def taken(record: _Record, rows: Array) -> _Record:
    """A dataclass whose arrays have an item for each row, with only these rows."""
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    arrays = {name: each for name, each in values.items() if isinstance(each, np.ndarray)}
    return replace(record, **{name: each.take(rows, axis=0) for name, each in arrays.items()})


def are_probabilities(predictions: Array) -> bool:
    return bool(predictions.min() >= 0 and predictions.max() <= 1 + 1e-9)  # sums of fractions round


def require_probabilities(predictions: Array) -> None:
    if not are_probabilities(predictions):
        raise InputError(
            "The model's predictions are not probabilities, so they have no log loss. "
            "Use a model trained with a logistic or softmax objective."
        )


def read_rows(
    X: Any, y: Any, sample_weight: Any, classes: Sequence[Label] | None, rate: float
) -> tuple["Table", Any, Array | None]:
    """The opened table, each label's class position if there are labels, and the rows' weights.

    The weights include the correction for keeping only a share `rate` of the negatives.
    """
    from gbdtlr_export.inputs.tables import open_table

    table = open_table(X)
    check_rows(table.rows)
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
