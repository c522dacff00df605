"""`evaluate` and its report."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.files import StrPath
from gbdtlr_export.insight.column_shares import ColumnShares
from gbdtlr_export.insight.evaluate.plots import draw
from gbdtlr_export.insight.evaluate.quality import (
    Outcomes,
    Quality,
    quality_text,
    read_rows,
    require_probabilities,
    sampling_note,
    taken,
)
from gbdtlr_export.insight.evaluate.slices import by_name, group_numbers, slice_name, slice_rows
from gbdtlr_export.insight.text import Report, sections
from gbdtlr_export.measures.json_data import json_ready
from gbdtlr_export.measures.sampling import full_log_weights, negative_rate
from gbdtlr_export.model import Label, Model, require_model
from gbdtlr_export.model.arrays import Array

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
        The slices: the rows of each value of `by`, with None for missing.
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
        return draw(f"Model {self._model.id[:12]}", self._model, {"": self._outcomes}, path)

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
        rows += [(slice_name(self.by, value), each) for value, each in self.groups.items()]
        return sections(
            quality_text(f"Model {self._model.id[:12]}", rows),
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
    group: Any = None,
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
        Also measure each slice of the rows: the name of any column of `X`, or a value per row.
    group
        Also measure the AUC within groups, such as users or requests. It is given as `by` is.
    optional, threads
        As in `Scorer`.
    """
    from gbdtlr_export.inputs.narrow_encoder import NarrowEncoder
    from gbdtlr_export.scoring import Scorer

    require_model(model)
    if y is None:
        raise InputError("The labels are missing. Give `y` one for each row.")
    rate, classes = negative_rate(upstream_negative_rate, model), model.classes
    table, labels, weights = read_rows(X, y, sample_weight, classes, rate)
    slices = {} if by is None else slice_rows(model.schema, table, by)
    groups = group_numbers(model.schema, table, group)

    narrow, stop = NarrowEncoder(model, optional), 0
    scorer, shares = Scorer(narrow.model, threads=threads), ColumnShares(narrow.model)
    predictions, has_unseen = np.empty((table.rows, model.outputs)), np.empty(table.rows, bool)
    for rows in narrow.batches(table):
        start, stop = stop, stop + len(rows)
        repeats = full_log_weights(labels[start:stop], rate)
        predictions[start:stop] = scorer.predict_encoded(rows)
        has_unseen[start:stop] = shares.update(rows, repeats)
    require_probabilities(predictions)
    outcomes = Outcomes(labels, predictions, weights, groups)
    overall = outcomes.quality()

    def measure(rows: Array) -> Quality:
        return overall if len(rows) == table.rows else taken(outcomes, rows).quality()

    each_class = outcomes.each_class() if model.outputs > 2 else {}
    return Evaluation(
        overall=overall,
        seen=measure(np.flatnonzero(~has_unseen)),
        unseen=measure(np.flatnonzero(has_unseen)),
        by=by_name(by),
        groups={value: measure(rows) for value, rows in slices.items()},
        classes={classes[at]: each.quality() for at, each in each_class.items() if classes},
        shares=shares,
        upstream_negative_rate=rate,
        _model=model,
        _outcomes=outcomes,
    )
