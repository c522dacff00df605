"""Telling which library wrote a model file, and reading it with that library's importer."""

import codecs
import re
from pathlib import Path

from gbdtlr_export.errors import GbdtlrError, InputError, ModelError
from gbdtlr_export.files import is_irregular
from gbdtlr_export.importers.catboost.catboost_source import CatBoostSource
from gbdtlr_export.importers.example import Example
from gbdtlr_export.importers.lightgbm.lightgbm_source import LightGBMSource
from gbdtlr_export.importers.source import Source
from gbdtlr_export.importers.xgboost.xgboost_source import XGBoostSource


def adopt_file(path: Path, example: Example | None, missing: float | None) -> Source:
    if "\n" in str(path):
        raise InputError("Expected the path of a model file, not its text. Save the model first.")
    try:
        if is_irregular(path):
            raise InputError(f"Cannot read {path}: it is not a regular file. Give a model file.")
        with path.open("rb") as file:
            start = file.read(4096).removeprefix(codecs.BOM_UTF8)
            library = _library_of_file(start, path)
            data = start + file.read()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error

    # Any error that a malformed file causes becomes one clear ModelError.
    try:
        if library == "catboost":
            return CatBoostSource.of_file(data, example)
        if library == "lightgbm":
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
        return "catboost"
    # The first key, after JSON's quote or after UBJSON's length.
    if re.match(rb'(\s*\{\s*"|\{(L\0{7}|[iU])\x07)(learner|version)', start):
        return "xgboost"
    raise ModelError(
        f"{path} is not a LightGBM or XGBoost model file. Write one with the library's "
        "`save_model`: dumps, pickles and XGBoost's old binary format are not read."
    )


def _damaged(path: Path, why: str) -> ModelError:
    return ModelError(f"Cannot read {path}. {why} It may be cut short or altered: save it again.")
