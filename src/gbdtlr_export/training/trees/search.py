"""Tuning the trees by cross-validation: how many, how large, and how they see categories."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gbdtlr_export.lazy import lazy
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.crosses import Cross
from gbdtlr_export.training.data.folds import Fold
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.linear.column_blocks import Levels
from gbdtlr_export.training.linear.stacking import HeldOut
from gbdtlr_export.training.trees.defaults import (
    LARGE_TABLE,
    is_cut_short,
    with_more_rounds,
    with_random_thresholds,
    with_shorter_steps,
)
from gbdtlr_export.training.trees.fitted_trees import Trees
from gbdtlr_export.training.trees.growth import Recipe

log = logging.getLogger(__name__)

_ROUNDS_UNCHECKED = 10
_LARGER_TREES = (32, 128)
_DECIDING_FOLDS = 2
_SMALL_TABLE = 10_000  # on which a slight gain is lost in noise
_SLOW_CONVERGENCE = 10  # rounds times learning rate; trees that need more may be too small
_MUCH_TO_LEARN, _WORTHWHILE_GAIN = 0.025, 0.001  # as shares of the loss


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


class TreeSearch:
    """Tries variations of a recipe on the first few folds, and keeps the best so far.

    The best is the one with the least loss when stacked with `partner`, the held-out scores of the
    regression. Trees that are fitted already, or that do not stop early, have no variations.
    """

    def __init__(
        self, trees: Recipe | Trees, folds: Sequence[Fold], partner: Array | None = None
    ) -> None:
        self._folds, self._partner = folds, partner
        self._deciding = folds[:_DECIDING_FOLDS]
        self._held_out = HeldOut(self._deciding)
        if isinstance(trees, Recipe):
            held = sum(len(fold.held) for fold in folds)
            log.info("Growing trial trees, with %s rows held out", f"{held:,}")
            if folds[0].is_in_sample and trees.library.stops_early:
                # With no rows to stop on, the trees would grow until they knew every label.
                asked = trees.library.most_rounds or _ROUNDS_UNCHECKED
                library = trees.library.with_rounds(min(_ROUNDS_UNCHECKED, asked))
                trees = replace(trees, library=library)
        self._trees, self._best = trees, _trials(trees, self._deciding)
        if isinstance(trees, Recipe) and trees.can_use_statistics(folds[0].train):
            log.info("Trying another way to split on columns of many categories")
            self._try(replace(trees, prefers_statistics=True), partner, least_gain=0)

    def try_crosses(self, crosses: tuple[Cross, ...], partner: Array) -> bool:
        """Take these crosses if they pay. `partner` is the regression that has them."""
        trees = self._trees
        if not (isinstance(trees, Recipe) and trees.is_default):
            return self._try(trees, partner)
        # Sets of many categories that served best alone may only add noise beside crosses.
        ways = {
            True,
            trees.prefers_statistics or not trees.can_use_statistics(self._folds[0].train),
        }
        crossed = [replace(trees, crosses=crosses, prefers_statistics=way) for way in sorted(ways)]
        return sum(self._try(recipe, partner) for recipe in reversed(crossed)) > 0

    def finish(self) -> list[Trial]:
        """Settle the size and the number of the default trees, and give a trial for every fold."""
        recipe = self._trees
        if isinstance(recipe, Recipe) and recipe.is_default and recipe.library.stops_early:
            if self._is_cut_short() or self._have_much_to_learn(recipe):
                self._enlarge(recipe)
            elif recipe.prefers_statistics and self._folds[0].train.observations >= _SMALL_TABLE:
                log.info("Trying random thresholds, which smooth the noise in target statistics")
                smoother = recipe.with_params(**with_random_thresholds(recipe.library.estimator))
                self._try(smoother, self._partner, least_gain=0)
        return self._best + _trials(self._trees, self._folds[_DECIDING_FOLDS:])

    def _enlarge(self, recipe: Recipe) -> None:
        for leaves in _LARGER_TREES:
            if leaves > recipe.library.estimator.num_leaves:
                log.info("Trying trees of %d leaves", leaves)
                if not self._try(other := recipe.with_params(num_leaves=leaves), self._partner):
                    break
                recipe = other
                if not (self._is_cut_short() or self._have_much_to_learn(recipe)):
                    break
        trees = recipe.library.estimator
        has_rounds_to_spare = 2 * _mean_rounds(recipe, self._best) < trees.n_estimators
        if has_rounds_to_spare and (slower := with_shorter_steps(trees, self._folds[0].train)):
            log.info("Trying a lower learning rate")
            self._try(recipe.with_params(**slower), self._partner)
            return
        while self._is_cut_short():
            recipe = recipe.with_params(**with_more_rounds(recipe.library.estimator))
            log.info("Trying up to %d rounds", recipe.library.estimator.n_estimators)
            if not self._try(recipe, self._partner):
                break

    def _have_much_to_learn(self, recipe: Recipe) -> bool:
        """Whether the trees converge slowly, and find a good deal that the regression cannot."""
        length = _mean_rounds(recipe, self._best) * recipe.library.estimator.learning_rate
        if length < _SLOW_CONVERGENCE or self._folds[0].train.observations > LARGE_TABLE:
            return False
        without_trees = self._loss([], self._partner)
        return self._loss(self._best, self._partner) < without_trees * (1 - _MUCH_TO_LEARN)

    def _is_cut_short(self) -> bool:
        return all(is_cut_short(trial.trees.estimator, trial.fold.train) for trial in self._best)

    def _try(
        self, trees: Recipe | Trees, partner: Array | None, least_gain: float = _WORTHWHILE_GAIN
    ) -> bool:
        tried = self._best if trees is self._trees else _trials(trees, self._deciding)
        pays = self._loss(tried, partner) < self._loss(self._best, self._partner) * (1 - least_gain)
        if pays:
            self._trees, self._best, self._partner = trees, tried, partner
        return pays

    def _loss(self, trials: list[Trial], partner: Array | None) -> float:
        held, own = len(self._held_out.rows), held_out_scores(trials) if trials else None
        parts = [part[:, :held] for part in (own, partner) if part is not None]
        return self._held_out.stack(parts).loss if parts else np.inf


def _trials(trees: Recipe | Trees, folds: Sequence[Fold]) -> list[Trial]:
    if isinstance(trees, Trees):
        return [Trial(fold, trees) for fold in folds]
    return [Trial(fold, trees.grow(*fold), trees) for fold in folds]


def regrow(trials: Sequence[Trial], rows: Rows) -> Trial:
    """The trials' trees for all of `rows`, with as many rounds as the trials found good."""
    recipe, (train, held) = trials[0].recipe, trials[0].fold
    if recipe is None or train is rows:
        return replace(trials[0], fold=Fold(rows, held))
    if (library := recipe.library).stops_early:
        found = _mean_rounds(recipe, trials)
        # More rows support a few more trees.
        rounds = found * (1 + held.observations / train.observations / 2)
        rounds = min(rounds, max(found, library.most_rounds or 100))
        library = library.like(trials[0].trees.estimator)
        recipe = replace(recipe, library=library.with_rounds(round(rounds)))
    return grow_once(recipe, rows)


def grow_once(recipe: Recipe, rows: Rows) -> Trial:
    log.info("Growing the trees on %s rows", f"{len(rows):,}")
    return Trial(Fold(rows, rows), recipe.grow(rows), recipe)


def _mean_rounds(recipe: Recipe, trials: Sequence[Trial]) -> float:
    return float(np.mean([recipe.library.rounds_of(trial.trees.estimator) for trial in trials]))
