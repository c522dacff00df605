"""The regression's inputs, in groups whose weights can be solved for together.

A tree's or a category column's one-hot columns are stored as one small integer a row, where a
sparse matrix would take twelve bytes.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

import numpy as np

from gbdtlr_export.jit import Kernel, kernel, reads, writes
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.linear.leaf_order import NO_ORDER, Order, put_in_order


@dataclass(frozen=True)
class Levels:
    """One-hot columns: each row is at one of `size` levels. Make one with `of`."""

    kind: Literal["leaves", "categories", "bins"]
    codes: Array
    size: int
    order: Order = field(default_factory=lambda: NO_ORDER)

    @classmethod
    def of(cls, kind: Literal["leaves", "categories", "bins"], codes: Array, size: int) -> "Levels":
        return cls(kind, np.ascontiguousarray(codes, code_type(size)), size)

    def moments(self, residual: Array, curvature: Array) -> tuple[Array, Array, Array]:
        """X'r, X'h, and X'diag(h)X, of which one-hot columns have only the diagonal."""
        totals = np.zeros((self.size, 2))
        _kernels(self.codes.dtype)[0](self.codes, residual, curvature, totals)
        return totals[:, 0], totals[:, 1], totals[:, 1]

    def add(self, weights: Array, bias: float, factors: Array, out: Array) -> None:
        """`out += factors * (X @ weights + bias)`"""
        _kernels(self.codes.dtype)[1](self.codes, weights + bias, factors, out)

    @property
    def is_constrained(self) -> bool:
        return len(self.order) > 0

    def constrain(self, weights: Array, precisions: Array) -> Array:
        """Nearby weights that keep the monotone constraints."""
        return put_in_order(weights, precisions, self.order)

    def stored(self, weights: Array) -> Array:
        """These (outputs, size) weights as rows of a `Regression`."""
        return weights.T


@dataclass(frozen=True)
class Numbers:
    """Standardized numeric columns, as a (size, rows) matrix with 0 for a missing value."""

    matrix: Array
    kind: Literal["numbers"] = "numbers"
    sign: int = 0

    @property
    def size(self) -> int:
        return len(self.matrix)

    def moments(self, residual: Array, curvature: Array) -> tuple[Array, Array, Array]:
        scaled = self.matrix * np.sqrt(curvature)
        return self.matrix @ residual, self.matrix @ curvature, scaled @ scaled.T

    def add(self, weights: Array, bias: float, factors: Array, out: Array) -> None:
        out += factors * (weights @ self.matrix + bias)

    @property
    def is_constrained(self) -> bool:
        return bool(self.sign)

    def constrain(self, weights: Array, precisions: Array) -> Array:
        return np.where(self.sign * weights < 0, 0.0, weights)

    def stored(self, weights: Array) -> Array:
        # The weight for "missing" stays zero, since the column's bins have one.
        rows = np.zeros((2 * self.size, len(weights)))
        rows[::2] = weights.T
        return rows


@dataclass(frozen=True)
class SparseNumbers:
    """Columns that are mostly 0, as a SciPy matrix whose columns are rows of a `Regression`."""

    matrix: Any
    kind: Literal["sparse"] = "sparse"
    is_constrained = False

    @property
    def size(self) -> int:
        return int(self.matrix.shape[1])

    def moments(self, residual: Array, curvature: Array) -> tuple[Array, Array, Array]:
        """Of X'diag(h)X, only the diagonal."""
        return residual @ self.matrix, curvature @ self.matrix, curvature @ self.matrix.power(2)

    def add(self, weights: Array, bias: float, factors: Array, out: Array) -> None:
        out += factors * (self.matrix @ weights + bias)

    def constrain(self, weights: Array, precisions: Array) -> Array:
        return weights

    def stored(self, weights: Array) -> Array:
        return weights.T


Block = Levels | Numbers | SparseNumbers


def code_type(size: int) -> np.dtype[Any]:
    return np.min_scalar_type(size - 1)


def _total(codes: Array, residual: Array, curvature: Array, totals: Array) -> None:
    for row in range(len(codes)):
        totals[codes[row], 0] += residual[row]
        totals[codes[row], 1] += curvature[row]


def _add(codes: Array, weights: Array, factors: Array, out: Array) -> None:
    for row in range(len(codes)):
        out[row] += factors[row] * weights[codes[row]]


@cache
def _kernels(codes: np.dtype[Any]) -> tuple[Kernel, Kernel]:
    inputs = reads(codes), reads(np.float64), reads(np.float64)
    return kernel(*inputs, writes(np.float64, 2))(_total), kernel(*inputs, writes(np.float64))(_add)
