"""Growing trees, and choosing the number that they see for each category."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from gbdtlr_export.importers import adopt
from gbdtlr_export.model import Feature, Recoding, Schema
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.blocks import Levels
from gbdtlr_export.training.libraries import Library, library_of
from gbdtlr_export.training.rows import Rows, deal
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

    def prepare(self, rows: Rows) -> Rows:
        """The rows to grow on. For target statistics, counted rows are cut up by fold."""
        if not (rows.is_divisible and self._rated_columns(rows)):
            return rows
        random = np.random.RandomState(self.seed)
        parts = [rows.take(amounts) for amounts in deal(rows, _STATISTIC_FOLDS, random)]
        folds = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        values = np.concatenate([part.values for part in parts])
        return replace(Rows.joined(parts), values=values, groups=folds)

    def grow(self, seen: Rows, held: Rows | None = None) -> Trees:
        """`held` serves only to stop early."""
        seen, library = self.prepare(seen), self.library
        view, shown = self._show(seen)
        seen = replace(seen, values=shown)
        if self.is_default and seen.weights is not None:
            seen = replace(seen, weights=seen.weights / seen.weights.mean())
        if self.is_default and seen.counts is not None:
            library = library_of(_in_rows(library.estimator, len(seen) / seen.observations))
        stops_on = None
        if held is not None and library.stops_early:
            stops_on = replace(held, values=view.show(held.values))
        fitted = library.fit(seen, stops_on, self._native_columns, self.schema)
        return Trees(fitted, adopt(fitted), view)

    def training_blocks(self, trees: Trees, seen: Rows) -> list[Levels]:
        """The leaves that these rows reached while the trees were grown on them."""
        return trees.blocks(self._show(seen)[1], shown=True)

    def _show(self, seen: Rows) -> tuple[View, Array]:
        rated, recodings, shown = self._rated_columns(seen), {}, seen.values
        fills_missing = not self.library.takes_missing
        if fills_missing or not self.schema.is_numeric:
            shown = shown.copy(order="F")
        random = np.random.RandomState(self.seed)
        if seen.groups is None:
            folds = random.randint(_STATISTIC_FOLDS, size=len(seen))
        else:
            folds = random.permutation(seen.groups.max() + 1)[seen.groups] % _STATISTIC_FOLDS
        for at, column in enumerate(self.schema.columns):
            if column.kind != "numeric":
                feature = Feature.of_vocabulary(at, len(column.vocabulary))
                slots, numbers = feature.slots(shown[:, at]), np.arange(feature.size + 2.0)
                if self.prefers_statistics and feature.size > MOST_RATED_CATEGORIES:
                    numbers[:] = shown[:, at] = 0
                elif at in rated:
                    numbers, shown[:, at] = _target_statistics(slots, len(numbers), seen, folds)
                else:
                    shown[:, at] = slots
                recodings[at] = Recoding(feature, numbers)
        if fills_missing:
            shown[np.isnan(shown)] = BELOW_ALL
        return View(recodings, fills_missing), shown

    def _rated_columns(self, rows: Rows) -> set[int]:
        sizes = [len(column.vocabulary) for column in self.schema.columns]
        many = {at for at, size in enumerate(sizes) if size > 2 and rows.outputs == 1}
        return many.difference(self._native_columns)

    @property
    def _native_columns(self) -> list[int]:
        most = _FEW_CATEGORIES if self.prefers_statistics else np.inf
        columns = self.library.native_columns(self.schema)
        return [at for at in columns if len(self.schema.columns[at].vocabulary) <= most]


def _in_rows(trees: Any, rows_per_observation: float) -> Any:
    """The default trees, with limits that LightGBM counts in rows scaled to mean observations."""
    given = trees.get_params()
    amounts = ("reg_lambda", "cat_smooth", "cat_l2", "min_child_weight")
    changes = {name: given[name] * rows_per_observation for name in amounts}
    for name in ("min_child_samples", "min_data_per_group"):
        changes[name] = max(1, round(given[name] * rows_per_observation))
    return clone(trees).set_params(**changes, min_data_in_bin=1)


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
