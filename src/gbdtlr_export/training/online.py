"""Updating a model's regression from new rows, one row at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from math import exp, inf, isfinite, log, sqrt
from typing import Any

import numpy as np
from numba import float64

from gbdtlr_export.errors import InputError, UnsupportedError
from gbdtlr_export.inputs.binding import bind
from gbdtlr_export.inputs.labels import label_indices, row_weights
from gbdtlr_export.jit import kernel, reads, writes
from gbdtlr_export.measures.metrics import calibration, class_totals, entropy, ratio, row_losses
from gbdtlr_export.model import Model, require_model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring import Scorer
from gbdtlr_export.training.checks import check_rate, is_positive
from gbdtlr_export.training.ridge import probabilities
from gbdtlr_export.training.rows import batches

DEFAULT_STEP = 0.03
_REACH = 1.0
"""One row moves its own score by at most this many times `step` times its error."""

Report = dict[str, Any]


def refit(
    model: Model,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    step: float | None = None,
    upstream_negative_rate: float | None = None,
    report: Callable[[Report], object] | None = None,
) -> Model:
    """Keep the trees, and move the regression's weights toward new rows, in their order.

    Parameters
    ----------
    X, y, sample_weight
        The rows. Without `y`, `X` is an iterable of `(X, y)` or `(X, y, sample_weight)` batches,
        which is read once. The result does not depend on how the rows are batched.
    step
        Each weight moves by `step / (1 + sqrt(its summed squared gradients))` times its gradient.
    upstream_negative_rate
        The share of negatives that these rows kept. The model stays calibrated for the full log.
    report
        Called after each batch with its "rows", "log_loss", "normalized_entropy" and
        "calibration", each row scored before the update that it caused.

    Returns
    -------
    A model whose `parent_id` names `model`, and whose `metadata["metrics"]` covers all the rows.
    """
    step = DEFAULT_STEP if step is None else step
    upstream_negative_rate = 1.0 if upstream_negative_rate is None else upstream_negative_rate
    learner = _Learner(model, step, upstream_negative_rate)
    whole = _Tally(learner.classes)
    for batch in _stream(X, sample_weight) if y is None else [(X, y, sample_weight)]:
        tally = _Tally(learner.classes)
        for scored in learner.learn(*batch):
            tally.add(*scored)
            whole.add(*scored)
        if report is not None and tally.rows:
            report(tally.report())
    if not whole.observed.any():
        raise InputError("There are no rows to refit on, or none with weight. Pass some.")
    settings = {"refit_step": float(step), "refit_negative_rate": float(upstream_negative_rate)}
    metadata = model.metadata | {
        "parameters": model.metadata.get("parameters", {}) | settings,
        "metrics": {"measured_on": "refit rows, each before its update", **whole.report()},
    }
    regression = replace(
        model.regression, weights=learner.weights, gradient_squares=learner.squares
    )
    return replace(model, regression=regression, metadata=metadata, parent_id=model.id)


def _stream(given: Any, sample_weight: Any) -> Iterator[Any]:
    advice = "Pass X and y, or only an iterable of (X, y) or (X, y, sample_weight) batches."
    if sample_weight is not None or not isinstance(given, Iterable):
        raise InputError(f"The labels are missing. {advice}")
    for batch in given:
        if not (isinstance(batch, tuple | list) and len(batch) in (2, 3)):
            raise InputError(f"The labels are missing. {advice}")
        yield batch


class _Learner:
    def __init__(self, model: Model, step: float, negative_rate: float) -> None:
        require_model(model)
        if model.classes is None or model.link != ("sigmoid" if model.outputs == 1 else "softmax"):
            raise UnsupportedError(
                f"Cannot refit a model whose link is {model.link!r}: it is no logistic regression. "
                "Train its trees into one with GBDTLRClassifier(FrozenEstimator(trees))."
            )
        if not is_positive(step):
            raise InputError(f"step is {step!r}. Give a positive number, such as {DEFAULT_STEP}.")
        self.classes = len(model.classes)
        check_rate("upstream_negative_rate", negative_rate, self.classes)
        self._model, self._step, self._negative_rate = model, float(step), negative_rate
        self._scorer = Scorer(model)
        self.weights = model.regression.weights.copy()
        known = model.regression.gradient_squares
        self.squares = np.zeros_like(self.weights) if known is None else known.copy()
        self._weight_tally = np.zeros(2)

    def learn(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[tuple[Array, ...]]:
        """Yields labels, probabilities before the updates, and weights, as in the full log."""
        model, table = self._model, bind(self._model.schema, X)
        labels = label_indices(model.classes, y, table.rows)
        given = row_weights(sample_weight, table.rows)
        weights = np.ones(table.rows) if given is None else np.ascontiguousarray(given)
        for batch in batches(table.rows, model.forest.tree_count + len(model.regression.term_rows)):
            rows = table.encode(batch.start, batch.stop)
            positions = self._scorer.predict_encoded(rows, "positions")
            places, factors = model.regression.design(positions, rows)
            raw = np.empty((len(rows), model.outputs))
            settings = self._step, model.link_scale, -log(self._negative_rate)
            state = self.weights, self.squares, self._weight_tally, np.empty(model.outputs)
            _update(places, factors, labels[batch], weights[batch], *settings, *state, raw)
            unsampled = weights[batch] / np.where(labels[batch] == 0, self._negative_rate, 1)
            yield labels[batch], probabilities(raw.T).T, unsampled


@kernel(
    reads(np.int64, 2), reads(np.float64, 2), reads(np.int64), reads(np.float64),
    float64, float64, float64,
    writes(np.float64, 2), writes(np.float64, 2), writes(np.float64), writes(np.float64),
    writes(np.float64, 2),
)  # fmt: skip
def _update(
    places: Array, factors: Array, labels: Array, row_weights: Array,
    step: float, scale: float, offset: float,
    weights: Array, squares: Array, weight_tally: Array, chances: Array,
    raw: Array,
) -> None:  # fmt: skip
    """Score each row into `raw`, then step its weights. `offset` allows for sampled negatives."""
    terms, outputs = places.shape[1], weights.shape[1]
    for row in range(len(places)):
        top = 0.0 if outputs == 1 else -inf
        for output in range(outputs):
            score = 0.0
            for term in range(terms):
                score += factors[row, term] * weights[places[row, term], output]
            raw[row, output] = scale * score
            top = max(top, scale * score + offset)
        if row_weights[row] == 0:
            continue
        total = exp(-top) if outputs == 1 else 0.0  # of two classes, the first scores 0
        for output in range(outputs):
            chances[output] = exp(raw[row, output] + offset - top)
            total += chances[output]
        # Weights count relative to their mean so far, so that their unit does not matter.
        weight_tally[0] += row_weights[row]
        weight_tally[1] += 1
        share = row_weights[row] * weight_tally[1] / weight_tally[0]
        for output in range(outputs):
            error = share * (chances[output] / total - (labels[row] == output + (outputs == 1)))
            # Hundreds of trees all stepping at once would chase each row, so their sum is capped.
            reach = 0.0
            for term in range(terms):
                reach += factors[row, term] ** 2 / (1 + sqrt(squares[places[row, term], output]))
            pace = step * min(1.0, _REACH / reach) / scale
            for term in range(terms):
                place, gradient = places[row, term], error * factors[row, term]
                weights[place, output] -= pace * gradient / (1 + sqrt(squares[place, output]))
                squares[place, output] += gradient**2


class _Tally:
    """Running sums, from which the measures of any number of rows follow."""

    def __init__(self, classes: int) -> None:
        self.rows, self._loss = 0, 0.0
        self.observed, self._predicted = np.zeros(classes), np.zeros(classes)

    def add(self, labels: Array, chances: Array, weights: Array) -> None:
        self.rows += len(labels)
        self._loss += float(weights @ row_losses(labels, chances))
        self.observed += class_totals(labels, weights, len(self.observed))
        self._predicted[-chances.shape[1] :] += weights @ chances

    def report(self) -> Report:
        # One row for each class, weighed by its total, has the entropy and calibration of them all.
        classes, total = np.arange(len(self.observed)), self.observed.sum()
        loss = ratio(self._loss, total)
        means = np.tile(self._predicted / (total or 1), (len(classes), 1))
        found = {
            "log_loss": loss,
            "normalized_entropy": ratio(loss, entropy(classes, self.observed)),
            "calibration": calibration(classes, means, self.observed),
        }
        return {"rows": self.rows} | {k: v if isfinite(v) else None for k, v in found.items()}
