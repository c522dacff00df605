"""`refit`: from a model and a stream of labelled rows to the model's next version."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from math import inf, log
from numbers import Integral, Real
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError, UnsupportedError
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.inputs.labels import label_indices, row_weights
from gbdtlr_export.measures.json_data import json_ready
from gbdtlr_export.measures.metrics import (
    are_sorted,
    calibration,
    class_totals,
    entropy,
    ratio,
    row_losses,
)
from gbdtlr_export.measures.sampling import (
    LAST_SAMPLED_RATE,
    full_log_weights,
    negative_rate,
    recorded_rate,
)
from gbdtlr_export.model import Model, reference, require_model
from gbdtlr_export.model.arrays import Array, batch_bounds
from gbdtlr_export.model.checks import LIMITS
from gbdtlr_export.profiles.refits import RefitSample
from gbdtlr_export.scoring import Router
from gbdtlr_export.training.online.adagrad import DEFAULT_STEP, AdaGrad
from gbdtlr_export.training.online.id_terms import with_id_terms
from gbdtlr_export.training.online.learned_ids import LearnedIds
from gbdtlr_export.training.online.memory import Memory
from gbdtlr_export.training.online.term_sums import TermSums
from gbdtlr_export.training.online.weight_order import WeightOrder, directions

_TERMS_IN_A_RUN = 2_000_000
_ROWS_THAT_SETTLE_THE_START = 1000
_CLEAR_LEAD = log(100)  # in summed log loss: odds of 100 to 1


def refit(
    model: Model,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    step: float | None = None,
    max_ids: int | None = None,
    upstream_negative_rate: float | None = None,
    report: Callable[[dict[str, Any]], object] | None = None,
    on_encoded: Callable[[Array], object] | None = None,
) -> Model:
    """Keep the trees, and move the regression's weights toward new rows by AdaGrad, in row order.

    An id or a key that is seen twice gets a weight of its own, and still takes the trees' route for
    an unseen one. The monotone constraints in `model.metadata["monotone"]` hold in the result.

    Parameters
    ----------
    X, y, sample_weight
        The rows. Without `y`, `X` is an iterable of `(X, y)` or `(X, y, sample_weight)` batches,
        which is read once. The result does not depend on how the rows are batched. Rows that are
        sorted by label are refused.
    step
        Each weight moves by `step / (1 + sqrt(its summed squared gradients))` times its gradient.
    max_ids
        The most ids that a column or a cross may have, besides those that the trees or a table's
        numbers tell apart. At that cap the least used leave. By default 100,000, or as many as
        there are already. With 0, no id comes or goes.
    upstream_negative_rate
        The share of negatives that these rows kept; the result is calibrated for the full log.
        It is required if the model has ever learned from a sampled log, and otherwise 1.
    report
        Called after each batch with its "rows", "log_loss", "normalized_entropy" and
        "calibration", each row scored before the update that it caused.
    on_encoded
        Called with each run of rows as `model` encodes them. To count the missing values, and those
        that `model` has not seen, pass the `update` method of a `ColumnShares(model)`.

    Returns
    -------
    A model whose `parent_id` names `model`, and whose `metadata["metrics"]` covers all the rows.
    """
    step = DEFAULT_STEP if step is None else step
    _check(model, step, max_ids)
    rate, signs = negative_rate(upstream_negative_rate, model), directions(model)
    parent, model = model, replace(model, regression=model.regression.dense())
    model, learning = (model, []) if max_ids == 0 else with_id_terms(model, signs)
    order, memory = WeightOrder(model), Memory.of(model, learning)
    ids, sums = LearnedIds(model, learning, memory, max_ids), TermSums(parent, model, learning)
    shifts = _bias_shifts(model, rate)
    learners = [AdaGrad(model, order, learning, memory, step, rate, shift) for shift in shifts]
    totals, best = [_Tally(model) for _ in learners], 0
    encoder, router = Encoder(model.schema), Router(model.forest, model.extended_width)
    sample = RefitSample(parent)
    for batch in _stream(X, sample_weight) if y is None else [(X, y, sample_weight)]:
        tallies = [_Tally(model) for _ in learners]
        for rows, values, labels, weights in _runs(model, encoder, *batch):
            if on_encoded is not None:
                on_encoded(rows)
            sample.add(rows, values, full_log_weights(labels, rate), weights)
            extended = model.extend(np.asarray(rows, np.float64))
            places, factors = model.regression.design(router.positions(extended), extended)
            entries = ids.place(extended, values, weights > 0, places)
            sums.add(places, factors, entries, weights > 0)
            unsampled = full_log_weights(labels, rate, weights)
            for learner, tally, total in zip(learners, tallies, totals, strict=True):
                learner.make_room(ids.weight_count)
                raw = learner.learn(places, factors, entries, labels, weights)
                probabilities = reference.apply_link(model, raw)
                tally.add(labels, probabilities, unsampled)
                total.add(labels, probabilities, unsampled)
        best = int(np.argmin([total.loss for total in totals]))
        if report is not None and tallies[best].rows:
            report(tallies[best].report())
    _check_rows(totals)

    settings = {"refit_step": float(step), "refit_negative_rate": rate}
    if (sampled := rate if rate < 1 else recorded_rate(model)) < 1:
        settings[LAST_SAMPLED_RATE] = sampled
    metadata = model.metadata | {
        "parameters": model.metadata.get("parameters", {}) | settings,
        "metrics": {"measured_on": "refit rows, each before its update", **totals[best].report()},
    }
    if signs:
        metadata["monotone"] = signs
    kept = learners[best]
    model = ids.final_model(kept.weights, kept.squares, kept.memory, sums)
    return sample.renewed(replace(model, metadata=metadata, parent_id=parent.id))


def _check(model: Model, step: Any, max_ids: Any) -> None:
    require_model(model)
    if model.classes is None or model.link != ("sigmoid" if model.outputs == 1 else "softmax"):
        raise UnsupportedError(
            f"Cannot refit a model whose link is {model.link!r}: it is no logistic regression. "
            "Train its trees into one with GBDTLRClassifier(FrozenEstimator(trees))."
        )
    if not (isinstance(step, Real) and 0 < float(step) < inf):
        raise InputError(f"step is {step!r}. Give a positive number, such as {DEFAULT_STEP}.")
    most = LIMITS["categories in one column"] // 2
    if not (max_ids is None or (isinstance(max_ids, Integral) and 0 <= int(max_ids) <= most)):
        raise InputError(f"max_ids is {max_ids!r}. Give a whole number from 0 to {most:,}.")


def _bias_shifts(model: Model, rate: float) -> list[float]:
    """What to add to the log-odds at the start. Of several, the one that predicts best is kept.

    A model that was trained elsewhere does not say whether it predicts the full log or the sample.
    """
    is_from_elsewhere = model.regression.gradient_squares is None and recorded_rate(model) == 1
    return [0.0, log(rate)] if is_from_elsewhere and rate < 1 else [0.0]


def _check_rows(totals: list["_Tally"]) -> None:
    rows, weight = totals[0].rows, totals[0].observed.sum()
    if weight == 0:
        raise InputError("There are no rows to refit on, or none with weight. Pass some.")
    if are_sorted(totals[0].label_changes, totals[0].class_rows):
        raise InputError(
            "The rows are sorted by label, so the weights would end up predicting the last class. "
            "Pass them in time order, or shuffled."
        )
    lead = abs(totals[0].loss - totals[-1].loss) * rows / weight
    if len(totals) > 1 and rows < _ROWS_THAT_SETTLE_THE_START and lead < _CLEAR_LEAD:
        raise InputError(
            "The model does not record whether it was trained on a sampled log, and these rows "
            f"are too few to tell. Pass at least {_ROWS_THAT_SETTLE_THE_START:,}."
        )


def _stream(given: Any, sample_weight: Any) -> Iterator[Any]:
    advice = "Pass X and y, or only an iterable of (X, y) or (X, y, sample_weight) batches."
    if sample_weight is not None or not isinstance(given, Iterable):
        raise InputError(f"The labels are missing. {advice}")
    for batch in given:
        if not (isinstance(batch, tuple | list) and len(batch) in (2, 3)):
            raise InputError(f"The labels are missing. {advice}")
        yield batch


def _runs(
    model: Model, encoder: Encoder, X: Any, y: Any, sample_weight: Any = None
) -> Iterator[tuple[Array, Callable[[int], Array], Array, Array]]:
    """A batch in runs: encoded rows, a column's own values, class positions and weights."""
    table = encoder.bind(X)
    labels = label_indices(model.classes, y, table.rows)
    given = row_weights(sample_weight, table.rows)
    weights = np.ones(table.rows) if given is None else np.ascontiguousarray(given)
    terms = model.forest.tree_count + len(model.regression.term_rows) + model.extended_width
    for start, stop in batch_bounds(table.rows, _TERMS_IN_A_RUN // terms + 1):
        values = partial(table.values, rows=slice(start, stop))
        yield table.encode(start, stop), values, labels[start:stop], weights[start:stop]


class _Tally:
    """Running sums, from which the measures of any number of rows follow."""

    def __init__(self, model: Model) -> None:
        self.rows, self.loss = 0, 0.0
        self.class_rows, self.observed, self._predicted = np.zeros((3, max(model.outputs, 2)))
        self.label_changes, self._last_label = 0, -1

    def add(self, labels: Array, probabilities: Array, weights: Any) -> None:
        self.rows += len(labels)
        self.class_rows += class_totals(labels, None, len(self.class_rows))
        self.label_changes += int(np.count_nonzero(np.diff(labels, prepend=self._last_label)))
        self._last_label = labels[-1]
        self.loss += float(weights @ row_losses(labels, probabilities))
        self.observed += class_totals(labels, weights, len(self.observed))
        self._predicted[-probabilities.shape[1] :] += weights @ probabilities

    def report(self) -> dict[str, Any]:
        # One row for each class, weighed by its total, has the entropy and calibration of them all.
        classes, total = np.arange(len(self.observed)), self.observed.sum()
        loss = ratio(self.loss, total)
        means = np.tile(self._predicted / (total or 1), (len(classes), 1))
        found = {
            "rows": self.rows,
            "log_loss": loss,
            "normalized_entropy": ratio(loss, entropy(classes, self.observed)),
            "calibration": calibration(classes, means, self.observed),
        }
        return dict(json_ready(found))
