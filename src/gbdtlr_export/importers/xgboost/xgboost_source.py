"""The `Source` for XGBoost: its columns, its link, and how to ask the library."""

import json
import re
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, Self

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.importers import custom_links
from gbdtlr_export.importers.category_codes import CodedColumns, Codes
from gbdtlr_export.importers.example import Example, aligned
from gbdtlr_export.importers.refusals import refusal
from gbdtlr_export.importers.source import Source, provenance, summed_leaves, wrapper_predict
from gbdtlr_export.importers.xgboost import releases, ubjson
from gbdtlr_export.importers.xgboost.document import Document, check_limits, parse, release_of
from gbdtlr_export.importers.xgboost.recorded_categories import category_values
from gbdtlr_export.importers.xgboost.xgboost_forest import read_forest
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Link, Model, float32
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.checks import require

_LINKS: dict[str, Link] = {
    **dict.fromkeys(("reg:squarederror", "reg:linear", "reg:squaredlogerror"), "identity"),
    **dict.fromkeys(("reg:pseudohubererror", "reg:absoluteerror", "reg:quantileerror"), "identity"),
    "reg:expectileerror": "identity",
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map", "binary:logitraw"), "identity"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "exp"),
    **dict.fromkeys(("survival:cox", "survival:aft"), "exp"),
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "sigmoid"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
}
# With several outputs, each of these ends in a step that keeps them in order.
_ONE_LEVEL_ONLY = {"reg:quantileerror": "quantiles", "reg:expectileerror": "expectiles"}


class XGBoostSource(Source):
    """`origin` is the booster that `document` describes, or a file's bytes.

    `wrapper` is the scikit-learn estimator around that booster, if there is one.
    """

    sums_in_float32 = True
    leaf_counts = "hessians"
    _custom_link: Link | None = None

    def __init__(
        self,
        document: Document,
        example: Example | None,
        missing: float,
        origin: Any,
        wrapper: Any = None,
    ) -> None:
        self._origin, self._wrapper = origin, wrapper
        self.is_live, self._saved_trees = not isinstance(origin, bytes), len(document.trees)
        # A wrapper predicts up to its best iteration, and does so again after loading its file.
        # A bare booster uses every tree.
        if wrapper is not None or (not self.is_live and document.wrapper_settings is not None):
            document = document.up_to_best_iteration()
        self.best_tree_count = document.best_trees
        releases.refuse_old_routing(document)
        self._document, self._missing = document, missing
        # Whether it just adds its leaves in turn, and then applies its own link.
        self.rounds_plainly = not document.is_dart and document.objective != "multi:softmax"
        example = aligned(example, document.names, document.width)
        self._unstored_zeros = example.unstored_zeros
        # An unseen category is a code that no split lists.
        codes = {
            at: Codes(v, unseen=len(v)) for at, v in category_values(document, example).items()
        }
        self._columns = CodedColumns.of(example, codes, absent_is_missing=True)
        self.schema = self._columns.schema
        if self.is_live:  # A file does not record them.
            self._monotone_signs = _monotone_signs(origin)[: document.width]
        forest, self._values = read_forest(document, missing, self._unstored_zeros)
        self.forest = self._columns.restate(forest)

    @classmethod
    def of_fitted(cls, fitted: Any, example: Example | None, missing: float | None) -> Self:
        wrapper = fitted if hasattr(fitted, "get_booster") else None
        booster = fitted.get_booster() if wrapper is not None else fitted
        check_limits(data := booster.save_raw("json"))
        decoded = json.loads(data)
        releases.refuse_unknown_release(release_of(decoded), is_live=True)
        if wrapper is None:
            return cls(parse(decoded), example, _missing_value(missing, None, example), booster)
        wrapper = copy(wrapper)
        wrapper.missing = _missing_value(missing, wrapper.missing, None)
        return cls(parse(decoded), example, wrapper.missing, booster, wrapper)

    @classmethod
    def of_file(cls, data: bytes, example: Example | None, missing: float | None) -> Self:
        check_limits(data)
        is_binary = re.match(rb"\{[LiU]", data)
        decoded = ubjson.loads(data) if is_binary else json.loads(data.decode())
        releases.refuse_unknown_release(release_of(decoded), is_live=False)
        document = parse(decoded)
        recorded = (document.wrapper_settings or {}).get("missing")  # by wrappers before 2.0
        return cls(document, example, _missing_value(missing, recorded, example), data)

    def use_link(self, link: Link) -> None:
        """A custom objective is not saved. The default one stands in its place, with no link."""
        objective, wrapper = self._document.objective, self._wrapper
        may_be_custom = wrapper is None or callable(wrapper.objective)
        if objective != "reg:squarederror" or not may_be_custom:
            raise custom_links.has_own_link(objective)
        self._custom_link = custom_links.checked_link(link, self._document.outputs)

    def misreading(self) -> str | None:
        if self.is_live:
            return None
        xgboost = _import_xgboost()
        installed = tuple(map(int, re.findall(r"\d+", xgboost.__version__)[:3]))
        if cause := releases.misreading(installed, self._document):
            return cause
        try:
            self._booster.num_boosted_rounds()
        except xgboost.core.XGBoostError:  # such as at an objective that it does not have yet
            return releases.another_is_needed(installed, self._document, "cannot load it")
        return None

    def to_model(self) -> Model:
        document = self._document
        objective, outputs = document.objective, document.outputs
        if objective not in _LINKS:
            raise refusal(f"the XGBoost objective {objective[:60]!r}")
        if objective in _ONE_LEVEL_ONLY and outputs > 1:
            several = f"several {_ONE_LEVEL_ONLY[objective]} in one XGBoost model"
            raise refusal(several, "Train a model for each.")
        if old := releases.old_scoring(document):
            raise refusal(f"{old},", releases.TAKE_TODAYS_MEANING)
        link = self._custom_link or _LINKS[objective]
        require(
            np.unique(document.tree_outputs).size == outputs or self._values[0].ndim == 2,
            "an output has no trees",
        )
        bias = _base_margin(document, _LINKS[objective])
        regression = summed_leaves(self._values, document.tree_outputs, outputs, bias)
        parameters: dict[str, Any] = {"objective": objective, "missing": self._missing}
        parameters[custom_links.PARAMETER] = self._custom_link
        parameters |= self._wrapper.get_params() if self._wrapper is not None else {}
        metadata = provenance("xgboost", releases.dotted(document.version), parameters)
        if outputs > 1 and link != "softmax":  # Several targets, which are not classes.
            return replace(self._model(regression, link, 1.0, None, metadata), classes=None)
        return self._model(regression, link, 1.0, self._wrapper, metadata)

    def library_leaves(self, X: Any) -> Array:
        return self._run(X, pred_leaf=True)

    def library_predict(self, X: Any) -> Array:
        if self._document.objective == "multi:softmax":  # which would predict a class
            return custom_links.linked("softmax", self._run(X, output_margin=True))
        if self._wrapper is not None and not self._custom_link:
            return wrapper_predict(self._wrapper, X, self._document.outputs)
        found = custom_links.linked(self._custom_link or "identity", self._run(X))
        return found[:, 0] if found.shape[1] == 1 else found

    def _library_input(self, rows: Array) -> Array:
        """Numbers within float32's range, and codes in place of categories."""
        numbers = rows.copy() if np.isinf(self._missing) else float32.clipped(rows)
        if zeros := sorted(self._unstored_zeros):
            numbers[:, zeros] = np.where(rows[:, zeros] == 0, np.nan, numbers[:, zeros])
        for at in self._columns.codes:
            numbers[:, at] = self._columns.shown(rows, at)
        return numbers

    def _ask(self, method: Callable[[Any], Array], rows: Array) -> Array:
        """Where XGBoost can be trusted to recode categories itself, it gets their values."""
        numbers = self._library_input(rows)
        found = method(numbers)
        by_value = np.full(len(rows), self._recodes_by_value)
        for at, coded in self._columns.codes.items():
            by_value &= numbers[:, at] != coded.unseen
        if by_value.any():
            frame = self._columns.frame(float32.clipped(rows[by_value]))
            found[by_value] = method(frame.set_axis(self._document.names or frame.columns, axis=1))
        return found

    def _run(self, X: Any, **options: bool) -> Array:
        """(rows, any): what the booster predicts."""
        booster = self._booster
        matrix = _import_xgboost().DMatrix(X, missing=self._missing, enable_categorical=True)
        rounds = booster.num_boosted_rounds() * len(self._document.trees) // self._saved_trees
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
        is_recorded = self._columns.codes and self._document.encodings
        return bool(is_recorded and is_ascii and np.isnan(self._missing) and find_spec("pandas"))

    @lazy
    def _booster(self) -> Any:
        if self.is_live:
            return self._origin
        return _import_xgboost().Booster(model_file=bytearray(self._origin))


