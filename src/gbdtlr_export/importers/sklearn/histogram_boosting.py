"""`HistGradientBoostingClassifier` and `HistGradientBoostingRegressor`."""

from copy import copy
from functools import cache
from typing import Any

import numpy as np

from gbdtlr_export.importers.category_codes import codes_in_bitset
from gbdtlr_export.importers.example import Example
from gbdtlr_export.importers.refusals import refuse_unknown
from gbdtlr_export.importers.sklearn.sklearn_source import SklearnSource
from gbdtlr_export.model import ForestBuilder, Model, Tree
from gbdtlr_export.model.arrays import Array

# The fields of a node up to release 1.10.
_NODE_FIELDS = (
    *("value", "count", "feature_idx", "num_threshold", "missing_go_to_left", "left", "right"),
    *("gain", "depth", "is_leaf", "bin_threshold", "is_categorical", "bitset_idx"),
)


class HistogramBoostingSource(SklearnSource):
    def __init__(self, estimator: Any, example: Example | None) -> None:
        super().__init__(estimator, example)
        codes = self._columns.codes
        self._predictors = [tree for iteration in estimator._predictors for tree in iteration]
        builder = ForestBuilder()

        # The trees see the categorical columns first.
        order = sorted(range(estimator.n_features_in_), key=lambda at: at not in codes)

        @cache
        def feature_of(at: int) -> int:
            return builder.add_feature(self._feature(at, order[at]))

        self._leaf_values = []
        for predictor in self._predictors:
            nodes = predictor.nodes
            refuse_unknown("scikit-learn trees whose nodes have", nodes.dtype.names, _NODE_FIELDS)
            is_split = nodes["is_leaf"] == 0
            features = np.zeros(len(nodes), np.int64)
            features[is_split] = list(map(feature_of, nodes["feature_idx"][is_split].tolist()))
            leaves = builder.add_tree(_read_predictor(predictor, features))
            self._leaf_values.append(nodes["value"][leaves])
        self.forest = self._columns.restate(builder.build(), order)

    def to_model(self) -> Model:
        return self._boosted_model(self._leaf_values, self._estimator._baseline_prediction[0])

    def library_leaves(self, X: Any) -> Array:
        """There is no `apply`, so the library scores trees whose values are their node numbers."""
        prepared = self._estimator._preprocess_X(X, reset=False)
        known = self._estimator._bin_mapper.make_known_categories_bitsets()
        leaves = np.empty((len(self._predictors), len(prepared)), np.int32)
        for out, predictor in zip(leaves, map(copy, self._predictors), strict=True):
            predictor.nodes = predictor.nodes.copy()
            predictor.nodes["value"] = np.arange(len(predictor.nodes))
            out[:] = predictor.predict(prepared, *known, n_threads=1)
        return leaves.T


def _read_predictor(predictor: Any, features: Array) -> Tree:
    nodes = predictor.nodes
    is_set = (nodes["is_categorical"] != 0) & (nodes["is_leaf"] == 0)
    members = {
        node: codes_in_bitset(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]])
        for node in np.flatnonzero(is_set).tolist()
    }
    return Tree(
        left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
        right=nodes["right"],
        feature=features,
        threshold=np.where(is_set, 0.0, nodes["num_threshold"]),
        missing_left=nodes["missing_go_to_left"] != 0,
        leaf_ids=np.arange(len(nodes)),
        members=members,
        gains=nodes["gain"],
        leaf_counts=nodes["count"],
    )
