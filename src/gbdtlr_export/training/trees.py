"""A fitted ensemble, and how the schema's columns were shown to it."""

import sys
from collections.abc import Mapping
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
from gbdtlr_export.training.libraries import Library
from gbdtlr_export.training.ridge import Linear
from gbdtlr_export.training.rows import Rows, batches

_FEW_CATEGORIES = 32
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
            shown[:, at] = recoding.shown[recoding.feature.slots(values[:, at])]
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

    def library_leaves(self, values: Array) -> Array:
        """(rows, trees): the leaf ids that the library itself gives these encoded rows."""
        shown, schema = self.view.show(values), self.source.schema
        return self.source.leaves(shown if schema.is_numeric else decode(schema, shown))

    def blocks(self, values: Array, *, shown: bool = False) -> list[Levels]:
        """Each tree's leaves, counted from its left, for encoded rows or for ones already shown."""
        values, forest = values if shown else self.view.show(values), self.source.forest
        sizes = np.diff(forest.leaf_offsets)
        codes = np.empty((forest.tree_count, len(values)), code_type(sizes.max()))
        router = _router(self.source)
        for batch in batches(len(values), forest.tree_count):
            positions = router.predict_encoded(values[batch], "positions")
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


@dataclass(frozen=True)
class Recipe:
    """How to grow trees.

    Attributes
    ----------
    prefers_statistics
        Whether a column of many categories is shown as their rates of positives even where the
        library could split it into sets, which overfits when most categories are rare.
    """

    library: Library
    schema: Schema
    seed: int
    prefers_statistics: bool = False

    @property
    def can_use_statistics(self) -> bool:
        return self._native_columns != replace(self, prefers_statistics=True)._native_columns

    def grow(self, seen: Rows, held: Rows | None = None) -> tuple[Trees, Array]:
        """The trees, and the `seen` rows as they were shown."""
        native, recodings, unbiased = self._native_columns, {}, {}
        folds = np.random.RandomState(self.seed).randint(_STATISTIC_FOLDS, size=len(seen))
        for at, column in enumerate(self.schema.columns):
            if column.kind != "numeric":
                feature = Feature.of_vocabulary(at, len(column.vocabulary))
                numbers = np.arange(feature.size + 2.0)
                if at not in native and seen.outputs == 1 and feature.size > 2:
                    numbers, unbiased[at] = _target_statistics(feature, seen, folds)
                recodings[at] = Recoding(feature, numbers)
        view = View(recodings, fills_missing=not self.library.takes_missing)
        shown = view.show(seen.values)
        while unbiased:
            at, numbers = unbiased.popitem()
            shown[:, at] = numbers
        stops_on = None
        if held is not None and self.library.stops_early:
            stops_on = replace(held, values=view.show(held.values))
        fitted = self.library.fit(replace(seen, values=shown), stops_on, native, self.schema)
        return Trees(fitted, adopt(fitted), view), shown

    @property
    def _native_columns(self) -> list[int]:
        most = _FEW_CATEGORIES if self.prefers_statistics else np.inf
        columns = self.library.native_columns(self.schema)
        return [at for at in columns if len(self.schema.columns[at].vocabulary) <= most]


def _router(source: Source) -> Scorer:
    """Finds the same leaves as the library, many times faster."""
    weights = np.arange(1.0, source.forest.leaf_count + 1)  # distinct, so that nothing is pruned
    regression = Regression.of_leaves(weights[:, None])
    return Scorer(Model(source.schema, source.forest, regression, "identity"))


def _target_statistics(feature: Feature, rows: Rows, folds: Array) -> tuple[Array, Array]:
    """Each slot's rate of positives above the mean, shrunk toward 0; and each row's.

    A row's own rate leaves out its fold, or the trees would read its label there.
    """
    shares, slots = rows.shares, feature.slots(rows.values[:, feature.column])
    rate = np.average(rows.labels, weights=shares)
    prior = 2 / (rate * (1 - rate))
    cells, size = slots * _STATISTIC_FOLDS + folds, (feature.size + 2) * _STATISTIC_FOLDS
    mass, excess = (
        np.bincount(cells, amounts, size).reshape(-1, _STATISTIC_FOLDS)
        for amounts in (shares, shares * (rows.labels - rate))
    )
    all_mass, all_excess = mass.sum(axis=1, keepdims=True), excess.sum(axis=1, keepdims=True)
    others = (all_excess - excess) / (all_mass - mass + prior)
    return (all_excess / (all_mass + prior)).ravel(), others.ravel()[cells]
