"""Growing trees, and choosing the number that they see for each category."""

from dataclasses import dataclass, replace

import numpy as np

from gbdtlr_export.importers import adopt
from gbdtlr_export.model import Feature, Recoding, Schema
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.blocks import Levels
from gbdtlr_export.training.libraries import Library
from gbdtlr_export.training.rows import Rows
from gbdtlr_export.training.trees import BELOW_ALL, Trees, View

_FEW_CATEGORIES = 32
MOST_RATED_CATEGORIES = 4096
_STATISTIC_FOLDS = 10


@dataclass(frozen=True)
class Recipe:
    """How to grow trees.

    Attributes
    ----------
    is_default
        Whether the estimator is ours to tune, rather than the user's.
    prefers_statistics
        Whether a column of many categories is shown as their rates of positives even where the
        library could split it into sets, which overfits when most categories are rare. A split on
        rates lists about half of the vocabulary, so the largest are then left to the regression.
    """

    library: Library
    schema: Schema
    seed: int
    is_default: bool = False
    prefers_statistics: bool = False

    @property
    def can_use_statistics(self) -> bool:
        return self._native_columns != replace(self, prefers_statistics=True)._native_columns

    def grow(self, seen: Rows, held: Rows | None = None) -> Trees:
        """`held` serves only to stop early."""
        view, shown = self._show(seen)
        seen = replace(seen, values=shown)
        if self.is_default and seen.weights is not None:
            seen = replace(seen, weights=seen.shares)
        stops_on = None
        if held is not None and self.library.stops_early:
            stops_on = replace(held, values=view.show(held.values))
        fitted = self.library.fit(seen, stops_on, self._native_columns, self.schema)
        return Trees(fitted, adopt(fitted), view)

    def training_blocks(self, trees: Trees, seen: Rows) -> list[Levels]:
        """The leaves that these rows reached while the trees were grown on them."""
        return trees.blocks(self._show(seen)[1], shown=True)

    def _show(self, seen: Rows) -> tuple[View, Array]:
        native, recodings, shown = self._native_columns, {}, seen.values
        fills_missing = not self.library.takes_missing
        if fills_missing or not self.schema.is_numeric:
            shown = shown.copy(order="F")
        folds = np.random.RandomState(self.seed).randint(_STATISTIC_FOLDS, size=len(seen))
        for at, column in enumerate(self.schema.columns):
            if column.kind != "numeric":
                feature = Feature.of_vocabulary(at, len(column.vocabulary))
                slots, numbers = feature.slots(shown[:, at]), np.arange(feature.size + 2.0)
                if self.prefers_statistics and feature.size > MOST_RATED_CATEGORIES:
                    numbers[:] = shown[:, at] = 0
                elif at not in native and seen.outputs == 1 and feature.size > 2:
                    numbers, shown[:, at] = _target_statistics(slots, len(numbers), seen, folds)
                else:
                    shown[:, at] = slots
                recodings[at] = Recoding(feature, numbers)
        if fills_missing:
            shown[np.isnan(shown)] = BELOW_ALL
        return View(recodings, fills_missing), shown

    @property
    def _native_columns(self) -> list[int]:
        most = _FEW_CATEGORIES if self.prefers_statistics else np.inf
        columns = self.library.native_columns(self.schema)
        return [at for at in columns if len(self.schema.columns[at].vocabulary) <= most]


def _target_statistics(slots: Array, size: int, rows: Rows, folds: Array) -> tuple[Array, Array]:
    """Each slot's rate of positives above the mean, shrunk toward 0; and each row's.

    A row's own rate leaves out its fold, or the trees would read its label there.
    """
    shares, cells = rows.shares, slots * _STATISTIC_FOLDS + folds
    rate = np.average(rows.labels, weights=shares)
    prior = 2 / (rate * (1 - rate))
    mass, excess = (
        np.bincount(cells, amounts, size * _STATISTIC_FOLDS).reshape(-1, _STATISTIC_FOLDS)
        for amounts in (shares, shares * (rows.labels - rate))
    )
    all_mass, all_excess = mass.sum(axis=1, keepdims=True), excess.sum(axis=1, keepdims=True)
    others = (all_excess - excess) / (all_mass - mass + prior)
    return (all_excess / (all_mass + prior)).ravel(), others.ravel()[cells]
