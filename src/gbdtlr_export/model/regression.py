"""The linear stage: the weights of the leaves, and of columns that bypass the trees."""

from dataclasses import dataclass, replace
from math import isfinite

import numpy as np

from gbdtlr_export.lazy import lazy
from gbdtlr_export.model.arrays import Array, freeze, offsets_of
from gbdtlr_export.model.checks import LARGEST_FACTOR, require, require_within_limit
from gbdtlr_export.model.features import Feature


@dataclass(frozen=True)
class NumericTerm:
    """A numeric column in the regression, with one weight for its value and one for "missing"."""

    column: int
    low: float
    high: float
    center: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        finite = all(map(isfinite, (self.low, self.high, self.center, self.scale)))
        require(finite and self.low <= self.high and self.scale > 0, "a numeric term is malformed")
        is_narrow = self.reach <= LARGEST_FACTOR * float(self.scale)
        require(is_narrow, "a numeric term's range is too wide")

    @property
    def reach(self) -> float:
        """How far from the center a clipped value can be."""
        return max(abs(float(end) - float(self.center)) for end in (self.low, self.high))

    def standardize(self, values: Array) -> Array:
        """Clip, center and scale, giving what the weight is multiplied by. NaN stays NaN."""
        return np.asarray((np.clip(values, self.low, self.high) - self.center) / self.scale)


@dataclass(frozen=True, eq=False)
class BoostedLeaves:
    """The leaves of a multiclass booster, each of which adds its value to just one output."""

    values: Array
    outputs: Array

    def __post_init__(self) -> None:
        freeze(self, "values", "<f8")
        freeze(self, "outputs", "<i4")
        fits = self.values.ndim == 1 and self.values.shape == self.outputs.shape
        require(fits, "its leaves do not have one value and one output each")
        require((np.abs(self.values) <= LARGEST_FACTOR).all(), "a weight is NaN or too large")


