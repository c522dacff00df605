"""Choosing the trees on held-out rows: how many, how large, and how they see categories."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.base import clone

from gbdtlr_export.lazy import lazy
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.blocks import Levels
from gbdtlr_export.training.judging import Judge
from gbdtlr_export.training.libraries import library_of
from gbdtlr_export.training.recipes import Recipe
from gbdtlr_export.training.rows import Fold, Rows
from gbdtlr_export.training.trees import Trees

log = logging.getLogger(__name__)

_LARGE_TABLE = 200_000
_ROUNDS_UNCHECKED = 10
_LARGER_TREES = (32, 128)
_DECIDING_FOLDS = 2
_LONG_CLIMB = 10  # rounds times learning rate; trees that need more may be too small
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
    if rows.observations > _LARGE_TABLE:
        trees.set_params(num_leaves=32, learning_rate=0.1, early_stopping_round=20)
    if rows.outputs > 1:  # each round then costs a tree for every class
        rounds = max(100, 1500 // rows.outputs)
        trees.set_params(n_estimators=rounds, learning_rate=0.15, early_stopping_round=15)
    return trees.set_params(
        colsample_bytree=round(float(np.clip(1.6 * rows.values.shape[1] ** -0.35, 0.2, 1)), 2),
        min_child_samples=int(np.clip(rows.observations // 25, 1, 20)),
        early_stopping_min_delta=1e-4 * rows.entropy,
    )


@dataclass(frozen=True)
class Trial:
    """Trees for one fold, and the recipe by which they were grown on it, if they were."""

    fold: Fold
    trees: Trees
    recipe: Recipe | None = None

    @lazy
    def held(self) -> list[Levels]:
        return self.trees.blocks(self.fold.held.values)

    @lazy
    def rows(self) -> Rows:
        """The fold's training rows, in the form in which the trees got them."""
        return self.fold.seen if self.recipe is None else self.recipe.prepare(self.fold.seen)

    def seen(self) -> list[Levels]:
        """Not kept, since for a large table these are most of a fit's memory."""
        if self.recipe is None:
            return self.trees.blocks(self.rows.values)
        return self.recipe.training_blocks(self.trees, self.rows)


def own_scores(trials: Sequence[Trial]) -> Array | None:
    """What the ensembles themselves say of the held-out rows, if that is log-odds."""
    parts = []
    for trial in trials:
        if (own := trial.trees.own_scores(trial.fold.held.outputs)) is None:
            return None
        parts.append(own.score(trial.held, len(trial.fold.held)))
    return np.hstack(parts)


def choose_trees(recipe: Recipe, folds: Sequence[Fold], rival: Array | None = None) -> list[Trial]:
    """A trial on every fold: of the best variation if the recipe stops early, else of itself.

    A variation is judged by how well it blends with the held-out scores `rival`.
    """
    if folds[0].held is folds[0].seen and recipe.library.stops_early:
        # With no rows to stop on, the trees would grow until they knew every label.
        rounds = min(_ROUNDS_UNCHECKED, recipe.library.estimator.n_estimators or _ROUNDS_UNCHECKED)
        return [
            grow_once(replace(recipe, library=recipe.library.with_rounds(rounds)), folds[0].seen)
        ]
    deciding = folds[:_DECIDING_FOLDS]
    judge, seen = Judge(deciding), folds[0].seen
    rivals = [] if rival is None else [rival[:, : len(judge.rows)]]

    def attempt(recipe: Recipe, on: Sequence[Fold] = deciding) -> list[Trial]:
        return [Trial(fold, recipe.grow(*fold), recipe) for fold in on]

    def loss(trials: list[Trial]) -> float:
        scores = own_scores(trials)
        return np.inf if scores is None else judge.blend([scores, *rivals]).loss

    best = attempt(recipe)
    if recipe.library.stops_early and seen.outputs == 1 and recipe.can_use_statistics:
        log.info("Trying another way to split on columns of many categories")
        other = replace(recipe, prefers_statistics=True)
        if loss(tried := attempt(other)) < loss(best):
            recipe, best = other, tried
    for leaves in _LARGER_TREES if recipe.is_default and seen.observations <= _LARGE_TABLE else ():
        if leaves <= recipe.library.estimator.num_leaves:
            continue
        if _mean_rounds(recipe, best) * recipe.library.estimator.learning_rate < _LONG_CLIMB:
            break
        log.info("Trying trees of %d leaves", leaves)
        larger = clone(recipe.library.estimator).set_params(num_leaves=leaves)
        other = replace(recipe, library=library_of(larger))
        if loss(tried := attempt(other)) > loss(best) * (1 - _WORTHWHILE_GAIN):
            break
        recipe, best = other, tried
    return best + attempt(recipe, folds[_DECIDING_FOLDS:])


def regrow(trials: Sequence[Trial], rows: Rows) -> Trial:
    """The trials' trees for all of `rows`, with as many rounds as the trials found good."""
    recipe, (seen, held) = trials[0].recipe, trials[0].fold
    if recipe is None or seen is rows:
        return replace(trials[0], fold=Fold(rows, held))
    if (library := recipe.library).stops_early:
        found = _mean_rounds(recipe, trials)
        rounds = found * (
            1 + held.observations / seen.observations / 2
        )  # more rows bear a few more trees
        rounds = min(rounds, max(found, library.estimator.n_estimators or 100))
        recipe = replace(recipe, library=library.with_rounds(round(rounds)))
    return grow_once(recipe, rows)


def grow_once(recipe: Recipe, rows: Rows) -> Trial:
    log.info("Growing the trees on %s rows", f"{len(rows):,}")
    return Trial(Fold(rows, rows), recipe.grow(rows), recipe)


def _mean_rounds(recipe: Recipe, trials: Sequence[Trial]) -> float:
    return float(np.mean([recipe.library.rounds_of(trial.trees.estimator) for trial in trials]))
