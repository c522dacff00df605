"""scikit-learn: gradient boosting of both kinds, and forests."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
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
    Source,
    as_prediction,
    class_labels,
    constrained,
    provenance,
    refusal,
    summed_leaves,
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


class _Estimator(Source):
    def __init__(self, estimator: Any, example: Example | None, codes: dict[int, Codes]) -> None:
        self._estimator = estimator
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

    def _native(self, rows: Array) -> Any:
        return float32.clipped(rows)

    def _predict(self, rows: Array) -> Any:
        with self._by_position():
            if not hasattr(self._estimator, "classes_"):
                return self._estimator.predict(self._native(rows))
            return as_prediction(self._estimator.predict_proba(self._native(rows)))

    @contextmanager
    def _by_position(self) -> Iterator[None]:
        """Names are already matched, and values at float32's ends overflow a harmless sum."""
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            yield


class _DecisionTrees(_Estimator):
    """An ensemble of scikit-learn's own decision trees, which round their input to float32."""

    def __init__(self, estimator: Any, example: Example | None) -> None:
        super().__init__(estimator, example, {})
        self._trees = np.array(estimator.estimators_, dtype=object).ravel().tolist()
        self.scores_missing = takes_missing(estimator)

        builder = ForestBuilder()
        is_read = np.zeros(estimator.n_features_in_, bool)
        for tree in self._trees:
            is_read[tree.tree_.feature[tree.tree_.children_left >= 0]] = True
        for column in np.flatnonzero(is_read).tolist():
            builder.add_feature(Feature.number(column))
        features = np.cumsum(is_read) - 1
        self._leaf_nodes = [builder.add_tree(_read_tree(t.tree_, features)) for t in self._trees]
        self.forest = builder.build()

    def _values(self) -> list[Array]:
        """For each tree, (leaves, targets x classes)."""
        return [
            tree.tree_.value[nodes].reshape(len(nodes), -1)
            for tree, nodes in zip(self._trees, self._leaf_nodes, strict=True)
        ]

    def _leaves(self, rows: Array) -> Any:
        with self._by_position():
            if self.scores_missing or not np.isnan(rows).any():
                return self._estimator.apply(self._native(rows))
        rounded = float32.rounded(self._native(rows))
        return np.column_stack([tree.apply(rounded, check_input=False) for tree in self._trees])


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
        codes = _ordinal_codes(estimator)
        super().__init__(estimator, example, codes)
        self._predictors = [tree for iteration in estimator._predictors for tree in iteration]
        builder = ForestBuilder()

        # The trees see the categorical columns first.
        order = sorted(range(estimator.n_features_in_), key=lambda at: at not in codes)

        @cache
        def feature_of(at: int) -> int:
            if order[at] not in codes:
                return builder.add_feature(Feature.number(at))
            ranks = np.arange(len(codes[order[at]].categories) + 1)
            return builder.add_feature(Feature.of_intervals(at, ranks.repeat(2)))

        self._leaf_values = []
        for predictor in self._predictors:
            nodes = predictor.nodes
            is_split = nodes["is_leaf"] == 0
            features = np.zeros(len(nodes), np.int64)
            features[is_split] = list(map(feature_of, nodes["feature_idx"][is_split].tolist()))
            leaves = builder.add_tree(_read_predictor(predictor, features))
            self._leaf_values.append(nodes["value"][leaves])
        self.forest = self._columns.restate(builder.build(), order)

    def to_model(self) -> Model:
        return self._boosted_model(self._leaf_values, self._estimator._baseline_prediction[0])

    def _native(self, rows: Array) -> Any:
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

    def _leaves(self, rows: Array) -> Any:
        """There is no `apply`, so the library scores trees whose values are their node numbers."""
        with self._by_position():
            prepared = self._estimator._preprocess_X(self._native(rows), reset=False)
        known = self._estimator._bin_mapper.make_known_categories_bitsets()
        leaves = np.empty((len(self._predictors), len(rows)), np.int32)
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


def _read_tree(tree: Any, features: Array) -> Tree:
    left, right = tree.children_left, tree.children_right
    impurity = tree.impurity * tree.weighted_n_node_samples
    return Tree(
        left,
        right,
        feature=features[tree.feature.clip(0)],
        threshold=float32.threshold(float32.floor(tree.threshold)),
        missing_left=tree.missing_go_to_left != 0,
        leaf_ids=np.arange(len(left)),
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
    if estimator._preprocessor is None:
        return {}
    encoder = estimator._preprocessor.named_transformers_["encoder"]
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
