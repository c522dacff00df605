"""Which columns and leaves move a model's scores, judged from the model alone."""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array, owners_of
from gbdtlr_export.model.metrics import ratio


@dataclass(frozen=True)
class Importance:
    """One column's part in a model.

    Attributes
    ----------
    effect
        Its share of the spread of the weights. Unlike the others, this counts the regression.
    gain, splits
        Its share of the split gain, and its number of splits, in the source library's trees.
    """

    column: str
    effect: float
    gain: float
    splits: int


def feature_importance(model: Model) -> list[Importance]:
    """Every column, the one of greatest effect first."""
    forest, width = model.forest, len(model.schema.columns)
    columns = np.array([feature.column for feature in forest.features], np.int64)[forest.feature]
    source = slice(forest.split_offsets[model.source_trees])
    splits = np.bincount(columns[source], minlength=width)
    gains = np.bincount(columns[source], forest.gains[source], width)
    effects = np.bincount(columns, _split_spreads(model), width) + _term_spreads(model)
    effect, gain = effects.sum(), gains.sum()
    return [
        Importance(
            model.feature_names[at],
            ratio(effects[at], effect),
            ratio(gains[at], gain),
            splits.item(at),
        )
        for at in np.argsort(-effects, kind="stable")
    ]


def leaf_effects(model: Model) -> tuple[Array, Array]:
    """Each leaf's share of the training rows, and its weights less its tree's mean weights.

    In a tree whose source kept no counts, the leaves have equal shares.
    """
    starts, trees = model.forest.leaf_offsets[:-1], owners_of(model.forest.leaf_offsets)
    counts = model.forest.leaf_counts
    counts = np.where(np.add.reduceat(counts, starts)[trees] > 0, counts, 1)
    shares = counts / np.add.reduceat(counts, starts)[trees]
    weights = model.regression.leaf_weights
    return shares, weights - np.add.reduceat(shares[:, None] * weights, starts)[trees]


def _split_spreads(model: Model) -> Array:
    """Each tree's standard deviation, dealt to its splits by the variance that each explains."""
    forest = model.forest
    shares, effects = leaf_effects(model)
    running = np.cumsum(np.column_stack((shares, shares[:, None] * effects)), axis=0)
    first, middle, end = (np.vstack((0 * running[0], running))[at] for at in forest.spans)
    left, right = middle - first, end - middle
    # The variance between two groups, from their shares and their sums.
    gaps = left[:, 1:] * right[:, :1] - right[:, 1:] * left[:, :1]
    variances = _divide((gaps**2).sum(axis=1), left[:, 0] * right[:, 0] * (left + right)[:, 0])
    trees = owners_of(forest.split_offsets)
    return _divide(variances, np.sqrt(np.bincount(trees, variances))[trees])


def _term_spreads(model: Model) -> Array:
    """For each column, the standard deviation of its own terms in the regression.

    A model keeps no counts of categories, but the squared gradients grow with them. Without
    those, categories are taken as equally common and numbers as standardized.
    """
    regression = model.regression
    squares = regression.gradient_squares
    known = np.zeros(len(regression.weights)) if squares is None else squares.sum(axis=1)
    spreads = np.zeros(len(model.schema.columns))
    rows = regression.term_rows
    terms = regression.category_terms + regression.numeric_terms
    for at, term in enumerate(terms):
        own = slice(rows[at], rows[at + 1])
        weights, uses = regression.weights[own], known[own]
        if at < len(regression.category_terms):
            shares = uses / uses.sum() if uses.any() else np.full(len(uses), 1 / len(uses))
            weights = weights - shares @ weights
        else:
            shares = uses / known[0] if known[0] else np.array([1.0, 0.0])
        spreads[term.column] += np.sqrt((shares @ weights**2).sum())
    return spreads


def _divide(parts: Array, wholes: Array) -> Array:
    return np.divide(parts, wholes, out=np.zeros(len(parts)), where=wholes > 0)
