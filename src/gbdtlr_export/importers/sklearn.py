"""scikit-learn: gradient boosting of both kinds, and forests."""

from copy import copy
from functools import cache
from typing import Any

import numpy as np
import sklearn
from sklearn import ensemble
from sklearn.utils import get_tags

from gbdtlr_export.importers import float32
from gbdtlr_export.importers.categories import CodedColumns, Codes, codes_in_bitset
from gbdtlr_export.importers.example import Example, aligned
from gbdtlr_export.importers.source import (
    UPGRADE,
    Source,
    class_labels,
    constrained,
    ignoring_absent_names,
    provenance,
    refusal,
    refuse_unknown,
    summed_leaves,
    wrapper_predict,
)
from gbdtlr_export.inputs.cells import as_list
from gbdtlr_export.inputs.values import is_missing
from gbdtlr_export.model import Feature, ForestBuilder, Link, Model, Regression, Tree
from gbdtlr_export.model.arrays import Array

_LINKS: dict[str, tuple[Link, float]] = {
    "IdentityLink": ("identity", 1.0),
    "LogLink": ("exp", 1.0),
    "LogitLink": ("sigmoid", 1.0),
    "HalfLogitLink": ("sigmoid", 2.0),
    "MultinomialLogit": ("softmax", 1.0),
}


# The fields of a node up to release 1.10, and the kinds of node that `split_kind` tells apart.
_TREE_FIELDS = (
    *("left_child", "right_child", "feature", "threshold", "left_cat_bitset", "impurity"),
    *("n_node_samples", "weighted_n_node_samples", "missing_go_to_left", "split_kind"),
)
_LEAF, _NUMERIC, _LISTED_SET, _HASHED_SET = -1, 0, 1, 2
_PREDICTOR_FIELDS = (
    *("value", "count", "feature_idx", "num_threshold", "missing_go_to_left", "left", "right"),
    *("gain", "depth", "is_leaf", "bin_threshold", "is_categorical", "bitset_idx"),
)


class _Estimator(Source):
    def __init__(self, estimator: Any, example: Example | None) -> None:
        if not sklearn.__version__.startswith("1."):
            release = f"scikit-learn {sklearn.__version__}, a release that is not known,"
            raise refusal(f"a model of {release}", UPGRADE)
        self._estimator, codes = estimator, _ordinal_codes(estimator)
        names = getattr(estimator, "feature_names_in_", None)
        recorded = None if names is None else list(map(str, names))
        self._columns = CodedColumns.of(aligned(example, recorded, estimator.n_features_in_), codes)
        self.schema = self._columns.schema
        signs = getattr(estimator, "monotonic_cst", None)
        if isinstance(signs, dict):
            signs = [signs.get(name) for name in recorded or ()]
        self.monotone = constrained(() if signs is None else signs)

    def _model(self, regression: Regression, link: Link, scale: float) -> Model:
        estimator = self._estimator
        parameters = {"estimator": type(estimator).__name__} | estimator.get_params(deep=False)
        return Model(
            self.schema,
            self.forest,
            regression,
            link,
            scale,
            class_labels(estimator, link, regression.outputs),
            metadata=provenance("scikit-learn", sklearn.__version__, parameters)
            | self.tree_metadata,
        )

    def _boosted_model(self, values: list[Array], bias: Array) -> Model:
        loss = self._estimator._loss
        if type(loss.link).__name__ not in _LINKS:
            raise refusal(f"the loss {type(loss).__name__}")
        tree_outputs = np.arange(len(values)) % len(bias)
        regression = summed_leaves(values, tree_outputs, len(bias), bias)
        return self._model(regression, *_LINKS[type(loss.link).__name__])

    def _feature(self, at: int, column: int) -> Feature:
        """How the trees read their input `at`, which is made from this column of the schema."""
        if column not in self._columns.codes:
            return Feature.number(at)
        return Feature.of_intervals(at, self._ranks(column).repeat(2))

    def _ranks(self, column: int) -> Array:
        """The codes of a column's categories, and one more that None may have."""
        return np.arange(len(self._columns.codes[column].categories) + 1)

    def library_predict(self, X: Any) -> Array:
        classes = len(getattr(self._estimator, "classes_", ()))
        return wrapper_predict(self._estimator, X, 1 if classes == 2 else classes)

    def _leaves(self, rows: Array) -> Array:
        with ignoring_absent_names():
            return self.library_leaves(self._native(rows))

    def _predict(self, rows: Array) -> Array:
        with ignoring_absent_names():
            return self.library_predict(self._native(rows))

    def _native(self, rows: Array) -> Array:
        """Encoded rows as an array of the values that the library expects."""
        if not self._columns.codes:
            return rows
        has_none = any(not np.isnan(coded.missing) for coded in self._columns.codes.values())
        values = rows.astype(np.float64 if self.schema.is_numeric and not has_none else object)
        for at, coded in self._columns.codes.items():
            if values.dtype != object:  # The encoder refuses infinity; to us it is unseen.
                values[np.isinf(rows[:, at]), at] = np.nan
            else:
                # The last two are for None, where it has a code, and for NaN.
                choices = np.array([*coded.categories, None, np.nan], dtype=object)
                codes = self._columns.shown(rows, at)
                values[:, at] = choices[np.nan_to_num(codes, nan=-1).astype(np.int64)]
        return values


