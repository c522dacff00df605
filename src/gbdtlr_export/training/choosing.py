"""Choosing the trees on held-out rows: how many, how large, and how they see categories."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.base import clone

from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.metrics import entropy
from gbdtlr_export.training.blocks import Levels
from gbdtlr_export.training.judging import Judge
from gbdtlr_export.training.libraries import library_of
from gbdtlr_export.training.rows import Fold, Rows
from gbdtlr_export.training.trees import Recipe, Trees

log = logging.getLogger(__name__)

_LARGE_TABLE = 200_000
_LARGER_TREES = (32, 128)
_MANY_ROUNDS = 200
_WORTHWHILE_GAIN = 0.001


def default_trees(rows: Rows | None = None) -> Any:
    """Small, well regularized trees that stop early; given the rows, sized for them."""
    trees = LGBMClassifier(
        n_estimators=1000,
        early_stopping_round=40,
        num_leaves=12,
        learning_rate=0.05,
        colsample_bytree=0.6,
        reg_lambda=5.0,
        cat_smooth=30,
        cat_l2=30,
        min_data_per_group=20,
        verbose=-1,
    )
    if rows is None:
        return trees
    if len(rows) > _LARGE_TABLE:
        trees.set_params(num_leaves=32, learning_rate=0.1, early_stopping_round=20)
    return trees.set_params(
        colsample_bytree=round(float(np.clip(1.6 * rows.values.shape[1] ** -0.35, 0.2, 1)), 2),
        min_child_samples=int(np.clip(len(rows) // 25, 1, 20)),
        early_stopping_min_delta=1e-4 * entropy(rows.labels, rows.weights),
    )


@dataclass(frozen=True)
class Trial:
    """Trees for one fold, and the leaves that its rows reach."""

    fold: Fold
    trees: Trees
    seen: list[Levels]
    held: list[Levels]

    @classmethod
    def of_fitted(cls, trees: Trees, fold: Fold) -> "Trial":
        return cls(fold, trees, trees.blocks(fold.seen.values), trees.blocks(fold.held.values))

    @classmethod
    def of_recipe(cls, recipe: Recipe, fold: Fold) -> "Trial":
        trees, shown = recipe.grow(*fold)
        return cls(fold, trees, trees.blocks(shown, shown=True), trees.blocks(fold.held.values))


def own_scores(trials: Sequence[Trial]) -> Array | None:
    """What the ensembles themselves say of the held-out rows, if that is log-odds."""
    parts = []
    for trial in trials:
        if (own := trial.trees.own_scores(trial.fold.held.outputs)) is None:
            return None
        parts.append(own.score(trial.held, len(trial.fold.held)))
    return np.hstack(parts)


@dataclass(frozen=True)
class Candidate:
    """A recipe, tried on every fold. `rivals` are scores that its own will be blended with."""

    recipe: Recipe
    folds: Sequence[Fold]
    rivals: Sequence[Array] = ()

    @cached_property
    def trials(self) -> list[Trial]:
        return [Trial.of_recipe(self.recipe, fold) for fold in self.folds]

    @cached_property
    def loss(self) -> float:
        scores = own_scores(self.trials)
        return np.inf if scores is None else Judge(self.folds).blend([scores, *self.rivals]).loss

    @property
    def rounds(self) -> float:
        found = [self.recipe.library.rounds_of(trial.trees.estimator) for trial in self.trials]
        return float(np.mean(found))

    def for_all_rows(self) -> Recipe:
        """The recipe with its rounds fixed, so that it needs no held-out rows."""
        library = self.recipe.library
        if not library.stops_early:
            return self.recipe
        seen, held = map(len, self.folds[0])
        rounds = round(self.rounds * (1 + held / seen / 2))  # more rows bear a few more trees
        rounds = min(rounds, max(library.estimator.n_estimators or 100, round(self.rounds)))
        return replace(self.recipe, library=library.with_rounds(rounds))

    def changed(self, **changes: Any) -> "Candidate":
        return replace(self, recipe=replace(self.recipe, **changes))


def choose_trees(first: Candidate, *, may_resize: bool) -> Candidate:
    """The best of a few variations, if the estimator stops early; others are used as given."""
    best, rows = first, first.folds[0].seen
    if not first.recipe.library.stops_early:
        return best
    if rows.outputs == 1 and first.recipe.can_use_statistics:
        log.info("Trying two ways to split on columns of many categories")
        best = min(first.changed(prefers_statistics=True), first, key=lambda tried: tried.loss)
    for leaves in _LARGER_TREES if may_resize and len(rows) <= _LARGE_TABLE else ():
        estimator = best.recipe.library.estimator
        if best.rounds < _MANY_ROUNDS or leaves <= estimator.num_leaves:
            break
        log.info("Trying trees of %d leaves", leaves)
        larger = best.changed(library=library_of(clone(estimator).set_params(num_leaves=leaves)))
        if larger.loss > best.loss * (1 - _WORTHWHILE_GAIN):
            break
        best = larger
    return best
