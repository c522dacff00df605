"""What leaves and splits add to a score, measured from their tree's mean."""

import numpy as np

from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array, owners_of
from gbdtlr_export.model.baseline import leaf_covers, tree_means


class TreeEffects:
    """A model's leaf weights, with each tree's mean taken out.

    Otherwise a tree that carries the base rate, as LightGBM's first does, would top every list.

    Attributes
    ----------
    cover : (leaves,)
        Each leaf's share of the training rows or, for XGBoost, of their summed hessians.
        Equal in a tree whose source kept no counts.
    counts_rows : (trees,)
        Whether a tree's `cover` is a share of rows.
    of_leaves
        The regression's `stored_leaves`, less their tree's mean.
    """

    def __init__(self, model: Model) -> None:
        self._forest = forest = model.forest
        has_counts = np.add.reduceat(forest.leaf_counts, forest.leaf_offsets[:-1]) > 0
        self.counts_rows = has_counts & _counts_are_rows(model)
        self.cover = leaf_covers(forest)
        means = tree_means(model)[owners_of(forest.leaf_offsets)]
        self.of_leaves = model.regression.stored_leaves - means
        totals = np.column_stack((self.cover, self.cover[:, None] * self.of_leaves))
        self._running = np.cumsum(np.vstack((0 * totals[0], totals)), axis=0)

    def split_spreads(self) -> Array:
        """Each tree's standard deviation, divided among its splits by explained variance."""
        first, middle, end = self._forest.spans
        (left, left_mean), (right, right_mean) = self._over(first, middle), self._over(middle, end)
        gaps = np.square(left_mean - right_mean).sum(axis=1)
        variances = gaps * _divide(left * right, left + right)
        trees = owners_of(self._forest.split_offsets)
        return _divide(variances, np.sqrt(np.bincount(trees, variances))[trees])

    def _over(self, starts: Array, stops: Array) -> tuple[Array, Array]:
        """The cover of each run of leaves, and their mean effect."""
        totals = self._running[stops] - self._running[starts]
        return totals[:, 0], _divide(totals[:, 1:], totals[:, :1])


def _counts_are_rows(model: Model) -> bool:
    # Older files do not say. They name XGBoost, unless its trees were adopted from a model file.
    implied = "hessians" if "xgboost" in model.metadata.get("libraries", {}) else "rows"
    are_whole = not (model.forest.leaf_counts % 1).any()
    return are_whole and model.metadata.get("leaf_counts", implied) == "rows"


def _divide(parts: Array, wholes: Array) -> Array:
    quotients: Array = np.divide(parts, wholes, out=np.zeros(parts.shape), where=wholes > 0)
    return quotients