class _DecisionTrees(_Estimator):
    """An ensemble of scikit-learn's own decision trees, which round their input to float32."""

    def __init__(self, estimator: Any, example: Example | None) -> None:
        super().__init__(estimator, example)
        self._trees = np.array(estimator.estimators_, dtype=object).ravel().tolist()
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

    def library_leaves(self, X: Any) -> Array:
        return np.asarray(self._estimator.apply(X))

    def _leaves(self, rows: Array) -> Array:
        if self.scores_missing or not np.isnan(rows).any():
            return super()._leaves(rows)
        prepared = self._native(rows)
        if self._columns.codes:
            with ignoring_absent_names():
                prepared = self._estimator._preprocess_X(prepared, reset=False)
        rounded = float32.rounded(prepared)
        return np.column_stack([tree.apply(rounded, check_input=False) for tree in self._trees])

    def _native(self, rows: Array) -> Array:
        return super()._native(float32.clipped(rows))


class _GradientBoosting(_DecisionTrees):
    def to_model(self) -> Model:
        estimator = self._estimator
        if estimator.init not in (None, "zero"):
            raise refusal(f"boosting from a custom `init` estimator, {estimator.init!r},")
        bias = estimator._raw_predict_init(np.zeros((1, estimator.n_features_in_), np.float32))[0]
        values = [estimator.learning_rate * tree[:, 0] for tree in self._values()]
        return self._boosted_model(values, bias)


class _Forest(_DecisionTrees):
    def to_model(self) -> Model:
        estimator = self._estimator
        if isinstance(estimator, ensemble.RandomTreesEmbedding):
            raise refusal("a RandomTreesEmbedding, which predicts nothing,")
        values = np.vstack(self._values())
        if hasattr(estimator, "classes_"):
            if estimator.n_outputs_ > 1 or len(estimator.classes_) < 2:
                raise refusal(
                    "a forest with several targets, or with only one class,",
                    "Train one forest for each target, on two classes or more.",
                )
            values = values[:, 1:] if len(estimator.classes_) == 2 else values
        return self._model(Regression.of_leaves(values), "identity", 1 / len(self._trees))


class _HistogramBoosting(_Estimator):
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
            refuse_unknown(
                "scikit-learn trees whose nodes have", nodes.dtype.names, _PREDICTOR_FIELDS
            )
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


_READERS: dict[str, Any] = {
    "HistGradientBoosting": _HistogramBoosting,
    "GradientBoosting": _GradientBoosting,
    "RandomForest": _Forest,
    "ExtraTrees": _Forest,
}


def reader_for(estimator: Any) -> Any:
    """The kind of source that reads this estimator, or None."""
    for family, reader in _READERS.items():
        kinds = tuple(getattr(ensemble, family + task) for task in ("Classifier", "Regressor"))
        if isinstance(estimator, kinds):
            return reader
    return _Forest if isinstance(estimator, ensemble.RandomTreesEmbedding) else None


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


def _ordinal_codes(estimator: Any) -> dict[int, Codes]:
    """The codes that the estimator's own OrdinalEncoder gives to categories, by column."""
    if getattr(estimator, "_preprocessor", None) is None:
        return {}
    steps = estimator._preprocessor.named_transformers_
    known = ("encoder", "categorical", "numerical", "remainder")
    refuse_unknown("a scikit-learn model that prepares its input with", steps, known)
    encoder = steps["encoder" if "encoder" in steps else "categorical"]
    columns, codes = np.flatnonzero(estimator.is_categorical_).tolist(), {}
    for at, listed in zip(columns, encoder.categories_, strict=True):
        values = [value for value in as_list(listed) if not is_missing(value)]
        if len(listed) - len(values) > 1:
            raise refusal(
                f"a model that tells None from NaN in categorical column {at}",
                "Train it with only one kind of missing value.",
            )
        # To the encoder, None is an ordinary category, which sorts last.
        codes[at] = Codes(values, missing=len(values) if listed[-1] is None else np.nan)
    return codes
