"""L2-penalised logistic regression by block coordinate descent, with a penalty for each block.

scikit-learn's solvers take one penalty and a sparse matrix, which for a million rows and a few
hundred trees is several gigabytes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import expit, softmax

from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.blocks import Block
from gbdtlr_export.training.rows import Rows

_FIRST_PENALTIES = {"leaves": 20.0, "categories": 20.0, "bins": 100.0, "numbers": 1.0}
_PENALTY_RANGE = (0.01, 1e6)
_LONGEST_PULL = 3.0
_LEAST_CURVATURE = 1e-6
_POOLING = 1.0


@dataclass
class Linear:
    """A bias, (outputs,), and each block's (outputs, size) weights."""

    bias: Array
    weights: list[Array]

    def copy(self) -> "Linear":
        return Linear(self.bias.copy(), [weights.copy() for weights in self.weights])

    def score(self, blocks: Sequence[Block], rows: int) -> Array:
        """(outputs, rows): the raw scores."""
        raw, ones = np.repeat(self.bias[:, None], rows, axis=1), np.ones(rows)
        for block, weights in zip(blocks, self.weights, strict=True):
            for output in np.flatnonzero(weights.any(axis=1)):
                block.add(weights[output], 0.0, ones, raw[output])
        return raw


def probabilities(raw: Array) -> Array:
    """(outputs, rows), from raw scores of that shape."""
    return np.asarray(expit(raw) if len(raw) == 1 else softmax(raw, axis=0))


class Ridge:
    """A fit in progress. Given a `start`, a block serves only the outputs that it does there."""

    def __init__(self, blocks: Sequence[Block], rows: Rows, start: Linear | None = None) -> None:
        self._blocks, self._targets, self._shares = blocks, rows.targets, rows.shares
        if start is None:
            start = Linear(rows.base_scores, [np.zeros((rows.outputs, b.size)) for b in blocks])
            self._serves = np.ones((len(blocks), rows.outputs), bool)
        else:
            self._serves = np.array([weights.any(axis=1) for weights in start.weights])
        self.fit = start.copy()
        self._raw = start.score(blocks, len(rows))
        self._penalties = np.array([_FIRST_PENALTIES[block.kind] for block in blocks])
        self._kinds = np.array([block.kind for block in blocks])

    def sweep(self, strength: float, skip: str = "") -> None:
        """A Newton step in each block not of the kind `skip`, at `strength` times its penalty."""
        self._sweep(strength * self._penalties, self._kinds != skip)

    def balance_penalties(self) -> None:
        """Sweep, then set each block's penalty to the precision that its weights show.

        This is MacKay's evidence update, pulled toward the blocks of the same kind. It silences a
        column of noise without dulling a strong one, and needs no held-out rows.
        """
        freedom = self._sweep(self._penalties, np.ones(len(self._blocks), bool))
        energy = np.array(list(map(_energy, self._blocks, self.fit.weights)))
        for kind in set(self._kinds):
            alike = self._kinds == kind
            variance = (energy[alike].sum() + 1e-12) / (freedom[alike].sum() + 1e-9)
            found = (freedom[alike] + _POOLING) / (energy[alike] + _POOLING * variance)
            self._penalties[alike] = np.clip(found, *_PENALTY_RANGE)

    def _sweep(self, penalties: Array, chosen: Array) -> Array:
        """Returns the degrees of freedom that each block uses."""
        freedom = np.zeros(len(self._blocks))
        for output, raw in enumerate(self._raw):
            chance = probabilities(self._raw)[output]
            error = self._targets[output] - chance
            # Extra curvature where the model is sure and wrong keeps Newton from overshooting.
            curvature = np.maximum(chance * (1 - chance), np.abs(error) / _LONGEST_PULL)
            curvature = self._shares * np.maximum(curvature, _LEAST_CURVATURE)
            before = self._shares * error
            total, against = curvature.sum(), -curvature
            shift = before.sum() / total
            self.fit.bias[output] += shift
            residual = before - shift * curvature
            for at in np.flatnonzero(chosen & self._serves[:, output]).tolist():
                block, weights = self._blocks[at], self.fit.weights[at][output]
                slope, mass, hessian = block.moments(residual, curvature)
                step, follow, used = _solve(block, penalties[at], weights, slope, mass, hessian)
                # The bias moves too, or it and the block would trade their mean for many sweeps.
                shift = -(mass @ step) / max(total - mass @ follow, 1e-12 * total)
                step -= shift * follow
                if block.is_constrained:
                    allowed = block.constrain(weights + step, np.abs(mass) + penalties[at])
                    step = allowed - weights
                    shift = -(mass @ step) / total
                    weights[:] = allowed
                else:
                    weights += step
                self.fit.bias[output] += shift
                block.add(step, shift, against, residual)
                freedom[at] += max(used - (mass @ follow**2) / (mass @ follow or 1), 0)
            raw += (before - residual) / curvature
        if len(self._raw) > 1:  # What all classes share changes no probability, and only costs.
            for at in np.flatnonzero(self._serves.all(axis=1)).tolist():
                self.fit.weights[at] -= self.fit.weights[at].mean(axis=0)
        return freedom


def _solve(
    block: Block, penalty: float, weights: Array, slope: Array, mass: Array, hessian: Array
) -> tuple[Array, Array, float]:
    """The step at a fixed bias, how it gives way to the bias, and the degrees of freedom used."""
    if hessian.ndim == 1 and block.kind != "bins":
        inverse = 1 / (hessian + penalty)
        follow = mass * inverse
        return (slope - penalty * weights) * inverse, follow, follow.sum()
    prior = penalty * (_smoothness(block.size) if block.kind == "bins" else np.eye(block.size))
    inverse = np.linalg.inv((np.diag(hessian) if hessian.ndim == 1 else hessian) + prior)
    used = block.size - np.vdot(inverse, prior)
    return inverse @ (slope - prior @ weights), inverse @ mass, float(used)


def _energy(block: Block, weights: Array) -> float:
    """What the penalty multiplies."""
    shaped = weights @ _smoothness(block.size) if block.kind == "bins" else weights
    return float(np.vdot(weights, shaped))


@cache
def _smoothness(size: int) -> Array:
    """The prior precision of bins: neighbours are alike, and the last, "missing", stands apart."""
    places = np.arange(size - 1) / (size - 1)
    covariance = np.eye(size)
    covariance[:-1, :-1] = np.exp(-2 * np.abs(places[:, None] - places)) + 0.01 * np.eye(size - 1)
    return np.linalg.inv(covariance)
