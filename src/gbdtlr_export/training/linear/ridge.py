"""Ridge logistic regression by block coordinate descent, with a penalty for each block.

It minimizes the weighted log loss plus the sum over blocks of w'Pw / 2, where P is the block's
penalty times the identity or, for bins, times a smoothness prior. A sweep first approximates the
loss by a quadratic, as in IRLS, with a residual and a curvature for each row:

    r = weight * (y - p)        h = weight * p * (1 - p)

Each block, with columns X, then takes the exact Newton step d jointly with a step s in the bias:

    A = X' diag(h) X + P        m = X'h

    | A   m      | | d |   | X'r - P w |
    | m'  sum(h) | | s | = |     0     |        (the 0 is sum(r), which every step keeps at zero)

    d0 = inv(A) (X'r - P w)     f = inv(A) m
    s  = -m'd0 / (sum(h) - m'f)
    d  = d0 - s f               r <- r - h * (X d + s)

For one-hot columns without smoothing, A is diagonal. Under monotone constraints, w + d is projected
onto them. Sparse columns are too many to invert A, so there conjugate gradients find d. With
several classes, each output is swept in turn.

scikit-learn's solvers take one penalty and a sparse matrix, which for a million rows and a few
hundred trees is several gigabytes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit, softmax

from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.linear.column_blocks import Block, SparseNumbers

_FIRST_PENALTIES = {
    "leaves": 20.0,
    "categories": 20.0,
    "bins": 100.0,
    "numbers": 1.0,
    "sparse": 20.0,
}
_PENALTY_RANGE = (0.01, 1e6)
_LONGEST_STEP = 3.0  # in log-odds, that one row may ask for
_LEAST_CURVATURE = 1e-6
_GRADIENT_STEPS, _GRADIENT_TOLERANCE = 15, 0.02
_POOLING = 1.0  # degrees of freedom that a block borrows from the others of its kind


@dataclass
class Weights:
    """A bias, (outputs,), and each block's (outputs, size) weights."""

    bias: Array
    weights: list[Array]

    def copy(self) -> "Weights":
        return Weights(self.bias.copy(), [weights.copy() for weights in self.weights])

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
    """A fit in progress. Given a `start`, a block has weights only for the outputs it has there."""

    def __init__(self, blocks: Sequence[Block], rows: Rows, start: Weights | None = None) -> None:
        self._blocks, self._targets, self._weights = blocks, rows.targets, rows.scaled_weights
        if start is None:
            start = Weights(rows.base_scores, [np.zeros((rows.outputs, b.size)) for b in blocks])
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
        """Sweep, then re-estimate each block's penalty by MacKay's evidence update.

            penalty = degrees of freedom / (w'Pw at a penalty of 1)

        The estimate is shrunk toward that of all blocks of the same kind. It gives a column of
        noise a large penalty and a strong column a small one, and needs no held-out rows.
        """
        freedom = self._sweep(self._penalties, np.ones(len(self._blocks), bool))
        norms = np.array(list(map(_squared_norm, self._blocks, self.fit.weights)))
        for kind in set(self._kinds):
            alike = self._kinds == kind
            variance = (norms[alike].sum() + 1e-12) / (freedom[alike].sum() + 1e-9)
            found = (freedom[alike] + _POOLING) / (norms[alike] + _POOLING * variance)
            self._penalties[alike] = np.clip(found, *_PENALTY_RANGE)

    def _sweep(self, penalties: Array, chosen: Array) -> Array:
        """Returns the degrees of freedom that each block uses."""
        freedom = np.zeros(len(self._blocks))
        for output, raw in enumerate(self._raw):
            chance = probabilities(self._raw)[output]
            error = self._targets[output] - chance
            # Extra curvature where the model is sure and wrong keeps Newton from overshooting.
            curvature = np.maximum(chance * (1 - chance), np.abs(error) / _LONGEST_STEP)
            curvature = self._weights * np.maximum(curvature, _LEAST_CURVATURE)
            before = self._weights * error
            total, against = curvature.sum(), -curvature
            shift = before.sum() / total
            self.fit.bias[output] += shift
            residual = before - shift * curvature
            for at in np.flatnonzero(chosen & self._serves[:, output]).tolist():
                block, weights = self._blocks[at], self.fit.weights[at][output]
                slope, mass, hessian = block.moments(residual, curvature)
                given = penalties[at], weights, slope, mass, hessian
                if isinstance(block, SparseNumbers):
                    step, follow, used = _solve_sparse(block, curvature, *given)
                else:
                    step, follow, used = _solve(block, *given)
                # Without the joint step, the bias and the block would converge only slowly.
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
        if len(self._raw) > 1:  # A weight common to all classes changes nothing but the penalty.
            for at in np.flatnonzero(self._serves.all(axis=1)).tolist():
                self.fit.weights[at] -= self.fit.weights[at].mean(axis=0)
        return freedom


def _solve(
    block: Block, penalty: float, weights: Array, slope: Array, mass: Array, hessian: Array
) -> tuple[Array, Array, float]:
    """d0, f, and the degrees of freedom used: the trace of inv(A) X' diag(h) X."""
    if hessian.ndim == 1 and block.kind != "bins":
        inverse = 1 / (hessian + penalty)
        follow = mass * inverse
        return (slope - penalty * weights) * inverse, follow, follow.sum()
    prior = penalty * (_smoothness(block.size) if block.kind == "bins" else np.eye(block.size))
    inverse = np.linalg.inv((np.diag(hessian) if hessian.ndim == 1 else hessian) + prior)
    used = block.size - np.vdot(inverse, prior)
    return inverse @ (slope - prior @ weights), inverse @ mass, float(used)


def _solve_sparse(
    block: SparseNumbers,
    curvature: Array,
    penalty: float,
    weights: Array,
    slope: Array,
    mass: Array,
    diagonal: Array,
) -> tuple[Array, Array, float]:
    """Like `_solve`, but with s eliminated from the equations, so that d0 is d and f is 0."""
    matrix, transposed, means = block.matrix, block.matrix.T, mass / curvature.sum()

    def times_hessian(step: Array) -> Any:
        return transposed @ (curvature * (matrix @ step - means @ step)) + penalty * step

    spread, shape = (diagonal - mass * means).clip(0), (block.size, block.size)
    step, _ = cg(
        LinearOperator(shape, times_hessian, dtype=np.float64),
        slope - penalty * weights,
        rtol=_GRADIENT_TOLERANCE,
        maxiter=_GRADIENT_STEPS,
        M=LinearOperator(shape, lambda left: left / (spread + penalty), dtype=np.float64),
    )
    return step, np.zeros(block.size), float((spread / (spread + penalty)).sum())


def _squared_norm(block: Block, weights: Array) -> float:
    """w'Pw at a penalty of 1."""
    shaped = weights @ _smoothness(block.size) if block.kind == "bins" else weights
    return float(np.vdot(weights, shaped))


@cache
def _smoothness(size: int) -> Array:
    """The prior precision of bins: neighbours are alike, and the last, "missing", stands apart."""
    places = np.arange(size - 1) / (size - 1)
    covariance = np.eye(size)
    covariance[:-1, :-1] = np.exp(-2 * np.abs(places[:, None] - places)) + 0.01 * np.eye(size - 1)
    return np.linalg.inv(covariance)
