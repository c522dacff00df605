"""Comparing a live model with a candidate, and deciding whether to promote it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from math import nan
from statistics import NormalDist
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.insight.diff.changes import (
    Change,
    interface_changes,
    weights_differ,
)
from gbdtlr_export.insight.diff.routes import trees_differ
from gbdtlr_export.insight.evaluate.quality import (
    Outcomes,
    Quality,
    quality_text,
    read_rows,
    sampling_note,
)
from gbdtlr_export.insight.text import Report, aligned, counted, number, sections
from gbdtlr_export.measures import metrics
from gbdtlr_export.measures.json_data import json_ready
from gbdtlr_export.measures.sampling import negative_rate
from gbdtlr_export.model import Model, require_model
from gbdtlr_export.model.arrays import Array

_CONFIDENCE = 0.95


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
    `interval` is its 95% confidence interval.
    """

    a: Quality
    b: Quality
    entropy_change: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Check:
    """One of the caller's limits. A value that could not be measured is NaN, and fails."""

    name: str
    value: float
    limit: float
    ok: bool


@dataclass(frozen=True, repr=False)
class Diff(Report):
    """What `diff` found.

    Attributes
    ----------
    is_child
        Whether `b` was refitted from `a`.
    shift, quality
        None without rows or labels, or if a breaking change keeps one model from scoring them.
    """

    a_id: str
    b_id: str
    is_child: bool
    trees_changed: bool
    weights_changed: bool
    changes: list[Change]
    shift: ScoreShift | None = None
    quality: QualityChange | None = None
    checks: tuple[Check, ...] = ()
    upstream_negative_rate: float = 1.0

    @property
    def ok(self) -> bool:
        """Whether `b` can replace `a`: it breaks no caller, and is within every limit."""
        return not self.is_breaking and all(check.ok for check in self.checks)

    @property
    def is_breaking(self) -> bool:
        return any(change.breaking for change in self.changes)

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, **json_ready(self)}

    def __str__(self) -> str:
        changes = [("BREAKING" if c.breaking else "harmless", c.text) for c in self.changes]
        checks = [
            (check.name, number(check.value), f"{check.limit:g}", "ok" if check.ok else "FAILED")
            for check in self.checks
        ]
        return sections(
            self._identity(),
            aligned((), changes, "<<"),
            sampling_note(self.upstream_negative_rate),
            _shift_text(self.shift) if self.shift else "",
            _change_text(self.quality) if self.quality else "",
            aligned(("Check", "value", "limit", ""), checks, "<>><") if checks else "",
            self._verdict(),
        )

    def _identity(self) -> str:
        if self.a_id == self.b_id:
            changed = "They are the same model."
        elif self.trees_changed:
            changed = "The trees changed."
        elif self.weights_changed:
            changed = "The trees are the same; the weights changed."
        else:
            changed = "The trees and the weights are the same."
        origin = ", refitted from A" if self.is_child else ""
        return f"A  {self.a_id[:12]}\nB  {self.b_id[:12]}{origin}\n{changed}"

    def _verdict(self) -> str:
        faults = ["would break callers of A"] * self.is_breaking
        faults += [f"fails the limit on {check.name}" for check in self.checks if not check.ok]
        if faults:
            return f"FAILED: B {' and '.join(faults)}."
        limits = " and is within the limits" if self.checks else "; no limits were set"
        return f"OK: B breaks no caller of A{limits}."


