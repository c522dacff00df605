"""A fitted ensemble, and how the schema's columns were shown to it."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gbdtlr_export.errors import UnsupportedError
from gbdtlr_export.importers import Source, adopt
from gbdtlr_export.inputs import decode
from gbdtlr_export.model import Feature, Forest, Model, Recoding, Regression, Schema, recode
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring import Scorer
from gbdtlr_export.training.blocks import Levels, code_type
from gbdtlr_export.training.leaves import LeafIndex
from gbdtlr_export.training.libraries import Library
from gbdtlr_export.training.ridge import Linear
from gbdtlr_export.training.rows import Rows, batches

_ROWS_FOR_A_SCORER = 5000
_FEW_CATEGORIES = 32
MOST_RATED_CATEGORIES = 4096
_STATISTIC_FOLDS = 10
_BELOW_ALL = -(2.0**100)


@dataclass(frozen=True)
class View:
    """What the library sees: a number for each category, and a low one for NaN if it must."""

    recodings: Mapping[int, Recoding] = field(default_factory=dict)
    fills_missing: bool = False

    def show(self, values: Array) -> Array:
        if not (self.recodings or self.fills_missing):
            return values
        shown = values.copy(order="F")
        for at, recoding in self.recodings.items():
            shown[:, at] = recoding.show(values[:, at])
        if self.fills_missing:
            shown[np.isnan(shown)] = _BELOW_ALL
        return shown

    def restate(self, forest: Forest, width: int) -> Forest:
        """Make trees that were grown on this view read the columns themselves."""
        if self.fills_missing:
            forest = replace(forest, missing_left=forest.threshold >= _BELOW_ALL)
        if not self.recodings:
            return forest
        return recode(forest, [self.recodings.get(at, at) for at in range(width)])


@dataclass(frozen=True)
class Trees:
    """`source` is the `estimator` as its library knows it, reading rows through `view`."""

    estimator: Any
    source: Source
    view: View = View()

    @cached_property
    def forest(self) -> Forest:
        return self.view.restate(self.source.forest, len(self.source.schema.columns))

    @cached_property
    def own_model(self) -> Model | None:
        try:
            return self.source.to_model()
        except UnsupportedError:
            return None

    @cached_property
    def index(self) -> LeafIndex:
        return LeafIndex(self.source.forest)

    def library_leaves(self, values: Array) -> Array:
        """(rows, trees): the leaf ids that the library itself gives these encoded rows."""
        return self._ask_library(self.view.show(values))

    def blocks(self, values: Array, *, shown: bool = False) -> list[Levels]:
        """Each tree's leaves, counted from its left, for encoded rows or for ones already shown."""
        values, forest = values if shown else self.view.show(values), self.source.forest
        sizes, route = np.diff(forest.leaf_offsets), self._router(len(values))
        codes = np.empty((forest.tree_count, len(values)), code_type(sizes.max()))
        for batch in batches(len(values), forest.tree_count):
            positions = route(values[batch])
            positions -= forest.leaf_offsets[:-1].astype(positions.dtype)
            codes[:, batch] = positions.astype(codes.dtype).T
        return [Levels("leaves", tree, int(size)) for tree, size in zip(codes, sizes, strict=True)]

    def library_versions(self) -> dict[str, str]:
        packages = {kind.__module__.partition(".")[0] for kind in type(self.estimator).__mro__}
        return {name: sys.modules[name].__version__ for name in packages & {"lightgbm", "xgboost"}}

    def own_scores(self, outputs: int) -> Linear | None:
        """The ensemble's own leaf values, if they add up to log-odds."""
        model = self.own_model
        if model is None or model.link not in ("sigmoid", "softmax") or model.outputs != outputs:
            return None
        weights = model.link_scale * model.regression.weights
        trees = np.split(weights[1:], model.forest.leaf_offsets[1:-1])
        return Linear(weights[0], [np.ascontiguousarray(tree.T) for tree in trees])

    def _ask_library(self, shown: Array) -> Array:
        schema = self.source.schema
        return self.source.leaves(shown if schema.is_numeric else decode(schema, shown))

    def _router(self, rows: int) -> Callable[[Array], Array]:
        """From shown rows to leaf positions. A scorer is far faster, once its tables are built."""
        schema, forest = self.source.schema, self.source.forest
        if rows < _ROWS_FOR_A_SCORER:
            return lambda shown: self.index.positions(self._ask_library(shown))
        weights = Regression.of_leaves(np.ones((forest.leaf_count, 1)))
        scorer = Scorer(Model(schema, forest, weights, "identity"))
        return lambda shown: scorer.predict_encoded(shown, "positions")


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
            shown[np.isnan(shown)] = _BELOW_ALL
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
