"""XGBoost: boosters, their scikit-learn wrappers, and model files."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from copy import copy
from functools import cache
from importlib.util import find_spec
from typing import Any, Self

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.importers import float32
from gbdtlr_export.importers import xgboost_releases as releases
from gbdtlr_export.importers.categories import CodedColumns, Codes
from gbdtlr_export.importers.example import Example, aligned
from gbdtlr_export.importers.source import (
    Source,
    class_labels,
    constrained,
    provenance,
    refusal,
    summed_leaves,
    wrapper_predict,
)
from gbdtlr_export.importers.xgboost_categories import category_values
from gbdtlr_export.importers.xgboost_json import JsonTree, ModelJson, parse, release_of
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Feature, Forest, ForestBuilder, Link, Model, Tree
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.checks import require

_LINKS: dict[str, Link] = {
    **dict.fromkeys(("reg:squarederror", "reg:linear", "reg:squaredlogerror"), "identity"),
    **dict.fromkeys(("reg:pseudohubererror", "reg:absoluteerror", "reg:quantileerror"), "identity"),
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map", "binary:logitraw"), "identity"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "exp"),
    **dict.fromkeys(("survival:cox", "survival:aft"), "exp"),
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "sigmoid"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
}


class XGBoostSource(Source):
    """`origin` is the booster that `parsed` describes, or a file's bytes; `wrapper` holds it."""

    sums_in_float32 = True
    leaf_counts = "hessians"

    def __init__(
        self,
        parsed: ModelJson,
        example: Example | None,
        missing: float,
        origin: Any,
        wrapper: Any = None,
    ) -> None:
        self._origin, self._wrapper = origin, wrapper
        self.is_live, self._saved_trees = not isinstance(origin, bytes), len(parsed.trees)
        # A wrapper predicts up to its best iteration, and does so again after loading its file.
        # A bare booster uses every tree.
        if wrapper is not None or (not self.is_live and parsed.wrapper_settings is not None):
            parsed = parsed.up_to_best_iteration()
        releases.refuse_old_routing(parsed)
        self._json, self._missing = parsed, missing
        example = aligned(example, parsed.names, parsed.width)
        self._unstored_zeros = example.unstored_zeros
        # An unseen category is a code that no split lists.
        codes = {at: Codes(v, unseen=len(v)) for at, v in category_values(parsed, example).items()}
        self._columns = CodedColumns.of(example, codes, absent_is_missing=True)
        self.schema = self._columns.schema
        if self.is_live:  # A file does not record them.
            self.monotone = constrained(_monotone_signs(origin)[: parsed.width])
        forest, self._values = self._read_forest()
        self.forest = self._columns.restate(forest)

    @classmethod
    def of_fitted(cls, fitted: Any, example: Example | None, missing: float | None) -> Self:
        wrapper = fitted if hasattr(fitted, "get_booster") else None
        booster = fitted.get_booster() if wrapper is not None else fitted
        document = json.loads(booster.save_raw("json"))
        releases.refuse_unknown_release(release_of(document), is_live=True)
        if wrapper is None:
            return cls(parse(document), example, _missing_value(missing, None, example), booster)
        wrapper = copy(wrapper)
        wrapper.missing = _missing_value(missing, wrapper.missing, None)
        return cls(parse(document), example, wrapper.missing, booster, wrapper)

    @classmethod
    def of_file(
        cls, document: Any, data: bytes, example: Example | None, missing: float | None
    ) -> Self:
        releases.refuse_unknown_release(release_of(document), is_live=False)
        parsed = parse(document)
        recorded = (parsed.wrapper_settings or {}).get("missing")  # by wrappers before 2.0
        return cls(parsed, example, _missing_value(missing, recorded, example), data)

    def misreading(self) -> str | None:
        if self.is_live:
            return None
        installed = re.findall(r"\d+", import_xgboost().__version__)[:3]
        return releases.misreading(tuple(map(int, installed)), self._json)

    def to_model(self) -> Model:
        parsed = self._json
        objective, outputs = parsed.objective, parsed.outputs
        if objective not in _LINKS:
            raise refusal(f"the XGBoost objective {objective[:60]!r}")
        if objective == "reg:quantileerror" and outputs > 1:
            raise refusal("several quantiles in one XGBoost model", "Train a model for each.")
        if old := releases.old_scoring(parsed):
            raise refusal(f"{old},", releases.TAKE_TODAYS_MEANING)
        link = _LINKS[objective]
        require(
            np.unique(parsed.tree_outputs).size == outputs or self._values[0].ndim == 2,
            "an output has no trees",
        )
        bias = _base_margin(parsed, link)
        is_multilabel = outputs > 1 and link != "softmax"
        parameters = {"objective": objective, "missing": self._missing} | (
            self._wrapper.get_params() if self._wrapper is not None else {}
        )
        return Model(
            self.schema,
            self.forest,
            summed_leaves(self._values, parsed.tree_outputs, outputs, bias),
            link,
            classes=None if is_multilabel else class_labels(self._wrapper, link, outputs),
            metadata=provenance("xgboost", releases.dotted(parsed.version), parameters)
            | self.tree_metadata,
        )

    def _read_forest(self) -> tuple[Forest, list[Array]]:
        builder, parsed = ForestBuilder(), self._json
        sets_by_column = defaultdict(list)
        for tree in parsed.trees:
            for node, members in tree.sets.items():
                sets_by_column[int(tree.feature[node])].append(members)
        codes = {column: np.unique(np.concatenate(sets)) for column, sets in sets_by_column.items()}
        for column in codes.keys() & self._columns.codes.keys():
            known = len(self._columns.codes[column].categories)
            require((codes[column] < known).all(), "a split lists a category that is not known")

        @cache
        def feature_of(column: int, is_set: bool) -> int:
            missing = self._missing_intervals(column)
            if not is_set:
                return builder.add_feature(Feature.number(column, missing))
            spans = float32.intervals(codes[column], float32.below(codes[column] + 1))
            return builder.add_feature(Feature.of_intervals(column, spans, missing))

        values = []
        for tree, weight in zip(parsed.trees, parsed.tree_weights, strict=True):
            splits = np.flatnonzero(tree.left >= 0).tolist()
            features = np.zeros(len(tree.left), np.int64)
            are_sets = (node in tree.sets for node in splits)
            features[splits] = list(map(feature_of, tree.feature[splits].tolist(), are_sets))
            leaves = builder.add_tree(_normalized(tree, features, codes))
            values.append(tree.values[leaves].astype(np.float64) * float(weight))
        return builder.build(), values

    def _missing_intervals(self, column: int) -> Array:
        """XGBoost compares a value with `missing` after rounding both."""
        missing = float32.rounded([] if np.isnan(self._missing) else [self._missing])
        spans = float32.intervals(missing, missing)
        if column in self._unstored_zeros and 0 not in missing:
            spans = np.vstack((spans, (0.0, 0.0)))
        return np.sort(spans, axis=0)

    def library_leaves(self, X: Any) -> Array:
        return self._run(X, pred_leaf=True)

    def library_predict(self, X: Any) -> Array:
        if self._json.objective == "multi:softmax":  # which would predict a class
            from scipy.special import softmax

            return np.asarray(softmax(self._run(X, output_margin=True), axis=1))
        if self._wrapper is not None:
            return wrapper_predict(self._wrapper, X, self._json.outputs)
        found = self._run(X)
        return found[:, 0] if found.shape[1] == 1 else found

    def _leaves(self, rows: Array) -> Array:
        return self._ask(self.library_leaves, rows)

    def _predict(self, rows: Array) -> Array:
        return self._ask(self.library_predict, rows)

    def _ask(self, method: Callable[[Any], Array], rows: Array) -> Array:
        """XGBoost recodes categories itself where it can be trusted to; elsewhere it gets codes."""
        rows = rows.copy() if np.isinf(self._missing) else float32.clipped(rows)
        if zeros := sorted(self._unstored_zeros):
            rows[:, zeros] = np.where(rows[:, zeros] == 0, np.nan, rows[:, zeros])
        codes = rows.copy() if self._columns.codes else rows
        by_value = np.full(len(rows), self._recodes_by_value)
        for at, coded in self._columns.codes.items():
            codes[:, at] = self._columns.shown(rows, at)
            by_value &= codes[:, at] != coded.unseen
        found = method(codes)
        if by_value.any():
            frame = self._columns.frame(rows[by_value])
            found[by_value] = method(frame.set_axis(self._json.names or frame.columns, axis=1))
        return found

    def _run(self, X: Any, **options: bool) -> Array:
        """(rows, any): what the booster predicts."""
        booster = self._booster
        matrix = import_xgboost().DMatrix(X, missing=self._missing, enable_categorical=True)
        rounds = booster.num_boosted_rounds() * len(self._json.trees) // self._saved_trees
        found = booster.predict(
            matrix,
            validate_features=matrix.feature_names is not None,
            iteration_range=(0, rounds),
            **options,
        )
        return np.array(found, np.float64).reshape(matrix.num_row(), -1)

    @lazy
    def _recodes_by_value(self) -> bool:
        """Not with `missing=`, which XGBoost compares with the codes of the frame at hand."""
        lists = (coded.categories for coded in self._columns.codes.values())
        is_ascii = all(str(value).isascii() for listed in lists for value in listed)
        is_recorded = self._columns.codes and self._json.encodings
        return bool(is_recorded and is_ascii and np.isnan(self._missing) and find_spec("pandas"))

    @lazy
    def _booster(self) -> Any:
        if self.is_live:
            return self._origin
        return import_xgboost().Booster(model_file=bytearray(self._origin))


