"""Target statistics: showing trees each key's smoothed rate of positives, and its count.

A training row's statistics are computed out of fold, or the trees would read its own label there.
"""

from dataclasses import replace

import numpy as np

from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.folds import deal, start_times
from gbdtlr_export.training.data.labelled_rows import Rows

FOLDS = 10
_PRIOR = 2.0  # observations at the overall rate


def split_by_fold(rows: Rows, seed: int) -> Rows:
    """Counted rows, cut into a piece for each fold. A piece's group is its fold."""
    parts = [rows.take(amounts) for amounts in deal(rows, FOLDS, np.random.RandomState(seed))]
    folds = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    return replace(Rows.joined(parts), groups=folds)


class TargetStatistics:
    """The statistics of some rows, for one column or cross at a time.

    `with_counts` is for trees that can tell by a key's count how far to trust its rates. For others
    the rates are shrunk much further.
    """

    def __init__(self, rows: Rows, seed: int, *, with_counts: bool) -> None:
        self._with_counts = with_counts
        self._weights, self._sizes = rows.scaled_weights, rows.sizes
        outputs = rows.main_outputs
        self._targets = rows.targets[outputs]
        self._rates = self._targets @ self._weights / self._weights.sum()
        self._folds = folds_of(rows, np.random.RandomState(seed))
        others = rows.observations - np.bincount(self._folds, rows.sizes, FOLDS)
        self._count_scales = rows.observations / others.clip(1)
        classes = [f"rate of class {at}" for at in outputs]
        rate_names = ["rate"] if rows.outputs == 1 else classes
        self.names = (*rate_names, "count") if with_counts else tuple(rate_names)

    def of(self, keys: Array, size: int, fewest_uses: int = 1) -> tuple[Array, Array]:
        """The (size + 1, names) statistics of each key, and last of one that was never seen; and
        the (names, rows) statistics of each row's key without the row's fold. Key -1 is pooled.
        """
        cells = np.where(keys < 0, size, keys) * FOLDS + self._folds

        def totals(amounts: Array) -> Array:
            """(size + 1, folds + 1): without each fold, and then with all."""
            by_fold = np.bincount(cells, amounts, (size + 1) * FOLDS).reshape(-1, FOLDS)
            by_fold[size] = 0
            # Not the total less the fold's, whose rounding error would betray the fold's labels.
            return np.asarray(by_fold @ (1 - np.eye(FOLDS, FOLDS + 1)))

        uses = totals(self._sizes)
        is_kept = uses >= fewest_uses  # as a key would be, had the fold not been there
        mass, found = totals(self._weights), []
        for targets, rate in zip(self._targets, self._rates, strict=True):
            prior = _PRIOR if self._with_counts else _PRIOR / (rate * (1 - rate))
            smoothed = (totals(self._weights * targets) + prior * rate) / (mass + prior)
            found.append(np.where(is_kept, smoothed, rate).astype(np.float32))
        if self._with_counts:
            found.append(is_kept * np.round(uses * np.append(self._count_scales, 1)))
        return (
            np.column_stack([each[:, -1] for each in found]).astype(np.float64),
            np.array([each[keys, self._folds] for each in found], np.float64),
        )


def folds_of(rows: Rows, random: np.random.RandomState) -> Array:
    """A group shares a fold. Given times, a fold is a stretch of time, with whole visits."""
    if rows.groups is None:
        lots = random.permutation(len(rows))
    else:
        lots = random.permutation(rows.groups.max() + 1)[rows.groups]
    if rows.times is None:
        return np.asarray(lots % FOLDS)
    turns = start_times(rows) * (lots.max() + 1) + lots
    return np.asarray(np.searchsorted(np.sort(turns), turns) * FOLDS // len(rows))
