"""The `Source` for LightGBM: its columns, its link, and how to ask the library."""

import re
import sys
from typing import Any, Self

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.importers import custom_links
from gbdtlr_export.importers.category_codes import CodedColumns, Codes
from gbdtlr_export.importers.example import Example, aligned
from gbdtlr_export.importers.lightgbm.category_columns import category_columns
from gbdtlr_export.importers.lightgbm.lightgbm_forest import read_forest
from gbdtlr_export.importers.lightgbm.text_format import ModelText, parse
from gbdtlr_export.importers.refusals import refusal
from gbdtlr_export.importers.source import Source, provenance, summed_leaves, wrapper_predict
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Link, Model, float32
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.checks import require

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
        self._custom_link: Link | None = "identity" if parsed.objective == ["custom"] else None
        is_unnamed = all(name == f"Column_{at}" for at, name in enumerate(parsed.names))
        # Old releases let two columns have one name. Those too can only be told by position.
        is_unnamed |= len(set(parsed.names)) < len(parsed.names)
        example = aligned(example, None if is_unnamed else parsed.names, len(parsed.names))
        lists = map(Codes, parsed.pandas_categories)
        self._columns = CodedColumns.of(
            example, dict(zip(category_columns(parsed, example), lists, strict=True))
        )
        self.schema = self._columns.schema
        self._monotone_signs = parsed.monotone
        # LightGBM makes float32 of any other type of array. A wrapper first makes objects float64.
        kinds = "iub" if self._is_wrapper else "iubO"
        is_rounded = example.dtype is not None and example.dtype.kind in kinds
        self._rounds_to_float32 = is_rounded and not self._columns.codes
        forest, self._values = read_forest(parsed, self._rounds_to_float32)
        self.forest = self._columns.restate(forest)

    @classmethod
    def of_fitted(cls, fitted: Any, example: Example | None) -> Self:
        # The text stops at the best iteration, as `predict` does.
        return cls(getattr(fitted, "booster_", fitted).model_to_string(), example, fitted)

    def use_link(self, link: Link) -> None:
        if self._custom_link is None:
            raise custom_links.has_own_link(self._text.objective[0])
        self._custom_link = custom_links.checked_link(link, self._text.outputs)

    def to_model(self) -> Model:
        text = self._text
        if any(tree.is_linear for tree in text.trees):
            raise refusal("a LightGBM model with linear trees")
        if self._is_wrapper and self._fitted.get_params().get("pred_early_stop"):
            raise refusal("a model that uses pred_early_stop", "Set pred_early_stop=False first.")
        if self._custom_link == "identity" and _has_own_probabilities(self._fitted):
            raise InputError(
                f"{type(self._fitted).__name__} has a custom objective and its own "
                "`predict_proba`. Give what that does to the sum of the leaves, such as "
                'link="sigmoid", or convert its `booster_` for the bare sum.'
            )
        link, scale = (self._custom_link, 1.0) if self._custom_link else _link(text)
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
        parameters[custom_links.PARAMETER] = self._custom_link
        version = sys.modules["lightgbm"].__version__ if self.is_live else None
        regression = summed_leaves(self._values, tree_outputs, text.outputs)
        metadata = provenance("lightgbm", version, parameters)
        # A classifier's bare sums are no probabilities of its classes.
        fitted = None if self._custom_link in ("identity", "exp") else self._fitted
        return self._model(regression, link, scale, fitted, metadata)

    def misreading(self) -> str | None:
        return f"The installed LightGBM may misread {_OLD_FOREST}." if self._is_old_forest else None

    def library_leaves(self, X: Any) -> Array:
        return self._run(X, pred_leaf=True)

    def library_predict(self, X: Any) -> Array:
        if self._custom_link:
            return custom_links.linked(self._custom_link, self._run(X, raw_score=True))
        if self._is_wrapper:
            return wrapper_predict(self._fitted, X, self._text.outputs)
        return np.asarray(self._booster.predict(X))

    def _run(self, X: Any, **options: bool) -> Array:
        """What the booster gives, ahead of anything that a wrapper's subclass does to it."""
        # A wrapper only adds its own conversion of the input, which float arrays do not need.
        is_float = isinstance(X, np.ndarray) and X.dtype.kind == "f"
        if self._is_wrapper and not is_float:
            return np.asarray(sys.modules["lightgbm"].LGBMModel.predict(self._fitted, X, **options))
        return np.asarray(self._booster.predict(X, **options))

    def _library_input(self, rows: Array) -> Any:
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


def _has_own_probabilities(fitted: Any) -> bool:
    """Whether a subclass overrides `predict_proba`, as is usual to give a focal loss its link."""
    method = getattr(fitted, "predict_proba", None)
    return method is not None and not method.__module__.startswith("lightgbm.")


def _link(text: ModelText) -> tuple[Link, float]:
    name, *rest = text.objective
    options = dict(option.partition(":")[::2] for option in rest)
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
