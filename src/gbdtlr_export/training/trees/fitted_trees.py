"""A fitted ensemble, and how the schema's columns were shown to it."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from gbdtlr_export.errors import UnsupportedError
from gbdtlr_export.importers import Source, adopt
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Forest, KeyedTable, Model, table_columns
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.keyed_tables import extend
from gbdtlr_export.scoring import Router
from gbdtlr_export.training.data.labelled_rows import batches
from gbdtlr_export.training.data.sparse_values import SparseValues, Values
from gbdtlr_export.training.linear.column_blocks import Levels, code_type
from gbdtlr_export.training.linear.leaf_order import Order, leaf_orders, put_in_order
from gbdtlr_export.training.linear.ridge import Weights
from gbdtlr_export.training.trees.leaf_index import LeafIndex
from gbdtlr_export.training.trees.view import View

_ROWS_FOR_A_ROUTER = 5000


@dataclass(frozen=True)
class Trees:
    """`source` is the `estimator` as its library knows it, reading rows through `view`.

    `sparse_input` restates sparse rows for the library, if it was fitted on such rows here.
    """

    estimator: Any
    source: Source
    view: View = field(default_factory=View)
    sparse_input: Callable[[SparseValues], Any] | None = None

    @lazy
    def forest(self) -> Forest:
        return self.view.restate(self.source.forest)

    @property
    def tables(self) -> tuple[KeyedTable, ...]:
        """Those that `forest` reads. A source that has its own is shown no others."""
        return self.source.tables or self.view.tables

    @lazy
    def own_model(self) -> Model | None:
        """The ensemble as a model by itself, if it can be one."""
        try:
            return self.source.to_model()
        except UnsupportedError:
            return None

    @lazy
    def index(self) -> LeafIndex:
        return LeafIndex(self.source.forest)

    @lazy
    def orders(self) -> list[Order]:
        """For each tree, what the monotone constraints ask of its leaves' weights."""
        return leaf_orders(self.source.forest, self.source.monotone)

    def library_leaves(self, values: Values) -> Array:
        """(rows, trees): the leaf ids that the library itself gives these encoded rows."""
        return self._ask_library(self.view.show(values))

    def blocks(self, values: Values, *, shown: bool = False) -> list[Levels]:
        """Each tree's leaves, counted from its left, for encoded rows or for ones already shown.

        Shown rows are extended by the source's own tables.
        """
        values, forest = values if shown else self.view.show(values), self.source.forest
        sizes, (route, width) = np.diff(forest.leaf_offsets), self._router(values, shown)
        codes = np.empty((forest.tree_count, len(values)), code_type(sizes.max()))
        for batch in batches(len(values), forest.tree_count + width):
            positions = route(values[batch])
            positions -= forest.leaf_offsets[:-1].astype(positions.dtype)
            codes[:, batch] = positions.astype(codes.dtype).T
        parts = zip(codes, sizes.tolist(), self.orders, strict=True)
        return [Levels("leaves", *tree) for tree in parts]

    def library_versions(self) -> dict[str, str]:
        packages = {kind.__module__.partition(".")[0] for kind in type(self.estimator).__mro__}
        packages &= {"lightgbm", "xgboost", "catboost"}
        return {name: sys.modules[name].__version__ for name in packages}

    def leaf_values(self, outputs: int) -> Weights | None:
        """The ensemble's own leaf values, if they add up to log-odds."""
        model = self.own_model
        if model is None or model.link not in ("sigmoid", "softmax") or model.outputs != outputs:
            return None
        weights = model.link_scale * model.regression.dense().weights
        ends = model.forest.leaf_offsets[1:-1]
        trees = [np.ascontiguousarray(tree.T) for tree in np.split(weights[1:], ends)]
        # LightGBM's "advanced" method can break its own constraints where values are missing.
        for tree, order, counts in zip(
            trees, self.orders, np.split(model.forest.leaf_counts, ends), strict=True
        ):
            tree[0] = put_in_order(tree[0], counts + 1, order)
        return Weights(weights[0], trees)

    @lazy
    def _encoder(self) -> Encoder:
        return Encoder(self.source.schema)

    def _ask_library(self, shown: Values) -> Array:
        if isinstance(shown, SparseValues):
            if self.sparse_input is None or not len(shown):
                runs = batches(*shown.shape)
                return np.vstack([self._ask_library(shown.matrix()[r].toarray()) for r in runs])
            found = self.source.library_leaves(self.sparse_input(shown))
            return np.asarray(found, np.int32).reshape(len(shown), -1)
        is_numeric = self.source.schema.is_numeric
        return self.source.leaves(shown if is_numeric else self._encoder.decode(shown))

    def _router(self, values: Values, is_extended: bool) -> tuple[Callable[[Values], Array], int]:
        """From shown rows to leaf positions, and how many of their columns that makes dense."""
        forest = self.source.forest
        if tables := self.source.tables:
            width = int(table_columns(len(self.source.schema.columns), tables)[-1])
            route = Router(forest, width).positions
            return lambda shown: route(
                shown if is_extended else extend(dense(shown), tables)
            ), width
        if len(values) < _ROWS_FOR_A_ROUTER:  # which is far faster, but takes time to build
            return lambda shown: self.index.positions(self._ask_library(shown)), 0
        if not isinstance(values, SparseValues):
            return Router(forest, len(self.source.schema.columns)).positions, 0
        used, feature = np.unique(forest.feature, return_inverse=True)
        read = [forest.features[at] for at in used]
        features = tuple(replace(each, column=at) for at, each in enumerate(read))
        columns = [each.column for each in read] or [0]
        router = Router(replace(forest, features=features, feature=feature), len(columns))
        return lambda shown: router.positions(shown.matrix()[:, columns].toarray()), len(columns)


def dense(values: Values) -> Array:
    return np.asarray(values.matrix().toarray() if isinstance(values, SparseValues) else values)


def frozen_trees(trees: Any, example: Any) -> Trees:
    """Trees that were fitted elsewhere: an ensemble, a `FrozenEstimator` or a model file."""
    estimator = trees.estimator if isinstance(trees, FrozenEstimator) else trees
    source = adopt(estimator, example=example)
    if source.extra_trees:
        raise UnsupportedError("A GBDTLRClassifier cannot be another's trees. Pass an ensemble.")
    return Trees(estimator, source)
