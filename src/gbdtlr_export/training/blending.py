"""The default regression: three fits to the same columns, mixed on held-out rows.

The parts are the ensemble's own leaf values, a ridge regression on its leaves, and one on the
row's own features. One joint fit would trust the leaves too far, because the trees have already
seen its labels. Each part is linear in the same columns, so their mix is one set of weights.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.blocks import Block
from gbdtlr_export.training.choosing import Trial, own_scores
from gbdtlr_export.training.judging import Judge
from gbdtlr_export.training.ridge import Linear, Ridge
from gbdtlr_export.training.rows import Fold, Rows
from gbdtlr_export.training.terms import Terms
from gbdtlr_export.training.trees import Trees

log = logging.getLogger(__name__)

_STRAIGHT_SWEEPS = 3
_BALANCING_SWEEPS = 5
_SWEEPS_A_STEP = 2
_TERM_STRENGTHS = 4 / 2 ** np.arange(10)
_LEAF_STRENGTHS = 1 / 3 ** np.arange(9)
_LEAST_GAIN = 1e-4

PenaltyPath = Iterator[Linear]
"""Fits under a falling penalty, each started from the one before."""


@dataclass(frozen=True)
class Tuned:
    """How many steps to go along a path, and the held-out scores there."""

    steps: int
    scores: Array

    def follow(self, path: PenaltyPath) -> Linear:
        return next(islice(path, self.steps, None))


def tune_terms(terms: Terms, folds: Sequence[Fold]) -> Tuned | None:
    """None if there are no terms."""
    held = [terms.blocks(fold.held.values) for fold in folds]
    if not held[0]:
        return None
    log.info("Choosing penalties for the row's own features")
    paths = [_term_path(terms.blocks(fold.seen.values), fold.seen) for fold in folds]
    return _tune(paths, held, folds)


class Mixture:
    """The penalties and shares that the held-out rows favour."""

    def __init__(self, trials: Sequence[Trial], terms: Tuned | None) -> None:
        log.info("Choosing a penalty for the leaves")
        folds = [trial.fold for trial in trials]
        paths = [_leaf_path(trial.trees, trial.seen(), trial.rows) for trial in trials]
        self._leaves, self._terms = _tune(paths, [trial.held for trial in trials], folds), terms
        parts = {
            "trees": own_scores(trials),
            "leaves": self._leaves.scores,
            "regression": terms.scores if terms else None,
        }
        self.parts = {name: scores for name, scores in parts.items() if scores is not None}
        self.blend = Judge(folds).blend(list(self.parts.values()))
        self.shares = dict(zip(self.parts, self.blend.shares.tolist(), strict=True))

    def fit(
        self, trees: Trees, leaves: Sequence[Block], terms: Sequence[Block], rows: Rows
    ) -> Linear:
        """The weights of these rows' leaves, then of their terms."""
        blocks = [*leaves, *terms]
        mixed = Linear(self.blend.bias.copy(), [np.zeros((rows.outputs, b.size)) for b in blocks])

        def add(share: float, part: Linear, first: int = 0) -> None:
            mixed.bias += share * part.bias
            for at, weights in enumerate(part.weights, first):
                mixed.weights[at] += share * weights

        if (share := self.shares.get("trees")) and (own := trees.own_scores(rows.outputs)):
            add(share, own)
        if share := self.shares["leaves"]:
            add(share, self._leaves.follow(_leaf_path(trees, leaves, rows)))
        if self._terms and (share := self.shares["regression"]):
            add(share, self._terms.follow(_term_path(terms, rows)), len(leaves))
        return mixed


def _tune(
    paths: Sequence[PenaltyPath], held: Sequence[Sequence[Block]], folds: Sequence[Fold]
) -> Tuned:
    """Walk the folds' paths side by side for as long as the held-out loss falls."""
    judge, best, least = Judge(folds), Tuned(0, np.empty(0)), np.inf
    for steps, fits in enumerate(zip(*paths, strict=True)):
        parts = zip(fits, held, folds, strict=True)
        scores = np.hstack([fit.score(blocks, len(fold.held)) for fit, blocks, fold in parts])
        if (loss := judge.loss(scores)) > least * (1 - _LEAST_GAIN):
            break
        best, least = Tuned(steps, scores), loss
        if folds[0].held is folds[0].seen:  # where a weaker penalty always looks better
            break
    return best


def _term_path(blocks: Sequence[Block], rows: Rows) -> PenaltyPath:
    ridge = Ridge(blocks, rows)
    for _ in range(_STRAIGHT_SWEEPS):  # so that bins take only what a straight line leaves
        ridge.sweep(1, skip="bins")
    for _ in range(_BALANCING_SWEEPS):
        ridge.balance_penalties()
    yield from _descend(ridge, _TERM_STRENGTHS)


def _leaf_path(trees: Trees, blocks: Sequence[Block], rows: Rows) -> PenaltyPath:
    # Trees repeat one another, so the more there are, the less each may say.
    ridge = Ridge(blocks, rows, trees.own_scores(rows.outputs))
    yield from _descend(ridge, _LEAF_STRENGTHS * len(blocks) / rows.outputs)


def _descend(ridge: Ridge, strengths: Array) -> PenaltyPath:
    for strength in strengths:
        for _ in range(_SWEEPS_A_STEP):
            ridge.sweep(strength)
        yield ridge.fit
