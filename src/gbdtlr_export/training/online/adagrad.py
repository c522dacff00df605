"""Projected AdaGrad for a logistic regression.

For each row, with `g` a weight's gradient of the log loss and `G` the sum of its earlier `g**2`:

    w -= step * g / (1 + sqrt(G))

That is far too slow for an id that is seen a few times a day. Its weight also takes the step of a
Kalman filter, `v * g`, shared with the row's other ids, where

    v = 1 / (1 / variance + G)

The variance is the prior one of its term. It is learned too, by AdaGrad on the derivative of each
row's loss (as in Sutton's IDBD), so ids that predict nothing soon stop moving.

A step that would break a monotone constraint is projected back onto the constraints, so they hold
after every row.
"""

from copy import deepcopy
from dataclasses import replace
from math import exp, inf, log, sqrt
from typing import Any

import numpy as np
from numba import float64

from gbdtlr_export.jit import helper, kernel, reads, writes
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.online.memory import Memory
from gbdtlr_export.training.online.weight_order import WeightOrder

DEFAULT_STEP = 0.03
_VARIANCE_STEP = 0.3
_LEAST_LOG_VARIANCE = log(0.001)


class AdaGrad:
    """A model's weights as they learn. `bias_shift` is added to the log-odds at the start."""

    def __init__(
        self,
        model: Model,
        order: WeightOrder,
        learning: list[int],
        memory: Memory,
        step: float,
        negative_rate: float,
        bias_shift: float,
    ) -> None:
        self._order, self.memory = order, replace(deepcopy(memory), waiting=memory.waiting)
        self._id_terms = 1 + model.forest.tree_count + np.array(learning, np.int64)
        self._unseen = model.regression.term_rows[1:][learning] - 2
        id_pace = min(1.0, step / DEFAULT_STEP) / model.link_scale
        self._settings = float(step), id_pace, model.link_scale, -log(negative_rate)
        self.weights = order.imposed(model.regression.weights)
        self.weights[0] += bias_shift / model.link_scale
        known = model.regression.gradient_squares
        self.squares = np.zeros_like(self.weights) if known is None else known.copy()
        self._row_weight, self._rows = 0.0, 0.0

    def make_room(self, count: int) -> None:
        """Have at least so many places for weights."""
        if count > len(self.weights):
            more = ((0, count + count // 8 - len(self.weights)), (0, 0))
            self.weights, self.squares = np.pad(self.weights, more), np.pad(self.squares, more)
            self.memory.traces = np.pad(self.memory.traces, more)

    def learn(
        self, places: Array, factors: Array, entries: Array, labels: Array, row_weights: Array
    ) -> Array:
        """Step on each row of a `Regression.design`. Returns their raw scores from before.

        `entries` are those of `LearnedIds.place`.
        """
        # Row weights count relative to their mean so far, so that their unit does not matter.
        totals = np.cumsum(np.append(self._row_weight, row_weights))[1:]
        counts = self._rows + np.cumsum(row_weights > 0)
        self._row_weight, self._rows = totals[-1], counts[-1]
        relative = row_weights * counts / np.where(totals > 0, totals, 1)

        order, outputs, memory = self._order, self.weights.shape[1], self.memory
        raw = np.empty((len(labels), outputs))
        _learn(
            places, factors, labels, relative, *self._settings,
            order.signs, order.offsets, order.bounds,
            self._id_terms, self._unseen, entries,
            memory.errors.ravel(), memory.outputs.ravel(), memory.variances, memory.traces,
            self.weights, self.squares, np.empty(outputs), raw,
        )  # fmt: skip
        return raw


@kernel(
    reads(np.int64, 2), reads(np.float64, 2), reads(np.int64), reads(np.float64),
    float64, float64, float64, float64,
    reads(np.int8), reads(np.int64), reads(np.int64),
    reads(np.int64), reads(np.int64), reads(np.int64, 2),
    writes(np.float32), writes(np.int32), writes(np.float64, 2), writes(np.float32, 2),
    writes(np.float64, 2), writes(np.float64, 2), writes(np.float64), writes(np.float64, 2),
)  # fmt: skip
def _learn(
    places: Array, factors: Array, labels: Array, row_weights: Array,
    step: float, id_pace: float, scale: float, offset: float,
    signs: Array, offsets: Array, bounds: Array,
    id_terms: Array, unseen: Array, entries: Array,
    first_errors: Array, first_outputs: Array, variances: Array, traces: Array,
    weights: Array, squares: Array, odds: Array, raw: Array,
) -> None:  # fmt: skip
    """Score each row into `raw`, then step its weights. `offset` allows for sampled negatives."""
    terms, outputs = places.shape[1], weights.shape[1]
    is_constrained = len(bounds) > 0 or signs.any()
    for row in range(len(places)):
        for at in range(len(id_terms)):
            place = places[row, id_terms[at]]
            if entries[row, at] >= 0 and place != unseen[at]:  # a new id starts as an unseen one
                for output in range(outputs):
                    weights[place, output] = weights[unseen[at], output]
                    squares[place, output] = traces[place, output] = 0
        top = 0.0 if outputs == 1 else -inf
        for output in range(outputs):
            score = 0.0
            for term in range(terms):
                score += factors[row, term] * weights[places[row, term], output]
            raw[row, output] = score
            top = max(top, scale * score + offset)
        if row_weights[row] == 0:
            continue
        total = exp(-top) if outputs == 1 else 0.0  # of two classes, the first scores 0
        for output in range(outputs):
            odds[output] = exp(scale * raw[row, output] + offset - top)
            total += odds[output]
        for output in range(outputs):
            is_label = labels[row] == output + (outputs == 1)
            chance = odds[output] / total
            error = row_weights[row] * (chance - is_label)
            curvature = row_weights[row] * chance * (1 - chance)
            shared = 1.0
            for at in range(len(id_terms)):
                place = places[row, id_terms[at]]
                shared += curvature / (exp(-variances[at, 0]) + squares[place, output])
            for at in range(len(id_terms)):
                place, entry = places[row, id_terms[at]], entries[row, at]
                cell = weights[place], squares[place], traces[place], output
                precision = exp(-variances[at, 0])
                if entry >= 0 and place != unseen[at] and first_outputs[entry] == output:
                    _step_id(cell, precision, id_pace, first_errors[entry] / shared, 0.0)
                    squares[place, output] = first_errors[entry] ** 2
                _step_variance(variances[at], error * traces[place, output])
                _step_id(cell, precision, id_pace, error / shared, curvature / shared)
                if entry >= 0 and place == unseen[at] and (is_label or outputs == 1):
                    first_errors[entry], first_outputs[entry] = error, output
            # Hundreds of trees all stepping at once would chase each row, so together they move
            # its score by at most `step` times its error.
            reach = 0.0
            for term in range(terms):
                reach += factors[row, term] ** 2 / (1 + sqrt(squares[places[row, term], output]))
            pace = step * min(1.0, 1 / reach) / scale
            for term in range(terms):
                place, gradient = places[row, term], error * factors[row, term]
                old = weights[place, output]
                new = old - pace * gradient / (1 + sqrt(squares[place, output]))
                if is_constrained and place < len(signs):
                    side = 2 * place + (new < old)
                    in_the_way = bounds[offsets[side] : offsets[side + 1]]
                    new = _project(weights[:, output], squares[:, output], place, new, in_the_way)
                    new = 0.0 if new * signs[place] < 0 else new
                weights[place, output] = new
                squares[place, output] += gradient**2


@helper
def _step_id(cell: Any, precision: float, pace: float, error: float, curvature: float) -> None:
    """The Kalman step of an id's weight, and what it does to the weight's trace."""
    weights, squares, traces, output = cell
    variance = 1 / (precision + squares[output])
    weights[output] -= pace * variance * error
    kept = max(0.0, 1 - variance * curvature)
    traces[output] = kept * traces[output] - precision * variance**2 * error


@helper
def _step_variance(state: Array, gradient: float) -> None:
    if gradient != 0:
        state[1] += gradient**2
        moved = state[0] - _VARIANCE_STEP * gradient / sqrt(state[1] + 1e-12)
        state[0] = min(max(moved, _LEAST_LOG_VARIANCE), state[2])


@helper
def _project(weights: Array, squares: Array, place: int, target: float, bounds: Array) -> float:
    """Where a weight stops on its way to `target`, if it may not pass the weights at `bounds`.

    Those that it would pass are pooled with it, and all take their mean, weighed by AdaGrad's
    `1 + sqrt(G)`. That is the nearest point that keeps the order, as in isotonic regression.
    """
    way = 1.0 if target >= weights[place] else -1.0
    level = target
    while True:
        mass, pull = 0.0, 0.0
        for other in bounds:
            if way * weights[other] < way * level:
                inertia = 1 + sqrt(squares[other])
                mass += inertia
                pull += inertia * (weights[other] - target)
        if mass == 0:
            break
        pooled = target + pull / (mass + 1 + sqrt(squares[place]))
        if way * pooled >= way * level:
            break
        level = pooled
    level = way * max(way * level, way * weights[place])  # rounding must not move it backward
    for other in bounds:
        if way * weights[other] < way * level:
            weights[other] = level
    return level