@dataclass(frozen=True, eq=False)
class Regression:
    """Every weight of a model, in one matrix with a column per output.

    Its rows are the bias, the forest's leaves, each category term's slots (`size + 2`), and each
    numeric term's pair (value, missing). A score adds what applies to a row in just that order,
    which is also the order in which tree libraries add, so that the sums agree to the last bit.

    Attributes
    ----------
    gradient_squares
        Shaped like `weights`: AdaGrad's sums of squared gradients for `refit`, if any are known.
    boosted
        If given, it stands for the leaves' rows, which would be nearly all zeros, and `weights`
        holds only the bias. Rows are still numbered as in the matrix, which `dense` writes out.
    """

    weights: Array
    category_terms: tuple[Feature, ...] = ()
    numeric_terms: tuple[NumericTerm, ...] = ()
    gradient_squares: Array | None = None
    boosted: BoostedLeaves | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "category_terms", tuple(self.category_terms))
        object.__setattr__(self, "numeric_terms", tuple(self.numeric_terms))
        require_within_limit("weights", np.size(self.weights))
        freeze(self, "weights", "<f8")
        require(self.weights.ndim == 2 and self.weights.size, "its weights are not a matrix")
        require_within_limit("outputs", self.outputs)
        require((np.abs(self.weights) <= LARGEST_FACTOR).all(), "a weight is NaN or too large")
        require(
            all(term.is_categorical for term in self.category_terms), "a term has no categories"
        )
        if self.gradient_squares is not None:
            freeze(self, "gradient_squares", "<f8")
            squares = self.gradient_squares
            require(squares.shape == self.weights.shape, "gradient sums are not one per weight")
            require((np.isfinite(squares) & (squares >= 0)).all(), "a gradient sum is out of range")
        if self.boosted:
            is_bare = len(self.weights) == 1 and not self.term_columns
            require(is_bare and self.gradient_squares is None, "a booster has more than leaves")
            served = self.boosted.outputs
            require(((served >= 0) & (served < self.outputs)).all(), "a leaf serves no output")

    @classmethod
    def of_leaves(cls, leaf_weights: Array, bias: Array | float = 0.0) -> "Regression":
        """A regression on leaves alone, from their (leaves, outputs) weights."""
        return cls(np.vstack((np.broadcast_to(bias, leaf_weights.shape[1:]), leaf_weights)))

    @property
    def outputs(self) -> int:
        return int(self.weights.shape[1])

    @property
    def row_count(self) -> int:
        return len(self.weights) + (len(self.boosted.values) if self.boosted else 0)

    def dense(self) -> "Regression":
        """The same regression with every row in `weights`, as training needs it."""
        if not self.boosted:
            return self
        return replace(self, weights=np.vstack((self.bias, self.leaf_weights)), boosted=None)

    @property
    def term_columns(self) -> list[int]:
        """The column of each category term, and then of each numeric term."""
        return [t.column for t in self.category_terms] + [t.column for t in self.numeric_terms]

    @lazy
    def term_rows(self) -> Array:
        """The first row of each category term, then of each numeric term, then the end."""
        sizes = [term.size + 2 for term in self.category_terms] + [2] * len(self.numeric_terms)
        return offsets_of(sizes) + (self.row_count - sum(sizes))

    @property
    def bias(self) -> Array:
        """(outputs,)"""
        return self.weights[0, :]

    @property
    def leaf_weights(self) -> Array:
        """(leaves, outputs)"""
        require_within_limit("weights", self.row_count * self.outputs)
        return self.widened(self.stored_leaves, slice(None))

    @property
    def stored_leaves(self) -> Array:
        """`leaf_weights`, but (leaves, 1) if they are `boosted`."""
        return self.boosted.values[:, None] if self.boosted else self.weights[1 : self.term_rows[0]]

    def widened(self, values: Array, leaves: Array | slice) -> Array:
        """With a column for each output: values that are shaped like `stored_leaves[leaves]`."""
        if not self.boosted:
            return values
        wide = np.zeros((len(values), self.outputs))
        wide[np.arange(len(values)), self.boosted.outputs[leaves]] = values[:, 0]
        return wide

    def rows_at(self, places: Array) -> Array:
        """(places, outputs): these rows of the matrix."""
        if not self.boosted:
            return np.take(self.weights, places, axis=0)
        rows = self.widened(self.stored_leaves[places - 1], places - 1)
        rows[places == 0] = self.bias
        return rows

    @property
    def category_weights(self) -> list[Array]:
        """For each category term, (size + 2, outputs)."""
        rows = self.term_rows
        return [self.weights[rows[at] : rows[at + 1]] for at in range(len(self.category_terms))]

    @property
    def numeric_weights(self) -> Array:
        """(numeric terms, 2, outputs)"""
        return self.weights[self.term_rows[len(self.category_terms)] :].reshape(-1, 2, self.outputs)

    def design(self, leaves: Array, rows: Array) -> tuple[Array, Array]:
        """The sparse design matrix of extended `rows`, which reach the forest's `leaves`.

        Returns two (rows, 1 + trees + terms) arrays: which row of `weights` applies, and the
        factor that it is multiplied by.
        """
        start = 1 + leaves.shape[1]
        places = np.zeros((len(rows), start + len(self.term_rows) - 1), np.int64)
        factors = np.ones(places.shape)
        places[:, 1:start] = 1 + leaves
        places[:, start:] = self.term_rows[:-1]
        for at, feature in enumerate(self.category_terms, start):
            places[:, at] += feature.slots(rows[:, feature.column].astype(np.float64))
        for at, term in enumerate(self.numeric_terms, start + len(self.category_terms)):
            values = term.standardize(rows[:, term.column].astype(np.float64))
            places[:, at] += np.isnan(values)
            factors[:, at] = np.where(np.isnan(values), 1.0, values)
        return places, factors
