"""Comparing a live model with a candidate, and deciding whether to promote it."""

from collections.abc import Collection
from dataclasses import replace
from math import isnan
from typing import TYPE_CHECKING, Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.insight.diff.changes import interface_changes, weights_differ
from gbdtlr_export.insight.diff.comparison import Comparison
from gbdtlr_export.insight.diff.limits import MEASURES, overall_checks, slice_checks
from gbdtlr_export.insight.diff.report import Diff, Slice
from gbdtlr_export.insight.diff.routes import trees_differ
from gbdtlr_export.insight.evaluate.quality import (
    are_probabilities,
    read_rows,
    require_probabilities,
    taken,
)
from gbdtlr_export.insight.evaluate.slices import by_name, group_numbers, named_cells, slice_rows
from gbdtlr_export.insight.text import counted
from gbdtlr_export.measures.sampling import negative_rate
from gbdtlr_export.model import Model, require_model
from gbdtlr_export.model.arrays import Array

if TYPE_CHECKING:
    from gbdtlr_export.inputs.tables import Table


def diff(
    a: Any,
    b: Model,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    upstream_negative_rate: float | None = None,
    by: Any = None,
    group: Any = None,
    max_entropy_increase: float | None = None,
    max_calibration_error: float | None = None,
    max_score_shift: float | None = None,
    max_grouped_auc_decrease: float | None = None,
    optional: Collection[str] = (),
    threads: int | None = None,
) -> Diff:
    """Compare the live model `a` with the candidate `b`.

    Parameters
    ----------
    a
        A `Model`, or any other model's predictions for `X`: a column's name, or one for each row.
    X, y, sample_weight
        Rows that neither model was trained on, their labels and their weights.
    upstream_negative_rate
        As in `evaluate`. With rows, it is required if either model has learned from a sampled log.
    by, group
        As in `evaluate`. The limits hold in each slice too, as far as its rows can tell.
    max_entropy_increase
        The most by which the normalized entropy of `b` may exceed that of `a`. Needs labels.
    max_calibration_error
        The furthest from 1 that the calibration of `b` may be. Needs labels.
    max_score_shift
        The most by which a prediction may move, on average. Needs rows.
    max_grouped_auc_decrease
        The most by which the grouped AUC of `b` may fall short of that of `a`. Needs `group`.
    optional, threads
        As in `Scorer`.
    """
    is_baseline = X is not None and hasattr(a, "__len__") and not hasattr(a, "predict")
    models = [b] if is_baseline else [a, b]
    for model in models:
        require_model(model)
    given = max_entropy_increase, max_calibration_error, max_score_shift, max_grouped_auc_decrease
    limits = {name: float(v) for name, v in zip(MEASURES, given, strict=True) if v is not None}
    for name, limit in limits.items():
        if isnan(limit):
            raise InputError(f"The limit on {name} is NaN. Give a number, or leave it out.")
    if X is None and any(v is not None for v in (y, sample_weight, by, max_score_shift)):
        raise InputError(
            "Labels, weights, slices and a limit on score shift need rows. Give the data too."
        )
    if y is None and (limits.keys() - {"score shift"} or group is not None):
        raise InputError(
            "Entropy, calibration or grouped AUC needs labelled rows. Give labels too."
        )
    if y is None and upstream_negative_rate not in (None, 1):
        raise InputError("Undoing the sampling of negatives needs labelled rows. Give labels too.")
    if group is None and max_grouped_auc_decrease is not None:
        raise InputError("A limit on grouped AUC needs groups. Give `group` (--group) too.")
    if is_baseline:
        name = a if isinstance(a, str) else "the scores given"
        found = Diff(None, b.id, False, None, None, [], baseline=name)
    else:
        changed = trees_differ(a, b), weights_differ(a, b), interface_changes(a, b)
        found = Diff(a.id, b.id, b.parent_id == a.id, *changed)
    if X is None:
        return found

    from gbdtlr_export.scoring import Scorer

    rate, first = negative_rate(upstream_negative_rate, *models), models[0]
    table, labels, weights = read_rows(X, y, sample_weight, first.classes, rate)
    slices = {} if by is None else slice_rows(first.schema, table, by)
    groups = group_numbers(first.schema, table, group)
    found = replace(found, upstream_negative_rate=rate, by=by_name(by))

    def predict(model: Model) -> Array:
        scorer = Scorer(model, threads=threads, optional=optional)
        predictions = scorer.predict(table).reshape(table.rows, -1)
        if labels is not None:
            require_probabilities(predictions)
        return predictions

    before, after = _baseline(a, b, table) if is_baseline else predict(a), None
    is_on_one_scale = not is_baseline or b.classes is None or are_probabilities(before)
    if not is_on_one_scale and limits.keys() & {"entropy increase", "score shift"}:
        raise InputError(
            "The baseline's scores are not all from 0 to 1, so they only rank. For a limit on "
            "entropy or on score shift, give probabilities."
        )
    try:
        after = predict(b) if (first.classes, first.outputs) == (b.classes, b.outputs) else None
    except InputError:
        # After a breaking change the rows may not suit `b`. The report then shows that change.
        if not found.is_breaking:
            raise
    if after is None:
        return replace(found, checks=tuple(overall_checks(None, limits)))

    whole = Comparison(before, after, labels, weights, groups, is_on_one_scale)
    checks = tuple(overall_checks(whole, limits))

    def compared(value: Any, rows: Array) -> Slice:
        part = taken(whole, rows)
        own = tuple(slice_checks(part, checks, len(slices)))
        return Slice(value, len(rows), part.shift, part.quality, own)

    return replace(
        found,
        shift=whole.shift,
        quality=whole.quality,
        checks=checks,
        slices=tuple(map(compared, slices, slices.values())),
        _plotted=(b, whole),
    )


def _baseline(given: Any, model: Model, table: "Table") -> Array:
    """(rows, outputs): another model's scores, from a column's name or the scores themselves."""
    if isinstance(given, str):
        purpose = "of scores to compare with (a saved model must be loaded first)"
        given = named_cells(model.schema, table, given, purpose)
    try:
        scores = np.asarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"A baseline score is not a number ({error}). Give numbers.") from None
    scores = scores[:, None] if scores.ndim == 1 else scores
    if (
        model.classes
        and len(model.classes) == 2
        and scores.shape == (table.rows, 3 - model.outputs)
    ):
        scores = scores[:, 1:] if model.outputs == 1 else np.hstack((1 - scores, scores))
    if scores.shape != (table.rows, model.outputs):
        raise InputError(
            f"The baseline's scores have the shape {scores.shape}, and the candidate's "
            f"{table.rows, model.outputs}. Give each row one or, for several classes, one for each."
        )
    if lacking := np.count_nonzero(~np.isfinite(scores).all(axis=1)):
        raise InputError(
            f"The baseline's score is missing or infinite in {counted(int(lacking), 'row')}. "
            "Leave such rows out."
        )
    return scores
