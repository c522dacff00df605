"""Projected AdaGrad for a logistic regression.

For each row, with `g` a weight's gradient of the log loss and `G` the sum of its earlier `g**2`:

    w -= step * g / (1 + sqrt(G))

A step that would break a monotone constraint is projected back onto the constraints, so they hold
after every row.
"""

from dataclasses import replace
from math import exp, inf, log, sqrt

import numpy as np
from numba import float64

from gbdtlr_export.jit import helper, kernel, reads, writes
from gbdtlr_export.model import Model, Regression
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.online.weight_order import WeightOrder


class AdaGrad:
    """A model's weights as they learn. `bias_shift` is added to the log-odds at the start."""

    def __init__(
        self, model: Model, order: WeightOrder, step: float, negative_rate: float, bias_shift: float
    ) -> None:
        self._start, self._order = model.regression, order
        self._settings = float(step), model.link_scale, -log(negative_rate)
        self._weights = order.imposed(model.regression.weights)
        self._weights[0] += bias_shift / model.link_scale
        known = model.regression.gradient_squares
        self._squares = np.zeros_like(self._weights) if known is None else known.copy()
        self._row_weight, self._rows = 0.0, 0.0

    def learn(self, places: Array, factors: Array, labels: Array, row_weights: Array) -> Array:
        """Step on each row of a `Regression.design`. Returns their raw scores from before."""
        # Row weights count relative to their mean so far, so that their unit does not matter.
        totals = np.cumsum(np.append(self._row_weight, row_weights))[1:]
        counts = self._rows + np.cumsum(row_weights > 0)
        self._row_weight, self._rows = totals[-1], counts[-1]
        relative = row_weights * counts / np.where(totals > 0, totals, 1)

        order, outputs = self._order, self._start.outputs
        raw = np.empty((len(labels), outputs))
        _learn(
            places, factors, labels, relative, *self._settings,
            order.signs, order.offsets, order.bounds,
            self._weights, self._squares, np.empty(outputs), raw,
        )  # fmt: skip
        return raw

    def regression(self) -> Regression:
        return replace(self._start, weights=self._weights, gradient_squares=self._squares)


@kernel(
    reads(np.int64, 2), reads(np.float64, 2), reads(np.int64), reads(np.float64),
    float64, float64, float64,
    reads(np.int8), reads(np.int64), reads(np.int64),
    writes(np.float64, 2), writes(np.float64, 2), writes(np.float64), writes(np.float64, 2),
)  # fmt: skip
def _learn(
    places: Array, factors: Array, labels: Array, row_weights: Array,
    step: float, scale: float, offset: float,
    signs: Array, offsets: Array, bounds: Array,
    weights: Array, squares: Array, odds: Array, raw: Array,
) -> None:  # fmt: skip
    """Score each row into `raw`, then step its weights. `offset` allows for sampled negatives."""
    terms, outputs = places.shape[1], weights.shape[1]
    is_constrained = len(bounds) > 0 or signs.any()
    for row in range(len(places)):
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
            error = row_weights[row] * (odds[output] / total - is_label)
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
                if is_constrained:
                    side = 2 * place + (new < old)
                    in_the_way = bounds[offsets[side] : offsets[side + 1]]
                    new = _project(weights[:, output], squares[:, output], place, new, in_the_way)
                    new = 0.0 if new * signs[place] < 0 else new
                weights[place, output] = new
                squares[place, output] += gradient**2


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
