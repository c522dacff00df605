"""Target statistics: showing trees each category's smoothed rate of positives.

A training row's rate is computed out of fold, or the trees would read its own label there.
"""

from dataclasses import replace

import numpy as np

from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.folds import deal
from gbdtlr_export.training.data.labelled_rows import Rows

_FOLDS = 10


def split_by_fold(rows: Rows, seed: int) -> Rows:
    """Counted rows, cut into a piece for each fold. A piece's group is its fold."""
    parts = [rows.take(amounts) for amounts in deal(rows, _FOLDS, np.random.RandomState(seed))]
    folds = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    return replace(Rows.joined(parts), groups=folds)


class TargetStatistics:
    """The statistics of some rows of two classes, for one column at a time."""

    def __init__(self, rows: Rows, seed: int) -> None:
        self._labels, self._weights = rows.labels, rows.scaled_weights
        random = np.random.RandomState(seed)
        if rows.groups is None:
            self._folds = random.randint(_FOLDS, size=len(rows))
        else:
            self._folds = random.permutation(rows.groups.max() + 1)[rows.groups] % _FOLDS

    def of(self, slots: Array, size: int) -> tuple[Array, Array]:
        """Each slot's rate above the mean, shrunk toward 0; and each row's, without its fold."""
        weights, keys = self._weights, slots * _FOLDS + self._folds
        rate = np.average(self._labels, weights=weights)
        prior = 2 / (rate * (1 - rate))
        mass, excess = (
            np.bincount(keys, amounts, size * _FOLDS).reshape(-1, _FOLDS)
            for amounts in (weights, weights * (self._labels - rate))
        )
        all_mass, all_excess = mass.sum(axis=1, keepdims=True), excess.sum(axis=1, keepdims=True)
        others = (all_excess - excess) / (all_mass - mass + prior)
        return (all_excess / (all_mass + prior)).ravel(), others.ravel()[keys]