def _import_xgboost() -> Any:
    try:
        import xgboost
    except ImportError:
        raise InputError("This needs XGBoost: pip install xgboost.") from None
    return xgboost


def _missing_value(given: float | None, recorded: float | None, example: Example | None) -> float:
    """The number that means missing. A record of NaN says nothing: loading a file resets it."""
    if recorded is not None and not np.isnan(recorded):
        if given is not None and float32.rounded(given) != float32.rounded(recorded):
            raise InputError(
                f"`missing` is {given}, but the source records missing={recorded}. Leave it out."
            )
        return float(recorded)
    if given is not None:
        return float(given)
    return np.nan if example is None else example.missing


def _monotone_signs(booster: Any) -> list[int]:
    settings = json.loads(booster.save_config())["learner"]["gradient_booster"]
    listed = settings.get("gbtree", settings)["tree_train_param"]["monotone_constraints"]
    return list(map(int, re.findall(r"-?\d+", listed)))


def _base_margin(document: Document, link: Link) -> Array:
    """The base score is stored as a prediction, and taken back through the link in float32."""
    base = document.base_score
    with np.errstate(all="ignore"):
        if link == "sigmoid":
            require(((base >= 0) & (base <= 1)).all(), "its base score is not a probability")
            margin = releases.BASE_SCORE_MARGIN
            # C's `logf` nearly always gives the nearest float32, and NumPy's often does not.
            odds = 1 / np.clip(base, margin, 1 - margin) - 1
            base = float32.rounded(-np.log(odds, dtype=np.float64))
        return np.asarray(np.log(base) if link == "exp" else base, np.float64)
