"""Choosing a ridge penalty by cross-validation, along a regularization path."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.folds import Fold
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.linear.column_blocks import Block
from gbdtlr_export.training.linear.ridge import Ridge, Weights
from gbdtlr_export.training.linear.stacking import HeldOut

_SWEEPS_WITHOUT_BINS = 3
_EVIDENCE_SWEEPS = 5
_SWEEPS_A_STEP = 2
_TERM_STRENGTHS = 4 / 2 ** np.arange(10)
_LEAF_STRENGTHS = 1 / 3 ** np.arange(9)
_LEAST_GAIN = 1e-4

PenaltyPath = Iterator[Weights]
"""Fits under a falling penalty, each started from the one before."""


@dataclass(frozen=True)
class Penalty:
    """A place on a path, in steps from its start; the held-out scores and folds' fits there."""

    steps: int
    scores: Array
    fits: Sequence[Weights] = ()

    def weights_on(self, path: PenaltyPath) -> Weights:
        return next(islice(path, self.steps, None))


def choose_penalty(
    paths: Sequence[PenaltyPath], held: Sequence[Sequence[Block]], folds: Sequence[Fold]
) -> Penalty:
    """Follow the folds' paths side by side for as long as the held-out loss falls."""
    held_out, best, least = HeldOut(folds), Penalty(0, np.empty(0)), np.inf
    for steps, fits in enumerate(zip(*paths, strict=True)):
        parts = zip(fits, held, folds, strict=True)
        scores = np.hstack([fit.score(blocks, len(fold.held)) for fit, blocks, fold in parts])
        if (loss := held_out.loss(scores)) > least * (1 - _LEAST_GAIN):
            break
        best, least = Penalty(steps, scores, [fit.copy() for fit in fits]), loss
        if folds[0].is_in_sample:  # where a weaker penalty always looks better
            break
    return best


def term_path(blocks: Sequence[Block], rows: Rows) -> PenaltyPath:
    """For the row's own features. Each column first gets a penalty of its own."""
    ridge = Ridge(blocks, rows)
    for _ in range(_SWEEPS_WITHOUT_BINS):  # so that bins take only what a straight line leaves
        ridge.sweep(1, skip="bins")
    for _ in range(_EVIDENCE_SWEEPS):
        ridge.balance_penalties()
    yield from _descend(ridge, _TERM_STRENGTHS)


def leaf_path(blocks: Sequence[Block], rows: Rows, start: Weights | None) -> PenaltyPath:
    """For the leaves. Trees are correlated, so the penalty grows with their number."""
    yield from _descend(Ridge(blocks, rows, start), _LEAF_STRENGTHS * len(blocks) / rows.outputs)


def _descend(ridge: Ridge, strengths: Array) -> PenaltyPath:
    for strength in strengths:
        for _ in range(_SWEEPS_A_STEP):
            ridge.sweep(strength)
        yield ridge.fit
