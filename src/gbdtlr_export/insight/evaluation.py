"""How good a model is on labelled rows."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gbdtlr_export.files import StrPath
from gbdtlr_export.inputs.labels import label_indices
from gbdtlr_export.insight.groups import group_rows
from gbdtlr_export.insight.plots import draw_evaluation
from gbdtlr_export.insight.quality import (
    Outcomes,
    Quality,
    checked_weights,
    quality_table,
    sampling_note,
    score_rows,
)
from gbdtlr_export.insight.shares import ColumnShares
from gbdtlr_export.insight.text import Report, json_ready, sections
from gbdtlr_export.measures.sampling import full_log_weights, negative_rate
from gbdtlr_export.model import Label, Model, require_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Report):
    """What `evaluate` found.

    Attributes
    ----------
    overall, seen, unseen
        All rows; those whose categories the model knows; those with one that it does not.
    groups
        The rows of each value of `by`, with None for missing.
    classes
        Each class against the rest, if there are more than two.
    shares
        Each column's share of missing and unseen values.
    """

    overall: Quality
    seen: Quality
    unseen: Quality
    by: str | None
    groups: dict[Any, Quality]
    classes: dict[Label, Quality]
    shares: ColumnShares
    upstream_negative_rate: float
    _model: Model
    _outcomes: Outcomes

    def plot(self, path: StrPath | None = None) -> "Figure":
        """Draw the ROC and calibration curves and feature importance, and save them if asked."""
        return draw_evaluation(self._model, self._outcomes, path)

    def to_dict(self) -> dict[str, Any]:
        found = asdict(self.overall) | {
            "model_id": self._model.id,
            "upstream_negative_rate": self.upstream_negative_rate,
            "seen": self.seen,
            "unseen": self.unseen,
            "by": self.by,
            "groups": [{"value": key} | asdict(each) for key, each in self.groups.items()],
            "classes": [{"class": key} | asdict(each) for key, each in self.classes.items()],
            "columns": self.shares.to_dict(),
        }
        return dict(json_ready(found))

    def __str__(self) -> str:
        rows: list[tuple[object, Quality]] = [("all rows", self.overall)]
        if self.unseen.rows:
            rows += [("no unseen category", self.seen), ("an unseen category", self.unseen)]
        rows += [(f"class {label}", each) for label, each in self.classes.items()]
        for value, each in self.groups.items():
            rows.append((f"{self.by} {'is missing' if value is None else f'= {value}'}", each))
        return sections(
            quality_table(f"Model {self._model.id[:12]}", rows),
            sampling_note(self.upstream_negative_rate),
            str(self.shares),
        )


def evaluate(
    model: Model,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    upstream_negative_rate: float | None = None,
    by: Any = None,
    optional: Collection[str] = (),
    threads: int | None = None,
) -> Evaluation:
    """Measure a classifier's normalized entropy, calibration, log loss and AUC.

    Parameters
    ----------
    X, y
        Rows that the model was not trained on, in any accepted container, and their labels.
    sample_weight
        A weight per row, for every measure. Row counts and column shares are not weighted.
    upstream_negative_rate
        The share of negatives that these rows kept; the measures are then those of the full log.
        It is required if the model has ever learned from a sampled log, and otherwise 1.
    by
        Also measure each group of rows: the name of any column of `X`, or a value per row.
    optional, threads
        As in `Scorer`.
    """
    from gbdtlr_export.inputs.tables import open_table

    require_model(model)
    rate = negative_rate(upstream_negative_rate, model)
    table, classes = open_table(X), model.classes
    weights = checked_weights(sample_weight, table.rows)
    labels = label_indices(classes, y, table.rows)
    weights = full_log_weights(labels, rate, weights)
    groups = {} if by is None else group_rows(model.schema, table, by)
    predictions, shares, has_unseen = score_rows(
        model, table, optional, threads, full_log_weights(labels, rate)
    )
    outcomes = Outcomes.checked(labels, predictions, weights)
    overall = outcomes.quality()

    def measure(rows: Any) -> Quality:
        return overall if len(rows) == table.rows else outcomes.take(rows).quality()

    each_class = outcomes.each_class() if model.outputs > 2 else {}
    return Evaluation(
        overall=overall,
        seen=measure(np.flatnonzero(~has_unseen)),
        unseen=measure(np.flatnonzero(has_unseen)),
        by=by if by is None or isinstance(by, str) else "group",
        groups={value: measure(rows) for value, rows in groups.items()},
        classes={classes[at]: each.quality() for at, each in each_class.items() if classes},
        shares=shares,
        upstream_negative_rate=rate,
        _model=model,
        _outcomes=outcomes,
    )
