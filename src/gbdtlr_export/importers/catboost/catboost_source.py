"""CatBoost's fitted models and files."""

from typing import Any

from gbdtlr_export.importers.example import Example
from gbdtlr_export.importers.refusals import refusal
from gbdtlr_export.importers.source import Source

_ADVICE = "Train the trees with LightGBM, XGBoost or scikit-learn."


class CatBoostSource:
    @classmethod
    def of_fitted(cls, fitted: Any, example: Example | None) -> Source:
        raise refusal("a CatBoost model", _ADVICE)

    @classmethod
    def of_file(cls, data: bytes, example: Example | None) -> Source:
        raise refusal("a CatBoost model", _ADVICE)
