"""The course of a fit: choose on held-out rows, then train on all of them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isfinite
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from gbdtlr_export.model import Schema
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.blending import Mixture, tune_terms
from gbdtlr_export.training.blocks import Block, Levels
from gbdtlr_export.training.choosing import Trial, choose_trees, grow_once, regrow
from gbdtlr_export.training.design import Design, check_logistic
from gbdtlr_export.training.judging import Judge
from gbdtlr_export.training.overlap import check_overlap
from gbdtlr_export.training.recipes import Recipe
from gbdtlr_export.training.ridge import Linear, probabilities
from gbdtlr_export.training.rows import Fold, Rows, batches, make_folds, set_aside
from gbdtlr_export.training.terms import Terms
from gbdtlr_export.training.trees import Trees

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitted:
    trees: Trees
    design: Design
    linear: Any
    metrics: dict[str, Any]
    gradient_squares: Array | None = None


@dataclass(frozen=True)
class Plan:
    """What to fit.

    Attributes
    ----------
    trees
        A recipe, or trees that are fitted already.
    linear
        An unfitted estimator, or None for the tuned blend.
    negative_rate
        The share of negatives that is left in the rows, and in those of `validation`.
    """

    schema: Schema
    trees: Recipe | Trees
    linear: Any
    terms: Terms
    holdout: float | None
    validation: Rows | None
    negative_rate: float
    random: np.random.RandomState
    is_frozen: bool

    def fit(self, rows: Rows) -> Fitted:
        if isinstance(self.trees, Recipe) and self.holdout is not None:
            tree_rows, rows = set_aside(rows, self.holdout, self.random)
            return replace(self, trees=self._grow(tree_rows).trees).fit(rows)
        return self._fit_blend(rows) if self.linear is None else self._fit_given(rows)

    def _fit_blend(self, rows: Rows) -> Fitted:
        is_seen = False
        if self.is_frozen and isinstance(self.trees, Trees):
            is_seen = check_overlap(
                self.trees, rows if self.validation is None else self.validation
            )
        folds = self._folds(rows)
        tuned = tune_terms(self.terms, folds)
        trials = self._try(folds, tuned.scores if tuned else None)
        mixture = Mixture(trials, tuned)
        metrics = {} if is_seen else self._metrics(folds, mixture.blend.scores, mixture)
        final = regrow(trials, rows)
        rows = final.rows
        del folds, trials  # copies of the rows
        log.info("Fitting the regression on %s rows", f"{len(rows):,}")
        leaves, terms = final.seen(), self.terms.blocks(rows.values)
        weights = mixture.fit(final.trees, leaves, terms, rows)
        blocks = [*leaves, *terms]
        design = self._design(final.trees, leaves, rows)
        squares = _gradient_squares(blocks, rows, weights.score(blocks, len(rows)))
        linear = _as_estimator(weights, blocks, design, rows.classes)
        return Fitted(final.trees, design, self._corrected(linear), metrics, squares)

    def _fit_given(self, rows: Rows) -> Fitted:
        final = self._grow(rows)
        rows = final.rows
        log.info("Fitting the regression on %s rows", f"{len(rows):,}")
        trees, leaves = final.trees, final.seen()
        design = self._design(trees, leaves, rows)
        matrix, labels = _matrix(design, leaves, rows), rows.classes[rows.labels]
        linear = clone(self.linear).fit(matrix, labels, sample_weight=rows.weights)
        check_logistic(linear)
        blocks = [*leaves, *self.terms.blocks(rows.values)]
        squares = _gradient_squares(blocks, rows, np.atleast_2d(linear.decision_function(matrix).T))
        metrics = {}
        if (held := self.validation) is not None:
            scores = linear.decision_function(_matrix(design, trees.blocks(held.values), held))
            metrics = self._metrics([Fold(rows, held)], np.atleast_2d(scores.T))
        return Fitted(trees, design, self._corrected(linear), metrics, squares)

    def _design(self, trees: Trees, leaves: Sequence[Levels], rows: Rows) -> Design:
        # The library's own counts may be of a subsample, or sums of hessians.
        counts = np.concatenate([np.bincount(tree.codes, rows.sizes, tree.size) for tree in leaves])
        return Design.standard(self.schema, replace(trees.forest, leaf_counts=counts), self.terms)

    def _folds(self, rows: Rows) -> list[Fold]:
        if self.validation is not None:
            return [Fold(rows, self.validation)]
        return make_folds(rows, self.random)

    def _try(self, folds: list[Fold], rival: Array | None = None) -> list[Trial]:
        if isinstance(self.trees, Trees):
            return [Trial(fold, self.trees) for fold in folds]
        held = sum(len(fold.held) for fold in folds)
        log.info("Growing trial trees, with %s rows held out", f"{held:,}")
        return choose_trees(self.trees, folds, rival)

    def _grow(self, rows: Rows) -> Trial:
        """The trees for these rows, chosen without regard to the regression."""
        if isinstance(self.trees, Trees):
            return Trial(Fold(rows, rows), self.trees)
        if self.trees.library.stops_early:
            return regrow(self._try(self._folds(rows)), rows)
        return grow_once(self.trees, rows)

    def _corrected(self, linear: Any) -> Any:
        linear.intercept_ = linear.intercept_ + np.log(self.negative_rate)
        return linear

    def _metrics(
        self, folds: list[Fold], scores: Array, mixture: Mixture | None = None
    ) -> dict[str, Any]:
        if folds[0].held is folds[0].seen:
            return {}
        judge = Judge(folds)
        found = judge.measure(scores, self.negative_rate)
        for part in ("trees", "regression"):
            if mixture and part in mixture.parts:
                alone = judge.measure(mixture.parts[part], self.negative_rate)
                found[f"{part}_alone"] = alone["normalized_entropy"]
        origin = "held-out rows" if self.validation is None else "validation rows"
        return {
            "measured_on": f"{origin}, which also made the choices",
            "rows": judge.rows.observations,
            **{name: value if isfinite(value) else None for name, value in found.items()},
            **({"shares": mixture.shares} if mixture else {}),
        }


def _matrix(design: Design, leaves: Sequence[Levels], rows: Rows) -> Any:
    parts = []
    for batch in batches(len(rows), len(leaves) + rows.values.shape[1]):
        positions = np.column_stack([tree.codes[batch] for tree in leaves]).astype(np.int64)
        parts.append(design.matrix(positions + design.forest.leaf_offsets[:-1], rows.values[batch]))
    return sparse.vstack(parts, format="csr").sorted_indices()


def _as_estimator(fit: Linear, blocks: Sequence[Block], design: Design, classes: Array) -> Any:
    linear = LogisticRegression()
    linear.classes_, linear.n_features_in_, linear.intercept_ = classes, design.width, fit.bias
    linear.coef_ = np.empty((len(fit.bias), design.width))
    stored = [block.stored(weights) for block, weights in zip(blocks, fit.weights, strict=True)]
    linear.coef_[:, design.columns[1:]] = np.vstack(stored).T
    return linear


def _gradient_squares(blocks: Sequence[Block], rows: Rows, raw: Array) -> Array:
    """What `refit` would have summed had it seen these rows, laid out like a model's weights."""
    gradients = rows.shares * (probabilities(raw) - rows.targets)
    squares = np.ascontiguousarray(gradients**2 / rows.sizes)  # summed over a row's observations
    parts = [squares.sum(axis=1)]
    for block in blocks:
        hessians = [block.moments(output, output)[2] for output in squares]
        parts.append(block.stored(np.array([h if h.ndim == 1 else h.diagonal() for h in hessians])))
    return np.vstack(parts)
