"""LightGBM: boosters, their scikit-learn wrappers, and text files."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gbdtlr_export.importers import float32
from gbdtlr_export.importers.categories import CodedColumns, Codes
from gbdtlr_export.importers.example import Example, aligned
from gbdtlr_export.importers.lightgbm_columns import category_columns, known_codes
from gbdtlr_export.importers.lightgbm_text import ModelText, TextTree, parse
from gbdtlr_export.importers.source import (
    Source,
    class_labels,
    constrained,
    ignoring_absent_names,
    provenance,
    refusal,
    summed_leaves,
    wrapper_predict,
)
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Feature, Forest, ForestBuilder, Link, Model, Tree
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.checks import require

# LightGBM reads every value no further from zero than this as zero.
_ZERO = float(np.float32(1e-35))
_NOTHING_IS_MISSING, _ZERO_IS_MISSING, _CATEGORICAL = 0, 1, 3

_LINKS: dict[str, Link] = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair"), "identity"),
    **dict.fromkeys(("quantile", "mape", "lambdarank", "rank_xendcg"), "identity"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    **dict.fromkeys(("binary", "cross_entropy", "xentropy", "multiclassova"), "sigmoid"),
    "multiclass": "softmax",
}
_OLD_FOREST = "a random forest of format v2, whose leaves may already be past the link function"
_RECORDED = ("boosting", "objective", "learning_rate", "num_leaves", "max_depth", "num_iterations")


class LightGBMSource(Source):
    """`fitted` is the booster or wrapper that wrote `text`, if it is at hand."""

    def __init__(self, text: str, example: Example | None, fitted: Any = None) -> None:
        self._fitted, self.is_live = fitted, fitted is not None
        self._file_text = "" if self.is_live else text
        self._is_wrapper = hasattr(fitted, "booster_")
        self._text = parsed = parse(text)
        has_link = _LINKS.get(parsed.objective[0]) != "identity"
        self._is_old_forest = parsed.is_averaged and parsed.version == "v2" and has_link
        is_unnamed = all(name == f"Column_{at}" for at, name in enumerate(parsed.names))
        example = aligned(example, None if is_unnamed else parsed.names, len(parsed.names))
        lists = map(Codes, parsed.pandas_categories)
        self._columns = CodedColumns.of(
            example, dict(zip(category_columns(parsed, example), lists, strict=True))
        )
        self.schema = self._columns.schema
        self.monotone = constrained(parsed.monotone)
        # LightGBM makes float32 of any other type of array. A wrapper first makes objects float64.
        kinds = "iub" if self._is_wrapper else "iubO"
        is_rounded = example.dtype is not None and example.dtype.kind in kinds
        self._rounds_to_float32 = is_rounded and not self._columns.codes
        forest, self._values = _read_forest(parsed, self._rounds_to_float32)
        self.forest = self._columns.restate(forest)

    @classmethod
    def of_fitted(cls, fitted: Any, example: Example | None) -> "LightGBMSource":
        # The text stops at the best iteration, as `predict` does.
        return cls(getattr(fitted, "booster_", fitted).model_to_string(), example, fitted)

    def to_model(self) -> Model:
        text = self._text
        if any(tree.is_linear for tree in text.trees):
            raise refusal("a LightGBM model with linear trees")
        if self._is_wrapper and self._fitted.get_params().get("pred_early_stop"):
            raise refusal("a model that uses pred_early_stop", "Set pred_early_stop=False first.")
        link, scale = _link(text)
        if self._is_old_forest:
            raise refusal(
                f"{_OLD_FOREST},",
                "Train it again. Or, if LightGBM 2.2.3 or later trained it, load it with "
                "`lightgbm.Booster(model_file=...)` and convert that.",
            )
        if text.is_averaged:
            scale /= len(text.trees) // text.outputs
        tree_outputs = np.arange(len(text.trees)) % text.outputs
        parameters: dict[str, Any] = {name: text.parameters.get(name) for name in _RECORDED}
        parameters["rounds_to_float32"] = self._rounds_to_float32 or None
        return Model(
            self.schema,
            self.forest,
            summed_leaves(self._values, tree_outputs, text.outputs),
            link,
            scale,
            class_labels(self._fitted, link, text.outputs),
            metadata=provenance("lightgbm", self._version(), parameters) | self.tree_metadata,
        )

    def misreading(self) -> str | None:
        return f"The installed LightGBM may misread {_OLD_FOREST}." if self._is_old_forest else None

    def library_leaves(self, X: Any) -> Array:
        predictor = self._fitted if self._is_wrapper else self._booster
        return np.asarray(predictor.predict(X, pred_leaf=True))

    def library_predict(self, X: Any) -> Array:
        if self._is_wrapper:
            return wrapper_predict(self._fitted, X, self._text.outputs)
        return np.asarray(self._booster.predict(X))

    def _leaves(self, rows: Array) -> Array:
        return np.asarray(self._booster.predict(self._native(rows), pred_leaf=True))

    def _predict(self, rows: Array) -> Array:
        with ignoring_absent_names():
            return self.library_predict(self._native(rows))

    def _native(self, rows: Array) -> Any:
        if self._columns.codes:
            return self._columns.frame(rows)
        return float32.rounded(rows) if self._rounds_to_float32 else rows

    @lazy
    def _booster(self) -> Any:
        if self.is_live:
            return getattr(self._fitted, "booster_", self._fitted)
        import lightgbm

        # Given sizes, LightGBM reads trees in threads, where any fault aborts the process.
        return lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", self._file_text, count=1))

    def _version(self) -> str | None:
        if not self.is_live:
            return None
        import lightgbm

        return str(lightgbm.__version__)


def _link(text: ModelText) -> tuple[Link, float]:
    name, *rest = text.objective
    options = dict(option.partition(":")[::2] for option in rest)
    if name == "custom":
        raise refusal("a LightGBM model with a custom objective, whose link is not known,")
    if name not in _LINKS or not options.keys() <= {"sigmoid", "num_class"}:
        raise refusal(f"the LightGBM objective {' '.join(text.objective)[:60]!r}")
    has_scale, has_classes = name in ("binary", "multiclassova"), name.startswith("multiclass")
    require(
        options.get("num_class", "1") == str(text.outputs)
        and ("num_class" in options) == has_classes
        and ("sigmoid" in options) == has_scale
        and re.fullmatch(r"\d+(\.\d+)?(e[-+]\d+)?", scale := options.get("sigmoid", "1")),
        "its objective's options are not the ones that LightGBM writes",
    )
    return _LINKS[name], float(scale)


def _read_forest(text: ModelText, rounds_to_float32: bool) -> tuple[Forest, list[Array]]:
    """The forest, and each tree's leaf values."""
    builder = ForestBuilder()
    sets_by_column = defaultdict(list)
    for tree in text.trees:
        for split in np.flatnonzero(tree.decision_type & 1):
            sets_by_column[int(tree.feature[split])].append(tree.sets[int(tree.threshold[split])])
    codes = {
        column: np.unique(np.concatenate([*sets, known_codes(text.infos[column])]))
        for column, sets in sets_by_column.items()
    }
    if rounds_to_float32:  # after which no value is a code that float32 lacks
        codes = {column: found[float32.rounded(found) == found] for column, found in codes.items()}

    @cache
    def feature_of(column: int, rule: int) -> int:
        make: Callable[[int, Array], Feature]
        if rule == _CATEGORICAL:
            make, spans = Feature.of_intervals, _truncated(codes[column])
        else:
            zeros = [(-_ZERO, _ZERO)] if rule == _ZERO_IS_MISSING else []
            make, spans = Feature.number, np.reshape(zeros, (-1, 2))
        spans = float32.intervals(*spans.T) if rounds_to_float32 else spans
        return builder.add_feature(make(column, spans))

    values = []
    for tree in text.trees:
        missing_type = tree.decision_type >> 2
        rules = np.where(tree.decision_type & 1, _CATEGORICAL, missing_type == _ZERO_IS_MISSING)
        features = list(map(feature_of, tree.feature.tolist(), rules.tolist()))
        leaves = builder.add_tree(_by_node(tree, features, codes, rounds_to_float32))
        require(len(leaves) == len(tree.values), "a tree has nodes that its root does not reach")
        values.append(tree.values[leaves - len(features)])
    return builder.build(), values


