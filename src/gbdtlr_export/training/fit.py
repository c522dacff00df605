"""The stages of a fit: tune by cross-validation, then train on all the rows."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from gbdtlr_export.measures.json_data import json_ready
from gbdtlr_export.model import Schema
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.profiles.profile import Profile
from gbdtlr_export.training.cross_search import CrossSearch
from gbdtlr_export.training.data.crosses import Cross, KeyBudget
from gbdtlr_export.training.data.folds import Fold, make_folds, set_aside
from gbdtlr_export.training.data.labelled_rows import Rows, batches
from gbdtlr_export.training.data.sparse_values import stored_per_row
from gbdtlr_export.training.default_regression import StackedRegression, TunedTerms, tune_terms
from gbdtlr_export.training.linear.column_blocks import Block, Levels
from gbdtlr_export.training.linear.design import Design, check_logistic
from gbdtlr_export.training.linear.ridge import Weights, probabilities
from gbdtlr_export.training.linear.stacking import HeldOut
from gbdtlr_export.training.linear.terms import Terms
from gbdtlr_export.training.trees.fitted_trees import Trees
from gbdtlr_export.training.trees.growth import Recipe
from gbdtlr_export.training.trees.search import TreeSearch, Trial, grow_once, regrow

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitted:
    trees: Trees
    design: Design
    linear: Any
    metrics: dict[str, Any]
    gradient_squares: Array | None = None
    profile: Profile | None = None


@dataclass(frozen=True)
class Plan:
    """What to fit.

    Attributes
    ----------
    trees
        A recipe, or trees that are fitted already.
    linear
        An unfitted estimator, or None for the default regression.
    crosses
        Those that were named, or None to look for some.
    negative_rate
        The share of negatives that is left in the rows, and in those of `validation`.
    """

    schema: Schema
    trees: Recipe | Trees
    linear: Any
    terms: Terms
    crosses: tuple[Cross, ...] | None
    holdout: float | None
    validation: Rows | None
    negative_rate: float
    random: np.random.RandomState

    def fit(self, rows: Rows) -> Fitted:
        if isinstance(self.trees, Recipe) and self.holdout is not None:
            tree_rows, rows = set_aside(rows, self.holdout, self.random)
            return replace(self, trees=self._grow(tree_rows).trees).fit(rows)
        fitted = self._fit_default(rows) if self.linear is None else self._fit_given(rows)
        fitted.linear.intercept_ = fitted.linear.intercept_ + np.log(self.negative_rate)
        return fitted

    def _fit_default(self, rows: Rows) -> Fitted:
        folds = self._folds(rows)
        trials, tuned = self._tune(folds, rows)
        stacked = StackedRegression(trials, tuned.penalty if tuned else None)
        metrics = self._metrics(folds, stacked.stack.scores, stacked)
        final, crosses = regrow(trials, rows), tuned.crosses if tuned else ()
        del folds, trials, tuned  # copies of the rows
        trees, rows, leaves = final.trees, final.rows, final.train_leaves()
        log.info("Fitting the regression on %s rows", f"{len(rows):,}")
        design = self._design(final, leaves, crosses)
        terms = design.terms.blocks(rows.values)
        weights, blocks = stacked.fit(trees, leaves, terms, rows), [*leaves, *terms]
        squares = _gradient_squares(blocks, rows, weights.score(blocks, len(rows)))
        linear = _as_estimator(weights, blocks, design, rows.classes)
        return Fitted(trees, design, linear, metrics, squares)

    def _tune(self, folds: list[Fold], rows: Rows) -> tuple[list[Trial], TunedTerms | None]:
        """Trees for each fold and, if there are terms, the regression on those."""
        if not self.terms.size:
            return TreeSearch(self._crossed_trees(self._named(rows)), folds).finish(), None
        log.info("Choosing penalties for the row's own features")
        tuned = tune_terms(self.terms, folds)
        proposals: Iterable[TunedTerms] = ()
        if self.crosses:
            tuned = CrossSearch(self.terms, tuned, folds, rows).with_named(self.crosses)
        elif self.crosses is None and len(self.terms.categories) > 1 and not folds[0].is_in_sample:
            proposals = CrossSearch(self.terms, tuned, folds, rows).proposals()
        search = TreeSearch(self._crossed_trees(tuned.crosses), folds, tuned.penalty.scores)
        for found in proposals:
            log.info("Trying the trees with the crosses found (%d)", len(found.crosses))
            if not search.try_crosses(found.crosses, found.penalty.scores):
                break
            tuned = found
        return search.finish(), tuned

    def _fit_given(self, rows: Rows) -> Fitted:
        final = self._grow(rows)
        trees, rows, leaves = final.trees, final.rows, final.train_leaves()
        log.info("Fitting the regression on %s rows", f"{len(rows):,}")
        design = self._design(final, leaves, self._named(rows) if self.terms.size else ())
        matrix, labels = _matrix(design, leaves, rows), rows.classes[rows.labels]
        linear = clone(self.linear).fit(matrix, labels, sample_weight=rows.weights)
        check_logistic(linear)
        blocks = [*leaves, *design.terms.blocks(rows.values)]
        squares = _gradient_squares(blocks, rows, np.atleast_2d(linear.decision_function(matrix).T))
        metrics = {}
        if (held := self.validation) is not None:
            scores = linear.decision_function(_matrix(design, trees.blocks(held.values), held))
            metrics = self._metrics([Fold(rows, held)], np.atleast_2d(scores.T))
        return Fitted(trees, design, linear, metrics, squares)

    def _design(self, final: Trial, leaves: Sequence[Levels], crosses: tuple[Cross, ...]) -> Design:
        trees, rows = final.trees, final.rows
        # The library's own counts may be of a subsample, or sums of hessians.
        counts = np.concatenate([np.bincount(tree.codes, rows.sizes, tree.size) for tree in leaves])
        terms, tables = self.terms.crossed(crosses, rows), trees.tables
        if not (final.recipe and final.recipe.crosses):  # whose tables have the same keys
            tables += terms.crosses
        forest = replace(trees.forest, leaf_counts=counts)
        return Design.standard(self.schema, forest, terms, tables).counted(rows.values, rows.sizes)

    def _named(self, rows: Rows) -> tuple[Cross, ...]:
        """The named crosses, where no held-out rows say how far to pool them."""
        budget, fitted = KeyBudget(rows), list[Cross]()
        for cross in self.crosses or ():
            fitted.append(budget.fitted(cross, fitted))
        return tuple(fitted)

    def _crossed_trees(self, crosses: tuple[Cross, ...]) -> Recipe | Trees:
        trees = self.trees
        return replace(trees, crosses=crosses) if isinstance(trees, Recipe) else trees

    def _folds(self, rows: Rows) -> list[Fold]:
        if self.validation is not None:
            return [Fold(rows, self.validation)]
        return make_folds(rows, self.random)

    def _grow(self, rows: Rows) -> Trial:
        """The trees for these rows, chosen without regard to the regression."""
        trees = self._crossed_trees(self._named(rows))
        if isinstance(trees, Trees):
            return Trial(Fold(rows, rows), trees)
        if trees.library.stops_early:
            return regrow(TreeSearch(trees, self._folds(rows)).finish(), rows)
        return grow_once(trees, rows)

    def _metrics(
        self, folds: list[Fold], scores: Array, stacked: StackedRegression | None = None
    ) -> dict[str, Any]:
        if folds[0].is_in_sample:
            return {}
        held_out = HeldOut(folds)
        found = held_out.measure(scores, self.negative_rate)
        for part in ("trees", "regression"):
            if stacked and part in stacked.parts:
                alone = held_out.measure(stacked.parts[part], self.negative_rate)
                found[f"{part}_alone"] = alone["normalized_entropy"]
        origin = "held-out rows" if self.validation is None else "validation rows"
        return {
            "measured_on": f"{origin} (also used for tuning)",
            "rows": held_out.rows.observations,
            **json_ready(found),
            **({"shares": stacked.coefficients} if stacked else {}),
        }


def _matrix(design: Design, leaves: Sequence[Levels], rows: Rows) -> Any:
    parts = []
    for batch in batches(len(rows), design.cells_per_row + stored_per_row(rows.values)):
        positions = np.column_stack([tree.codes[batch] for tree in leaves]).astype(np.int64)
        parts.append(design.matrix(positions + design.forest.leaf_offsets[:-1], rows.values[batch]))
    return sparse.vstack(parts, format="csr").sorted_indices()


def _as_estimator(fit: Weights, blocks: Sequence[Block], design: Design, classes: Array) -> Any:
    linear = LogisticRegression()
    linear.classes_, linear.n_features_in_, linear.intercept_ = classes, design.width, fit.bias
    linear.coef_ = np.empty((len(fit.bias), design.width))
    stored = [block.stored(weights) for block, weights in zip(blocks, fit.weights, strict=True)]
    linear.coef_[:, design.columns[1:]] = np.vstack(stored).T
    return linear


def _gradient_squares(blocks: Sequence[Block], rows: Rows, raw: Array) -> Array:
    """AdaGrad's sums of squared gradients over these rows, from which `refit` continues."""
    gradients = rows.scaled_weights * (probabilities(raw) - rows.targets)
    squares = np.ascontiguousarray(gradients**2 / rows.sizes)  # summed over a row's observations
    parts = [squares.sum(axis=1)]
    for block in blocks:
        hessians = [block.moments(output, output)[2] for output in squares]
        parts.append(block.stored(np.array([h if h.ndim == 1 else h.diagonal() for h in hessians])))
    return np.vstack(parts)
