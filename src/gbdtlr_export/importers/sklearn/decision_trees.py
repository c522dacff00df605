"""Gradient boosting and forests, which are made of scikit-learn's `DecisionTree`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.utils import get_tags

from gbdtlr_export.importers.category_codes import codes_in_bitset
from gbdtlr_export.importers.example import Example
from gbdtlr_export.importers.refusals import refusal, refuse_unknown
from gbdtlr_export.importers.sklearn.sklearn_source import SklearnSource
from gbdtlr_export.model import ForestBuilder, Model, Regression, Tree, float32
from gbdtlr_export.model.arrays import Array

# The fields of a node up to release 1.10, and the kinds of node that `split_kind` tells apart.
_TREE_FIELDS = (
    *("left_child", "right_child", "feature", "threshold", "left_cat_bitset", "impurity"),
    *("n_node_samples", "weighted_n_node_samples", "missing_go_to_left", "split_kind"),
)
_LEAF, _NUMERIC, _LISTED_SET, _HASHED_SET = -1, 0, 1, 2


class _DecisionTrees(SklearnSource):
    """An ensemble of scikit-learn's own decision trees, which round their input to float32."""

    def __init__(self, estimator: Any, example: Example | None) -> None:
        super().__init__(estimator, example)
        trees = getattr(estimator, "estimators_", estimator)  # One tree is a forest of one.
        self._trees = np.array(trees, dtype=object).ravel().tolist()
        self.scores_missing = takes_missing(estimator)

        builder = ForestBuilder()
        is_read = np.zeros(estimator.n_features_in_, bool)
        for tree in self._trees:
            is_read[tree.tree_.feature[tree.tree_.children_left >= 0]] = True
        for column in np.flatnonzero(is_read).tolist():
            builder.add_feature(self._feature(column, column))
        features = np.cumsum(is_read) - 1
        self._leaf_nodes = [
            builder.add_tree(_read_tree(tree.tree_, features, self._sets(tree.tree_)))
            for tree in self._trees
        ]
        self.forest = self._columns.restate(builder.build())

    def _sets(self, tree: Any) -> dict[int, Array]:
        """The codes that go left at each categorical split. Forests have those from 1.10."""
        nodes = tree.__getstate__()["nodes"]
        refuse_unknown("scikit-learn trees whose nodes have", nodes.dtype.names, _TREE_FIELDS)
        if "split_kind" not in nodes.dtype.names:
            return {}
        kinds, known = nodes["split_kind"], (_LEAF, _NUMERIC, _LISTED_SET, _HASHED_SET)
        refuse_unknown("scikit-learn trees with the split_kind", np.unique(kinds).tolist(), known)
        sets = {}
        for node in np.flatnonzero((kinds > _NUMERIC) & (nodes["left_child"] >= 0)).tolist():
            bitset, ranks = nodes["left_cat_bitset"][node], self._ranks(nodes["feature"][node])
            if kinds[node] == _HASHED_SET:
                sets[node] = ranks[_lowbias32(ranks.astype(np.uint32) ^ bitset[0]) & 1 == 1]
            else:
                sets[node] = np.intersect1d(ranks, codes_in_bitset(bitset))
        return sets

    def _values(self) -> list[Array]:
        """For each tree, (leaves, targets x classes)."""
        return [
            tree.tree_.value[nodes].reshape(len(nodes), -1)
            for tree, nodes in zip(self._trees, self._leaf_nodes, strict=True)
        ]

    def _model(self, *arguments: Any) -> Model:
        """SHAP weighs leaves as the trees did: by sample weight, and by draws of the bootstrap."""
        model, pairs = super()._model(*arguments), zip(self._trees, self._leaf_nodes, strict=True)
        counts = np.concatenate(
            [tree.tree_.weighted_n_node_samples[nodes] for tree, nodes in pairs]
        )
        return replace(model, forest=replace(model.forest, leaf_counts=counts.clip(0)))

    def library_leaves(self, X: Any) -> Array:
        return np.asarray(self._estimator.apply(X))

    def _ask(self, method: Callable[[Any], Array], rows: Array) -> Array:
        if method == self.library_leaves and not self.scores_missing and np.isnan(rows).any():
            method = self._leaves_tree_by_tree
        return super()._ask(method, rows)

    def _leaves_tree_by_tree(self, X: Array) -> Array:
        """The ensemble's own `apply` may refuse NaN, which each tree can route."""
        prepared = self._estimator._preprocess_X(X, reset=False) if self._columns.codes else X
        rounded = float32.rounded(prepared)
        return np.column_stack([tree.apply(rounded, check_input=False) for tree in self._trees])

    def _library_input(self, rows: Array) -> Array:
        return super()._library_input(float32.clipped(rows))


class GradientBoostingSource(_DecisionTrees):
    def to_model(self) -> Model:
        estimator = self._estimator
        if estimator.init not in (None, "zero"):
            raise refusal(f"boosting from a custom `init` estimator, {estimator.init!r},")
        bias = estimator._raw_predict_init(np.zeros((1, estimator.n_features_in_), np.float32))[0]
        values = [estimator.learning_rate * tree[:, 0] for tree in self._values()]
        return self._boosted_model(values, bias)


class ForestSource(_DecisionTrees):
    def to_model(self) -> Model:
        estimator = self._estimator
        if isinstance(estimator, ensemble.RandomTreesEmbedding):
            raise refusal("a RandomTreesEmbedding, which predicts nothing,")
        values = np.vstack(self._values())
        if hasattr(estimator, "classes_"):
            if estimator.n_outputs_ > 1 or len(estimator.classes_) < 2:
                raise refusal(
                    f"a {type(estimator).__name__} with several targets, or with only one class,",
                    "Train one for each target, on two classes or more.",
                )
            values = values[:, 1:] if len(estimator.classes_) == 2 else values
        return self._own_model(Regression.of_leaves(values), "identity", 1 / len(self._trees))


def takes_missing(estimator: Any) -> bool:
    """Whether an ensemble of scikit-learn's own decision trees accepts NaN."""
    is_constrained = getattr(estimator, "monotonic_cst", None) is not None
    return get_tags(estimator).input_tags.allow_nan and not is_constrained


def _lowbias32(keys: Array) -> Array:
    """The integer hash by which extremely randomized trees send each category to a side."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        keys = (keys ^ (keys >> shift)) * np.uint32(factor)
    return np.asarray(keys ^ (keys >> 16))


def _read_tree(tree: Any, features: Array, sets: dict[int, Array]) -> Tree:
    left, right = tree.children_left, tree.children_right
    impurity = tree.impurity * tree.weighted_n_node_samples
    threshold = float32.threshold(float32.floor(tree.threshold))
    threshold[list(sets)] = 0.0
    return Tree(
        left,
        right,
        feature=features[tree.feature.clip(0)],
        threshold=threshold,
        missing_left=tree.missing_go_to_left != 0,
        leaf_ids=np.arange(len(left)),
        members=sets,
        gains=np.nan_to_num(impurity - impurity[left] - impurity[right]).clip(0),
        leaf_counts=tree.n_node_samples,
    )