def _by_node(
    tree: TextTree, features: list[int], codes: dict[int, Array], rounds_to_float32: bool
) -> Tree:
    """The tree with its splits as the first nodes, and its leaves after them."""
    splits, kinds = len(features), tree.decision_type
    is_set = kinds & 1 == 1

    def padded(by_split: Any, filler: Any = 0) -> Array:
        return np.concatenate((by_split, np.full(splits + 1, filler)))

    beside_zero = np.where(tree.threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    threshold = np.where(np.abs(tree.threshold) <= _ZERO, beside_zero, tree.threshold)
    missing_left = np.where(kinds >> 2 == _NOTHING_IS_MISSING, threshold > 0, kinds & 2 == 2)
    if rounds_to_float32:
        threshold = float32.last_rounding_to(float32.floor(threshold))
    members = {
        int(at): np.flatnonzero(
            np.isin(codes[tree.feature[at]], tree.sets[int(tree.threshold[at])])
        )
        for at in np.flatnonzero(is_set)
    }
    return Tree(
        left=padded(np.where(tree.left < 0, splits + ~tree.left, tree.left), -1),
        right=padded(np.where(tree.right < 0, splits + ~tree.right, tree.right), -1),
        feature=padded(features),
        threshold=padded(np.where(is_set, 0.0, threshold)),
        missing_left=padded(missing_left & ~is_set, False),
        leaf_ids=np.arange(-splits, splits + 1),
        members=members,
        gains=padded(tree.gains),
        leaf_counts=np.append(np.zeros(splits), tree.counts),
    )


def _truncated(codes: Array) -> Array:
    """The values that truncate toward zero to each code."""
    lowest = np.where(codes == 0, np.nextafter(-1, 0), codes)
    return np.column_stack((lowest, np.nextafter(codes + 1, 0)))
