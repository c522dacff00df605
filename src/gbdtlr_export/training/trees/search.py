"""Tuning the trees by cross-validation: how many, how large, and how they see categories."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gbdtlr_export.lazy import lazy
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.folds import Fold
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.linear.column_blocks import Levels
from gbdtlr_export.training.linear.stacking import HeldOut
from gbdtlr_export.training.trees.defaults import LARGE_TABLE
from gbdtlr_export.training.trees.fitted_trees import Trees
from gbdtlr_export.training.trees.growth import Recipe

log = logging.getLogger(__name__)

_ROUNDS_UNCHECKED = 10
_LARGER_TREES = (32, 128)
_DECIDING_FOLDS = 2
_SLOW_CONVERGENCE = 10  # rounds times learning rate; trees that need more may be too small
_WORTHWHILE_GAIN = 0.001


@dataclass(frozen=True)
class Trial:
    """Trees for one fold, and their recipe, which frozen trees lack."""

    fold: Fold
    trees: Trees
    recipe: Recipe | None = None

    @lazy
    def held_leaves(self) -> list[Levels]:
        return self.trees.blocks(self.fold.held.values)

    @lazy
    def rows(self) -> Rows:
        """The fold's training rows, in the form in which the trees got them."""
        return self.fold.train if self.recipe is None else self.recipe.prepare(self.fold.train)

    def train_leaves(self) -> list[Levels]:
        """Not kept, since for a large table these are most of a fit's memory."""
        if self.recipe is None:
            return self.trees.blocks(self.rows.values)
        return self.recipe.training_blocks(self.trees, self.rows)


def held_out_scores(trials: Sequence[Trial]) -> Array | None:
    """The ensembles' own raw scores for the held-out rows, or None if they are not log-odds."""
    parts = []
    for trial in trials:
        if (own := trial.trees.leaf_values(trial.fold.held.outputs)) is None:
            return None
        parts.append(own.score(trial.held_leaves, len(trial.fold.held)))
    return np.hstack(parts)


def choose_trees(
    recipe: Recipe, folds: Sequence[Fold], partner: Array | None = None
) -> list[Trial]:
    """A trial on every fold: of the best variation if the recipe stops early, else of itself.

    The best is the one with the least loss when stacked with the held-out scores `partner`.
    """
    if folds[0].is_in_sample and recipe.library.stops_early:
        # With no rows to stop on, the trees would grow until they knew every label.
        rounds = min(_ROUNDS_UNCHECKED, recipe.library.estimator.n_estimators or _ROUNDS_UNCHECKED)
        recipe = replace(recipe, library=recipe.library.with_rounds(rounds))
        return [grow_once(recipe, folds[0].train)]
    deciding = folds[:_DECIDING_FOLDS]
    held_out, train = HeldOut(deciding), folds[0].train
    partners = [] if partner is None else [partner[:, : len(held_out.rows)]]

    def attempt(recipe: Recipe, on: Sequence[Fold] = deciding) -> list[Trial]:
        return [Trial(fold, recipe.grow(*fold), recipe) for fold in on]

    def loss(trials: list[Trial]) -> float:
        scores = held_out_scores(trials)
        return np.inf if scores is None else held_out.stack([scores, *partners]).loss

    best = attempt(recipe)
    if recipe.library.stops_early and train.outputs == 1 and recipe.can_use_statistics:
        log.info("Trying another way to split on columns of many categories")
        other = replace(recipe, prefers_statistics=True)
        if loss(tried := attempt(other)) < loss(best):
            recipe, best = other, tried
    for leaves in _LARGER_TREES if recipe.is_default and train.observations <= LARGE_TABLE else ():
        if leaves <= recipe.library.estimator.num_leaves:
            continue
        if _mean_rounds(recipe, best) * recipe.library.estimator.learning_rate < _SLOW_CONVERGENCE:
            break
        log.info("Trying trees of %d leaves", leaves)
        other = replace(recipe, library=recipe.library.with_params(num_leaves=leaves))
        if loss(tried := attempt(other)) > loss(best) * (1 - _WORTHWHILE_GAIN):
            break
        recipe, best = other, tried
    return best + attempt(recipe, folds[_DECIDING_FOLDS:])


def regrow(trials: Sequence[Trial], rows: Rows) -> Trial:
    """The trials' trees for all of `rows`, with as many rounds as the trials found good."""
    recipe, (train, held) = trials[0].recipe, trials[0].fold
    if recipe is None or train is rows:
        return replace(trials[0], fold=Fold(rows, held))
    if (library := recipe.library).stops_early:
        found = _mean_rounds(recipe, trials)
        # More rows support a few more trees.
        rounds = found * (1 + held.observations / train.observations / 2)
        rounds = min(rounds, max(found, library.estimator.n_estimators or 100))
        recipe = replace(recipe, library=library.with_rounds(round(rounds)))
    return grow_once(recipe, rows)


def grow_once(recipe: Recipe, rows: Rows) -> Trial:
    log.info("Growing the trees on %s rows", f"{len(rows):,}")
    return Trial(Fold(rows, rows), recipe.grow(rows), recipe)


def _mean_rounds(recipe: Recipe, trials: Sequence[Trial]) -> float:
    return float(np.mean([recipe.library.rounds_of(trial.trees.estimator) for trial in trials]))
