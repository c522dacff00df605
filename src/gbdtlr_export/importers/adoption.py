"""Telling which importer a source needs, without importing any library that it does not."""

import codecs
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gbdtlr_export.errors import GbdtlrError, InputError, ModelError, UnsupportedError
from gbdtlr_export.files import is_irregular
from gbdtlr_export.importers.example import Example
from gbdtlr_export.importers.lightgbm import LightGBMSource
from gbdtlr_export.importers.source import Source, refusal
from gbdtlr_export.importers.xgboost import XGBoostSource
from gbdtlr_export.importers.xgboost_binary import to_json

_NO_CATBOOST = "Train the trees with LightGBM, XGBoost or scikit-learn."
_ADVICE = {
    "Pipeline": "Convert its last step, or export it whole through skl2onnx.",
    "BaseSearchCV": "Pass its `best_estimator_`.",
    "CVBooster": "Pass one of its `boosters`.",
}


def adopt(source: Any, *, example: Any = None) -> Source:
    """Read a fitted ensemble, or the path of a LightGBM or XGBoost model file.

    `example` holds rows in the form used in training, for what the source does not record.
    """
    if example is not None and not isinstance(example, Example):
        example = Example.of_rows(example)
    if isinstance(source, str | os.PathLike):
        return _adopt_file(Path(source), example)
    if isinstance(source, type):
        raise InputError(f"{source.__name__} is a class. Pass a fitted instance of it.")
    ancestry = {kind.__name__: kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    if "FrozenEstimator" in ancestry:
        return adopt(source.estimator, example=example)
    if "catboost" in ancestry.values():
        raise refusal("a CatBoost model", _NO_CATBOOST)

    reader: Any = None
    if "LGBMModel" in ancestry or ancestry.get("Booster") == "lightgbm":
        reader = LightGBMSource.of_fitted
    elif "XGBModel" in ancestry or ancestry.get("Booster") == "xgboost":
        reader = XGBoostSource.of_fitted
    elif "sklearn" in ancestry.values():
        from gbdtlr_export.importers.sklearn import reader_for

        reader = reader_for(source)
    if reader is None:
        advice = next(
            (_ADVICE[name] for name in ancestry if name in _ADVICE),
            "Pass a GBDTLRClassifier, a tree ensemble from LightGBM, XGBoost or scikit-learn, or "
            "the path of a LightGBM or XGBoost model file.",
        )
        raise UnsupportedError(f"Cannot convert a {type(source).__name__}. {advice}")
    if "Booster" not in ancestry:
        _check_fitted(source)
    adopted: Source = reader(source, example)
    return adopted


def _check_fitted(estimator: Any) -> None:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise InputError(f"This {type(estimator).__name__} is not fitted. Call `fit`.") from None


def _adopt_file(path: Path, example: Example | None) -> Source:
    if "\n" in str(path):
        raise InputError("Expected the path of a model file, not its text. Save the model first.")
    try:
        if is_irregular(path):
            raise InputError(f"Cannot read {path}: it is not a regular file. Give a model file.")
        with path.open("rb") as file:
            start = file.read(4096)
            kind = _kind_of_file(start.removeprefix(codecs.BOM_UTF8), path)
            data = start + file.read()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error

    with _reading(str(path)):
        text = (to_json(data) if kind == "binary" else data).decode("utf-8-sig")
        if kind == "text":
            return LightGBMSource(text.replace("\r\n", "\n"), example)
        return XGBoostSource(text, example)


def _kind_of_file(start: bytes, path: Path) -> str:
    if re.match(rb"tree\r?\n", start):
        return "text"
    if re.match(rb'CBM1|\{\s*"(ctr_data|features_info|model_info|oblivious_trees)"', start):
        raise refusal(f"{path}, a CatBoost model,", _NO_CATBOOST)
    if re.match(rb'\s*\{\s*"(learner|version)"', start):
        return "json"
    if re.match(rb"\{(L\0{7}|[iU])\x07(learner|version)", start):
        return "binary"
    raise ModelError(
        f"{path} is not a LightGBM or XGBoost model file. Write one with the library's "
        "`save_model`: dumps, pickles and XGBoost's old binary format are not read."
    )


@contextmanager
def _reading(what: str) -> Iterator[None]:
    """Turn whatever malformed content trips over into one clear error."""
    advice = "It may be cut short or altered: save it again."
    try:
        yield
    except ModelError as error:
        raise ModelError(f"Cannot read {what}. {error} {advice}") from error
    except GbdtlrError:
        raise
    except (LookupError, ValueError, TypeError, AttributeError, OverflowError) as error:
        cause = f"It has no {error}" if isinstance(error, KeyError) else str(error).capitalize()
        raise ModelError(f"Cannot read {what}. {cause[:200].rstrip('.')}. {advice}") from error
    except RecursionError:
        raise ModelError(f"Cannot read {what}. It is nested too deeply. {advice}") from None
