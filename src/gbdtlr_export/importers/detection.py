"""Choosing the importer for an object or a file, without loading the other libraries."""

import codecs
import os
import re
from numbers import Real
from pathlib import Path
from typing import Any

from gbdtlr_export.errors import GbdtlrError, InputError, ModelError, UnsupportedError, quoted
from gbdtlr_export.files import is_irregular
from gbdtlr_export.importers.example import Example
from gbdtlr_export.importers.lightgbm.lightgbm_source import LightGBMSource
from gbdtlr_export.importers.refusals import refusal
from gbdtlr_export.importers.source import Source
from gbdtlr_export.importers.xgboost.xgboost_source import XGBoostSource
from gbdtlr_export.model import Model

_NO_CATBOOST = "Train the trees with LightGBM, XGBoost or scikit-learn."
_ADVICE = {
    "Pipeline": "Convert its last step, or export it whole through skl2onnx.",
    "BaseSearchCV": "Pass its `best_estimator_`.",
    "CVBooster": "Pass one of its `boosters`.",
}


def adopt(source: Any, *, example: Any = None, missing: float | None = None) -> Source:
    """Read a fitted ensemble, or the path of a LightGBM or XGBoost model file.

    `example` and `missing` tell what the source does not record, as they do for `convert`.
    """
    if example is not None and not isinstance(example, Example):
        example = Example.of_rows(example)
    if missing is not None and not isinstance(missing, Real):
        raise InputError(f"`missing` is {quoted(missing)}. Give the number that means missing.")
    if isinstance(source, str | os.PathLike):
        adopted = _adopt_file(Path(source), example, missing)
    else:
        adopted = _adopt_object(source, example, missing)
    if not isinstance(adopted, XGBoostSource):
        refuse_missing(missing)
    return adopted


def adopt_as_converted(source: Any, model: Model, missing: float | None = None) -> Source:
    """Read a source with the example that `model` was converted with, if that fits it."""
    try:
        return adopt(source, example=Example.of_model(model), missing=missing)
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
    ancestry = {kind.__name__: kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    if "FrozenEstimator" in ancestry:
        return _adopt_object(source.estimator, example, missing)
    if "catboost" in ancestry.values():
        raise refusal("a CatBoost model", _NO_CATBOOST)

    if "LGBMModel" in ancestry or ancestry.get("Booster") == "lightgbm":
        return LightGBMSource.of_fitted(_fitted(source), example)
    if "XGBModel" in ancestry or ancestry.get("Booster") == "xgboost":
        return XGBoostSource.of_fitted(_fitted(source), example, missing)
    if "sklearn" in ancestry.values():
        from gbdtlr_export.importers.sklearn import reader_for

        if reader := reader_for(source):
            return reader(_fitted(source), example)
    advice = next(
        (_ADVICE[name] for name in ancestry if name in _ADVICE),
        "Pass a GBDTLRClassifier, a tree ensemble from LightGBM, XGBoost or scikit-learn, or "
        "the path of a LightGBM or XGBoost model file.",
    )
    raise UnsupportedError(f"Cannot convert a {type(source).__name__}. {advice}")


def _fitted(source: Any) -> Any:
    if hasattr(source, "fit"):  # A bare booster is always fitted.
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(source)
        except NotFittedError:
            raise InputError(f"This {type(source).__name__} is not fitted. Call `fit`.") from None
    return source


def _adopt_file(path: Path, example: Example | None, missing: float | None) -> Source:
    if "\n" in str(path):
        raise InputError("Expected the path of a model file, not its text. Save the model first.")
    try:
        if is_irregular(path):
            raise InputError(f"Cannot read {path}: it is not a regular file. Give a model file.")
        with path.open("rb") as file:
            start = file.read(4096).removeprefix(codecs.BOM_UTF8)
            is_lightgbm = _library_of_file(start, path) == "lightgbm"
            data = start + file.read()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error

    # Any error that a malformed file causes becomes one clear ModelError.
    try:
        if is_lightgbm:
            return LightGBMSource(data.decode().replace("\r\n", "\n"), example)
        return XGBoostSource.of_file(data, example, missing)
    except ModelError as error:
        raise _damaged(path, str(error)) from error
    except GbdtlrError:
        raise
    except (LookupError, ValueError, TypeError, AttributeError, OverflowError) as error:
        cause = f"It has no {error}" if isinstance(error, KeyError) else str(error).capitalize()
        raise _damaged(path, f"{cause[:200].rstrip('.')}.") from error
    except RecursionError:
        raise _damaged(path, "It is nested too deeply.") from None


def _library_of_file(start: bytes, path: Path) -> str:
    if re.match(rb"tree\r?\n", start):
        return "lightgbm"
    if re.match(rb'CBM1|\{\s*"(ctr_data|features_info|model_info|oblivious_trees)"', start):
        raise refusal(f"{path}, a CatBoost model,", _NO_CATBOOST)
    # The first key, after JSON's quote or after UBJSON's length.
    if re.match(rb'(\s*\{\s*"|\{(L\0{7}|[iU])\x07)(learner|version)', start):
        return "xgboost"
    raise ModelError(
        f"{path} is not a LightGBM or XGBoost model file. Write one with the library's "
        "`save_model`: dumps, pickles and XGBoost's old binary format are not read."
    )


def _damaged(path: Path, why: str) -> ModelError:
    return ModelError(f"Cannot read {path}. {why} It may be cut short or altered: save it again.")