def import_xgboost() -> Any:
    try:
        import xgboost
    except ImportError:
        raise InputError("This needs XGBoost: pip install 'gbdtlr-export[xgboost]'.") from None
    return xgboost


def _missing_value(given: float | None, recorded: float | None, example: Example | None) -> float:
    """The number that means missing. A record of NaN says nothing: loading a file resets it."""
    if recorded is not None and not np.isnan(recorded):
        if given is not None and float32.rounded(given) != float32.rounded(recorded):
            raise InputError(
                f"`missing` is {given}, but the source records missing={recorded}. Leave it out."
            )
        return float(recorded)
    if given is None and example is not None:
        given = example.missing
    return np.nan if given is None else float(given)


def _monotone_signs(booster: Any) -> list[int]:
    settings = json.loads(booster.save_config())["learner"]["gradient_booster"]
    listed = settings.get("gbtree", settings)["tree_train_param"]["monotone_constraints"]
    return list(map(int, re.findall(r"-?\d+", listed)))


def _base_margin(parsed: ModelJson, link: Link) -> Array:
    """The base score is stored as a prediction, and taken back through the link in float32."""
    base = parsed.base_score
    with np.errstate(all="ignore"):
        if link == "sigmoid":
            require(((base >= 0) & (base <= 1)).all(), "its base score is not a probability")
            margin = releases.BASE_SCORE_MARGIN
            base = -np.log(1 / np.clip(base, margin, 1 - margin) - 1)
        return np.asarray(np.log(base) if link == "exp" else base, np.float64)


def _normalized(tree: JsonTree, features: Array, codes: dict[int, Array]) -> Tree:
    """XGBoost sends listed categories right, and numbers left if below the condition."""
    is_set = np.zeros(len(tree.left), bool)
    is_set[list(tree.sets)] = True
    at_most = float32.below(tree.condition)
    nothing_left = (at_most == -np.inf) & ~is_set
    swapped = (is_set | nothing_left) & (tree.left >= 0)
    threshold = np.where(nothing_left, np.inf, float32.threshold(at_most))
    return Tree(
        left=np.where(swapped, tree.right, tree.left),
        right=np.where(swapped, tree.left, tree.right),
        feature=features,
        threshold=np.where(is_set, 0.0, threshold),
        missing_left=tree.default_left != swapped,
        leaf_ids=np.arange(len(tree.left)),
        members={at: np.searchsorted(codes[tree.feature[at]], s) for at, s in tree.sets.items()},
        gains=tree.gains,
        leaf_counts=tree.hessians,
    )
