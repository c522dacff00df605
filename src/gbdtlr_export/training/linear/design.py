"""The design matrix of a scikit-learn regression, and its coefficients as a model's weights."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

from gbdtlr_export.errors import InputError, UnsupportedError
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Forest, KeyedTable, Model, Regression, Schema, table_columns
from gbdtlr_export.model.arrays import Array, offsets_of
from gbdtlr_export.model.baseline import TERM_SUMS
from gbdtlr_export.training.data.sparse_values import Values, with_columns
from gbdtlr_export.training.linear.terms import Terms

NO_COLUMN = -1


@dataclass(frozen=True)
class Design:
    """What the regression weighs, and in which of its columns.

    Attributes
    ----------
    forest
        The library's trees, without those of the `terms`.
    columns
        For each of a model's weights, the regression's column that holds it, or `NO_COLUMN`.
    width
        How many columns the regression has.
    tables
        The keyed tables that the trees and the terms read. Those of the terms' crosses come last.
    term_sums
        What `counted` found.
    """

    schema: Schema
    forest: Forest
    terms: Terms
    columns: Array
    width: int
    tables: tuple[KeyedTable, ...] = ()
    term_sums: Array | None = None

    @classmethod
    def standard(
        cls, schema: Schema, forest: Forest, terms: Terms, tables: tuple[KeyedTable, ...] = ()
    ) -> "Design":
        """The one-hot leaves, by tree and then by leaf id, then the terms in a model's order."""
        width = forest.leaf_count + terms.size
        leaves = np.argsort(forest.one_hot_order)
        columns = np.concatenate(([NO_COLUMN], leaves, np.arange(forest.leaf_count, width)))
        return cls(schema, forest, terms, columns, width, tables)

    def counted(self, values: Values, sizes: Array) -> "Design":
        """With these rows added to those on which its model's terms are centred."""
        if not self.terms.size:
            return self
        known = 0 if self.term_sums is None else self.term_sums
        return replace(self, term_sums=known + self.terms.sums(values, sizes))

    @property
    def cells_per_row(self) -> int:
        """How many of the regression's inputs every row fills."""
        terms = self.terms
        return self.forest.tree_count + sum(
            map(len, (terms.edges, terms.categories, terms.crosses, terms.numbers))
        )

    def matrix(self, positions: Array, values: Values) -> Any:
        """(rows, width): the regression's input for encoded rows that reach these leaves."""
        bins = self.terms.bins(values)
        firsts = self.forest.leaf_count + offsets_of([block.size for block in bins])[:-1]
        extra = [
            first + block.codes.astype(np.int64) for first, block in zip(firsts, bins, strict=True)
        ]
        keys = [table.positions(values) for table in self.terms.crosses]
        with_keys = with_columns(values, keys) if keys else values
        places, factors = self._blank.design(np.column_stack([positions, *extra]), with_keys)
        kept = (columns := self.columns[places]) != NO_COLUMN
        parts = factors[kept], columns[kept], offsets_of(kept.sum(axis=1))
        if (last := self.terms.sparse) is None:
            return sparse.csr_matrix(parts, shape=(len(columns), self.width))
        first = sparse.csr_matrix(parts, shape=(len(columns), self.width - 2 * len(last)))
        return sparse.hstack([first, last.matrix(values)], format="csr")

    def weights(self, coefficients: Array) -> Array:
        """The regression's (outputs, width) coefficients in a model's order, with no bias."""
        return np.where(self.columns[:, None] == NO_COLUMN, 0.0, coefficients.T[self.columns])

    def model(self, linear: Any, squares: Array | None, metadata: dict[str, Any]) -> Model:
        weights = self.weights(coefficients_of(linear))
        weights[0] = linear.intercept_
        terms = self.terms
        numbers = (*terms.numbers, *(terms.sparse.numeric_terms() if terms.sparse else ()))
        starts = table_columns(len(self.schema.columns), self.tables)[:-1]
        crosses = terms.cross_features(starts[len(starts) - len(terms.crosses) :].tolist())
        return Model(
            self.schema,
            self.terms.added_to(self.forest),
            Regression(weights, terms.categories + crosses, numbers, squares),
            "sigmoid" if weights.shape[1] == 1 else "softmax",
            classes=tuple(np.asarray(linear.classes_).tolist()),
            extra_trees=len(self.terms.edges),
            metadata=metadata,
            tables=self.tables,
            sections={} if self.term_sums is None else {TERM_SUMS: self.term_sums},
        )

    @lazy
    def _blank(self) -> Regression:
        """A regression without the sparse terms, of which a row has few.

        It reads encoded rows that are followed by the positions of the crosses' keys.
        """
        terms, width = self.terms, len(self.schema.columns)
        size = len(self.columns) - 2 * len(terms.sparse or ())
        crosses = terms.cross_features(range(width, width + len(terms.crosses)))
        return Regression(np.zeros((size, 1)), terms.categories + crosses, terms.numbers)


def coefficients_of(linear: Any) -> Array:
    """(outputs, columns), even of a model that was sparsified or fitted in float32."""
    found = linear.coef_.toarray() if sparse.issparse(linear.coef_) else linear.coef_
    return np.asarray(found, np.float64)


def check_logistic(linear: Any) -> None:
    """Refuse a model whose probabilities are not the sigmoid or softmax of a weighted sum."""
    if hasattr(linear, "predict_proba") and not hasattr(linear, "classes_"):
        raise InputError(f"This {type(linear).__name__} is not fitted. Call `fit`.")
    if all(hasattr(linear, name) for name in ("coef_", "classes_", "predict_proba")):
        coefficients = coefficients_of(linear)
        width = coefficients.shape[1]
        probe = sparse.eye(3, width, int(np.abs(coefficients).max(axis=0).argmax()), format="csr")
        raw = probe @ coefficients.T + linear.intercept_
        expected = expit(raw) if raw.shape[1] == 1 else softmax(raw, axis=1)
        found = without_names(linear).predict_proba(probe)
        if np.allclose(found[:, -raw.shape[1] :], expected, rtol=0, atol=1e-9):
            return
    raise UnsupportedError(
        f"This {type(linear).__name__} does not give a logistic regression's probabilities. "
        "Use LogisticRegression or, for two classes, SGDClassifier(loss='log_loss')."
    )


def intercept_first(linear: Any, method: str) -> Callable[[Any], Array]:
    """The regression's method, with the intercept as the weight of a leading column of ones.

    scikit-learn adds the intercept last, and a model adds it first. That changes the last bits,
    which an isotonic curve on top magnifies.
    """
    moved, coefficients = copy(without_names(linear)), coefficients_of(linear)
    intercepts = np.broadcast_to(linear.intercept_, len(coefficients))
    moved.coef_ = np.vstack((intercepts, coefficients.T)).T
    moved.intercept_, moved.n_features_in_ = np.zeros(len(intercepts)), moved.coef_.shape[1]

    def predict(matrix: Any) -> Array:
        ones = sparse.csr_matrix(np.ones((matrix.shape[0], 1)))
        return np.asarray(getattr(moved, method)(sparse.hstack((ones, matrix), format="csr")))

    return predict


def without_names(linear: Any) -> Any:
    """The model, ready for a bare matrix even if it was fitted on a frame."""
    if not hasattr(linear, "feature_names_in_"):
        return linear
    bare = copy(linear)
    del bare.feature_names_in_
    return bare
