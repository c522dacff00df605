"""The default regression: three fits to the same columns, stacked on held-out rows.

The parts are the ensemble's own leaf values, a ridge regression on its leaves, and one on the
row's own features. One joint fit would trust the leaves too far, because the trees have already
seen its labels. Each part is linear in the same columns, so the stack is one set of weights.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.crosses import Cross
from gbdtlr_export.training.data.folds import Fold
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.linear.column_blocks import Block, Levels
from gbdtlr_export.training.linear.penalties import Penalty, choose_penalty, leaf_path, term_path
from gbdtlr_export.training.linear.ridge import Weights
from gbdtlr_export.training.linear.stacking import HeldOut
from gbdtlr_export.training.linear.terms import Terms
from gbdtlr_export.training.trees.fitted_trees import Trees
from gbdtlr_export.training.trees.search import Trial, held_out_scores

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TunedTerms:
    """The regression on the row's own features and on `crosses`, fitted on each fold.

    Attributes
    ----------
    train_scores
        For each fold, the raw scores of its training rows.
    category_strengths
        By categorical column, the variance that it adds to the first fold's scores.
    """

    crosses: tuple[Cross, ...]
    penalty: Penalty
    train_scores: list[Array]
    category_strengths: dict[int, float]


def tune_terms(terms: Terms, folds: Sequence[Fold], crosses: tuple[Cross, ...] = ()) -> TunedTerms:
    crossed = [terms.crossed(crosses, fold.train) for fold in folds]
    train, held = (
        [own.blocks(rows.values) for own, rows in zip(crossed, side, strict=True)]
        for side in zip(*folds, strict=True)
    )
    paths = [term_path(blocks, fold.train) for blocks, fold in zip(train, folds, strict=True)]
    penalty = choose_penalty(paths, held, folds)
    parts = zip(penalty.fits, train, folds, strict=True)
    scores = [fit.score(blocks, len(fold.train)) for fit, blocks, fold in parts]
    variances = [
        float(sum(output[block.codes].var() for output in weights))
        for block, weights in zip(held[0], penalty.fits[0].weights, strict=True)
        if isinstance(block, Levels) and block.kind == "categories"
    ]
    columns = [feature.column for feature in terms.categories]
    return TunedTerms(crosses, penalty, scores, dict(zip(columns, variances, strict=False)))


class StackedRegression:
    """The penalties and stacking coefficients that cross-validation chose."""

    def __init__(self, trials: Sequence[Trial], terms: Penalty | None) -> None:
        log.info("Choosing a penalty for the leaves")
        folds = [trial.fold for trial in trials]
        paths = [
            leaf_path(trial.train_leaves(), trial.rows, trial.trees.leaf_values(trial.rows.outputs))
            for trial in trials
        ]
        self._leaves = choose_penalty(paths, [trial.held_leaves for trial in trials], folds)
        self._terms = terms
        parts = {
            "trees": held_out_scores(trials),
            "leaves": self._leaves.scores,
            "regression": terms.scores if terms else None,
        }
        self.parts = {name: scores for name, scores in parts.items() if scores is not None}
        self.stack = HeldOut(folds).stack(list(self.parts.values()))
        self.coefficients = dict(zip(self.parts, self.stack.coefficients.tolist(), strict=True))

    def fit(
        self, trees: Trees, leaves: Sequence[Block], terms: Sequence[Block], rows: Rows
    ) -> Weights:
        """The weights of these rows' leaves, then of their terms."""
        zeros = [np.zeros((rows.outputs, block.size)) for block in (*leaves, *terms)]
        total, own = Weights(self.stack.bias.copy(), zeros), trees.leaf_values(rows.outputs)

        def add(coefficient: float, part: Weights, first: int = 0) -> None:
            total.bias += coefficient * part.bias
            for at, weights in enumerate(part.weights, first):
                total.weights[at] += coefficient * weights

        if own and (coefficient := self.coefficients.get("trees")):
            add(coefficient, own)
        if coefficient := self.coefficients["leaves"]:
            add(coefficient, self._leaves.weights_on(leaf_path(leaves, rows, own)))
        if self._terms and (coefficient := self.coefficients["regression"]):
            add(coefficient, self._terms.weights_on(term_path(terms, rows)), len(leaves))
        return total