def diff(
    a: Model,
    b: Model,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    upstream_negative_rate: float | None = None,
    max_entropy_increase: float | None = None,
    max_calibration_error: float | None = None,
    max_score_shift: float | None = None,
    optional: Collection[str] = (),
    threads: int | None = None,
) -> Diff:
    """Compare the live model `a` with the candidate `b`.

    Parameters
    ----------
    X, y, sample_weight
        Rows that neither model was trained on, their labels and their weights.
    upstream_negative_rate
        As in `evaluate`. With rows, it is required if either model has learned from a sampled log.
    max_entropy_increase
        The most by which the normalized entropy of `b` may exceed that of `a`. Needs labels.
    max_calibration_error
        The furthest from 1 that the calibration of `b` may be. Needs labels.
    max_score_shift
        The most by which a prediction may move, on average. Needs rows.
    optional, threads
        As in `Scorer`.
    """
    require_model(a)
    require_model(b)
    if X is None and not (y is None and sample_weight is None and max_score_shift is None):
        raise InputError("Labels, weights and a limit on score shift need rows. Give the data too.")
    if y is None and not (max_entropy_increase is None and max_calibration_error is None):
        raise InputError("A limit on entropy or calibration needs labelled rows. Give labels too.")
    if y is None and upstream_negative_rate not in (None, 1):
        raise InputError("Undoing the sampling of negatives needs labelled rows. Give labels too.")
    changed = trees_differ(a, b), weights_differ(a, b), interface_changes(a, b)
    found = Diff(a.id, b.id, b.parent_id == a.id, *changed)

    if X is not None:
        from gbdtlr_export.scoring import Scorer

        rate = negative_rate(upstream_negative_rate, a, b)
        table, labels, weights = read_rows(X, y, sample_weight, a.classes, rate)
        found = replace(found, upstream_negative_rate=rate)

        def predict(model: Model) -> Array:
            scorer = Scorer(model, threads=threads, optional=optional)
            return scorer.predict(table).reshape(table.rows, -1)

        before, after = predict(a), None
        try:
            after = predict(b) if (a.classes, a.outputs) == (b.classes, b.outputs) else None
        except InputError:
            # After a breaking change the rows may not suit `b`. The report then shows that change.
            if not found.is_breaking:
                raise
        if after is not None:
            found = replace(found, shift=_score_shift(after - before, weights))
            if labels is not None:
                pair = (Outcomes.checked(labels, each, weights) for each in (before, after))
                found = replace(found, quality=_quality_change(*pair))

    entropy_change = found.quality.entropy_change if found.quality else nan
    calibration = found.quality.b.calibration if found.quality else nan
    limits = (
        ("entropy increase", entropy_change, max_entropy_increase),
        ("calibration error", abs(calibration - 1), max_calibration_error),
        ("score shift", found.shift.mean if found.shift else nan, max_score_shift),
    )
    checks = [
        Check(name, value, float(most), bool(value <= most))
        for name, value, most in limits
        if most is not None
    ]
    return replace(found, checks=tuple(checks))


def _score_shift(differences: Array, weights: Array | None) -> ScoreShift:
    moves = np.abs(differences).max(axis=1)
    quantiles = np.quantile(moves, [0.5, 0.99, 1], method="inverted_cdf", weights=weights)
    return ScoreShift(len(moves), float(np.average(moves, weights=weights)), *quantiles.tolist())


def _quality_change(a: Outcomes, b: Outcomes) -> QualityChange:
    before, after = a.quality(), b.quality()
    change = after.normalized_entropy - before.normalized_entropy
    labels = a.labels
    weights = np.ones(len(labels)) if a.weights is None else a.weights
    # The change is a ratio of two means over the same rows, so its standard error comes from the
    # delta method. Taking each row's difference in loss cancels the noise common to both models.
    rates = metrics.class_totals(labels, weights) / weights.sum()
    base_losses = -np.log(np.where(rates > 0, rates, 1))[labels]
    losses_a, losses_b = (metrics.row_losses(labels, each.probabilities) for each in (a, b))
    influences = weights * (losses_b - losses_a - change * base_losses)
    error = metrics.ratio(np.sqrt(np.square(influences).sum()), (weights * base_losses).sum())
    margin = NormalDist().inv_cdf((1 + _CONFIDENCE) / 2) * error
    return QualityChange(before, after, change, (change - margin, change + margin))


def _shift_text(shift: ScoreShift) -> str:
    return (
        f"On {counted(shift.rows, 'row')}, predictions move by {shift.mean:.3g} on average "
        f"(median {shift.median:.3g}, 99th percentile {shift.p99:.3g}, most {shift.max:.3g})."
    )


def _change_text(quality: QualityChange) -> str:
    low, high = quality.interval
    verdict = "B is worse" if low > 0 else "B is better" if high < 0 else "no clear difference"
    return (
        f"{quality_text('Model', [('A', quality.a), ('B', quality.b)])}\n"
        f"Normalized entropy changes by {number(quality.entropy_change, '+.4f')} "
        f"({_CONFIDENCE:.0%} interval {number(low, '+.4f')} to {number(high, '+.4f')}): {verdict}."
    )
