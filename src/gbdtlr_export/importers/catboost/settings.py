"""What a CatBoost model's metadata says: its loss, link, class labels and parameters."""

import json
import re
from dataclasses import dataclass
from typing import Any, Self

from gbdtlr_export.importers.refusals import refusal
from gbdtlr_export.model import Link
from gbdtlr_export.model.model import Label

_SEVERAL_LABELS = ("MultiLogloss", "MultiCrossEntropy")
_LOSSES: dict[Link, str] = {
    "sigmoid": f"Logloss CrossEntropy Focal MultiClassOneVsAll {' '.join(_SEVERAL_LABELS)}",
    "softmax": "MultiClass",
    "exp": "Poisson Tweedie",
    "identity": "RMSE MAE MAPE Quantile MultiQuantile Expectile LogCosh LogLinQuantile Lq Huber "
    "Cox SurvivalAft MultiRMSE MultiRMSEWithMissingValues YetiRank YetiRankPairwise PairLogit "
    "PairLogitPairwise LambdaMart StochasticFilter StochasticRank QueryRMSE QuerySoftMax "
    "QueryCrossEntropy GroupQuantile",
}
_LINKS = {loss: link for link, losses in _LOSSES.items() for loss in losses.split()}
_LABEL_TYPES = {"Boolean": bool, "Integer": int, "Float": float, "String": str}


@dataclass(frozen=True)
class Settings:
    """`loss` is empty for a sum of models that had different ones."""

    loss: str
    release: str | None
    parameters: dict[str, Any]
    monotone: dict[int, int]
    class_settings: dict[str, Any]
    class_weights: list[float]  # empty if the classes weighed alike

    @classmethod
    def of(cls, info: dict[str, Any]) -> Self:
        def part(name: str) -> dict[str, Any]:
            found = info.get(name) or {}
            return dict(json.loads(found) if isinstance(found, str) else found)

        params = part("params")
        loss = (part("loss_function") or params.get("loss_function", {})).get("type", "")
        release = re.search(r"tags/v(\d[\w.]*)", info.get("catboost_version_info", ""))
        signs = params.get("tree_learner_options", {}).get("monotone_constraints", {})
        pairs = signs.items() if isinstance(signs, dict) else enumerate(signs)
        return cls(
            str(loss),
            release[1] if release else None,
            params.get("flat_params", {}) | {"loss_function": loss},
            {int(at): int(sign) for at, sign in pairs},
            part("class_params") or part("multiclass_params"),
            params.get("data_processing_options", {}).get("class_weights") or [],
        )

    @property
    def is_custom(self) -> bool:
        return not self.loss or self.loss.startswith("PythonUserDefined")

    @property
    def has_no_link(self) -> bool:
        """With a custom loss, only a classifier has one, for its `predict_proba`."""
        return self.is_custom and not self.class_settings

    def link(self, outputs: int) -> Link:
        if self.has_no_link:
            return "identity"
        if self.is_custom:
            return "sigmoid" if outputs == 1 else "softmax"
        if self.loss not in _LINKS:
            raise refusal(f"the CatBoost loss {self.loss[:60]!r}")
        return _LINKS[self.loss]

    def classes(self, outputs: int) -> tuple[Label, ...] | None:
        if self.link(outputs) not in ("sigmoid", "softmax") or self.loss in _SEVERAL_LABELS:
            return None
        known, count = self.class_settings, max(outputs, 2)
        names = known.get("class_names") or range(known.get("classes_count") or 0)
        places = known.get("class_to_label") or list(range(count))
        if names and places != list(range(len(names))):
            raise refusal(
                "a CatBoost model with classes that no training row had",
                "Train without them in `class_names` or `classes_count`.",
            )
        label = _LABEL_TYPES[known.get("class_label_type", "String")] if names else int
        return tuple(map(label, names or places))
