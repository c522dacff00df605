"""Choosing the importer for an object or a file, without loading the other libraries."""

import os
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

from gbdtlr_export.errors import InputError, UnsupportedError, quoted
from gbdtlr_export.importers import custom_links
from gbdtlr_export.importers.calibrated import adopt_calibrated
from gbdtlr_export.importers.catboost.catboost_source import CatBoostSource
from gbdtlr_export.importers.estimator_source import EstimatorSource
from gbdtlr_export.importers.example import Example
from gbdtlr_export.importers.lightgbm.lightgbm_source import LightGBMSource
from gbdtlr_export.importers.model_files import adopt_file
from gbdtlr_export.importers.source import Source
from gbdtlr_export.importers.wrappers import (
    ancestry_of,
    is_gbdtlr,
    is_pipeline,
    last_step,
    require_fitted,
    unwrapped,
)
from gbdtlr_export.importers.xgboost.xgboost_source import XGBoostSource
from gbdtlr_export.model import Link, Model

_ADVICE = {
    "Pipeline": "It is a subclass, which may work in its own way. Make a scikit-learn `Pipeline` "
    "of its fitted steps, without any that only resample in training.",
    "BaseThresholdClassifier": "It only puts a threshold on the scores of its `estimator_`: "
    "convert that, and apply the threshold to the model's predictions.",
    "CVBooster": "Pass one of its `boosters`.",
}


def adopt(
    source: Any, *, example: Any = None, missing: float | None = None, link: Link | None = None
) -> Source:
    """Read a fitted ensemble, alone or in any wrappers, or the path of a model file.

    `example`, `missing` and `link` tell what the source does not record, as they do for `convert`.
    """
    if example is not None and not isinstance(example, Example):
        example = Example.of_rows(example)
    if missing is not None and not isinstance(missing, Real):
        raise InputError(f"`missing` is {quoted(missing)}. Give the number that means missing.")
    if isinstance(source, str | os.PathLike):
        adopted = adopt_file(Path(source), example, missing)
    else:
        adopted = _adopt_object(source, example, missing)
    if not isinstance(adopted, XGBoostSource) and "XGBModel" not in ancestry_of(last_step(source)):
        refuse_missing(missing)
    if link is not None:
        adopted.use_link(link)
    return adopted


def adopt_as_converted(source: Any, model: Model, missing: float | None = None) -> Source:
    """Read a source with the example that `model` was converted with, if that fits it."""
    link = model.metadata.get("parameters", {}).get(custom_links.PARAMETER)
    try:
        return adopt(source, example=Example.of_model(model), missing=missing, link=link)
    except InputError:
        return adopt(source, missing=missing)


def refuse_missing(missing: float | None) -> None:
    """For the sources that are not XGBoost's."""
    if missing is not None and missing == missing:
        raise InputError(
            "`missing` is only for XGBoost, which does not save it. This source records what it "
            "takes as missing: leave it out."
        )


def _adopt_object(source: Any, example: Example | None, missing: float | None) -> Source:
    if isinstance(source, type):
        raise InputError(f"{source.__name__} is a class. Pass a fitted instance of it.")
    source = unwrapped(source)
    ancestry = ancestry_of(source)
    if is_pipeline(source):
        from gbdtlr_export.importers.pipelines.pipeline_source import adopt_pipeline

        return adopt_pipeline(source, example, partial(_adopt_object, missing=missing))
    if is_gbdtlr(source):
        return EstimatorSource(require_fitted(source))
    if "catboost" in ancestry.values():
        return CatBoostSource.of_fitted(source, example)
    if "CalibratedClassifierCV" in ancestry:
        return adopt_calibrated(
            require_fitted(source), lambda inner: _adopt_object(inner, example, missing)
        )
    if "LGBMModel" in ancestry or ancestry.get("Booster") == "lightgbm":
        return LightGBMSource.of_fitted(require_fitted(source), example)
    if "XGBModel" in ancestry or ancestry.get("Booster") == "xgboost":
        return XGBoostSource.of_fitted(require_fitted(source), example, missing)
    if "sklearn" in ancestry.values():
        from gbdtlr_export.importers.sklearn import reader_for

        if reader := reader_for(source):
            return reader(require_fitted(source), example)
    advice = next(
        (_ADVICE[name] for name in ancestry if name in _ADVICE),
        "Pass a GBDTLRClassifier, trees from LightGBM, XGBoost, CatBoost or scikit-learn, a "
        "Pipeline that ends in one of those, or the path of a model file.",
    )
    raise UnsupportedError(f"Cannot convert a {type(source).__name__}. {advice}")
