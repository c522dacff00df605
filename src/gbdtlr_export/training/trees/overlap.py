"""Telling whether frozen trees were grown on the rows at hand.

Trees record how many of their training rows reached each leaf. An independent sample from the same
source differs from those counts by sampling noise, so its two-sample chi-squared statistic is about
1 for each degree of freedom. With N training rows, M rows at hand and K rows in both, it is about

    1 - 2 K / (N + M)

XGBoost records sums of hessians, and CatBoost sums of weights. They are compared in the same way.
"""

from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.importers.catboost.catboost_source import CatBoostSource
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.linear.column_blocks import Levels
from gbdtlr_export.training.linear.ridge import probabilities
from gbdtlr_export.training.trees.counters import has_counted
from gbdtlr_export.training.trees.fitted_trees import Trees, dense

_MOST_TREES = 200
_FIRST_TREES = 8  # tested apart, since LightGBM's GOSS counts all rows only in its first trees
_NOISE_DRAWS, _NOISE_ROWS = 30, 20_000
_STANDARD_ERRORS = 3.5
# Memorizing saves about one nat of log loss for each leaf. That is harmless if the labels hold so
# many nats for each leaf.
_NATS_FOR_A_LEAF = 40


def check_overlap(trees: Trees, rows: Rows) -> bool:
    """Whether the trees have seen these rows. Refuses them if the trees can have memorized them."""
    if hasattr(trees.estimator, "one_hot_encoder_"):  # RandomTreesEmbedding reads no labels
        return False
    source = trees.source
    if (
        isinstance(source, CatBoostSource)
        and source.tables
        and has_counted(source, dense(rows.values))
    ):
        raise InputError(
            "The frozen trees' counters hold the labels of the rows that would tune the "
            "regression, so the model would be overconfident. Pass rows that they have not seen "
            "as X, and those that they were grown on as `example`."
        )
    if not _has_overlap(trees, rows):
        return False
    if trees.forest.leaf_count * _NATS_FOR_A_LEAF > rows.entropy * rows.observations:
        raise InputError(
            "The frozen trees were grown on some or all of the rows that would tune the "
            "regression: the rows fall into their leaves just as the training rows did. The trees "
            "look better there than they are, so the model would be overconfident. Pass rows that "
            "they have not seen, as X or as `validation`, or pass the trees unfitted."
        )
    return True


def _has_overlap(trees: Trees, rows: Rows) -> bool:
    forest, leaves = trees.source.forest, trees.blocks(rows.values)[:_MOST_TREES]
    recorded = np.split(forest.leaf_counts, forest.leaf_offsets[1:-1])
    shape = _NOISE_DRAWS, min(len(rows), _NOISE_ROWS)
    signs = np.random.RandomState(0).choice([-1.0, 1.0], shape)
    parts = zip(leaves, recorded, _amounts(trees, leaves, rows), strict=False)
    found = np.array([_chi_squared(*part, signs) for part in parts])
    for chosen in (found[:_FIRST_TREES], found):
        # Cube roots make a chi-squared statistic nearly normal (Wilson and Hilferty).
        statistic, *noise = np.cbrt(chosen.sum(axis=0))
        if statistic < np.mean(noise) - _STANDARD_ERRORS * np.std(noise):
            return True
    return False


def _chi_squared(tree: Levels, theirs: Array, amounts: Array, signs: Array) -> Array:
    """One tree's statistic, then what chance alone makes it: one value for each row of `signs`."""
    ours = np.bincount(tree.codes, amounts, tree.size)
    if not (theirs.sum() and ours.sum()):
        return np.zeros(1 + len(signs))
    ratio = theirs.sum() / ours.sum()
    # A leaf's variance is the sum of its rows' squared amounts, here pooled over both samples.
    squares = np.bincount(tree.codes, amounts**2, tree.size)
    typical = np.where(ours > 0, squares / ours.clip(1e-300), squares.sum() / ours.sum())
    variances = (typical * (ours + theirs) / (1 + ratio)).clip(1e-300)
    gaps = [(theirs / ratio - ours) / np.sqrt(1 + 1 / ratio)]
    some = np.linspace(0, len(amounts) - 1, signs.shape[1]).astype(np.int64)
    codes, scaled = tree.codes[some], amounts[some] * np.sqrt(len(amounts) / len(some))
    for sign in signs:
        sums = np.bincount(codes, sign * scaled, tree.size)
        gaps.append(sums - ours * sums.sum() / ours.sum())
    return np.asarray((np.square(gaps) / variances).sum(axis=1))


def _amounts(trees: Trees, leaves: Sequence[Levels], rows: Rows) -> Iterator[Array]:
    """For each tree, what each row would have added to its leaf's count."""
    own = trees.leaf_values(rows.outputs)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    if isinstance(source := trees.source, CatBoostSource):
        by_class = source.class_weights
        favours = np.take(by_class, rows.labels) if len(by_class) == len(rows.classes) else 1.0
        is_weighted = by_class or (source.forest.leaf_counts % 1).any()
        yield from repeat((weights if is_weighted else rows.sizes) * favours)
    if source.leaf_counts != "hessians":
        yield from repeat(rows.sizes.astype(np.float64))
    if own is None:  # the hessian of squared error is 1
        yield from repeat(weights)
        return
    if rows.outputs == 1:
        favour = getattr(trees.estimator, "scale_pos_weight", None) or 1
        weights = weights * np.where(rows.labels, favour, 1)
    raw = np.repeat(own.bias[:, None], len(rows), axis=1)
    for first in range(0, len(leaves), rows.outputs):  # a round has a tree for each output
        for output, chance in enumerate(probabilities(raw)[: len(leaves) - first]):
            yield weights * chance * (1 - chance)
            raw += own.weights[first + output][:, leaves[first + output].codes]
