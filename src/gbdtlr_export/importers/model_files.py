"""Telling which library wrote a model file, and reading it with that library's importer."""

import codecs
from pathlib import Path

from gbdtlr_export.errors import GbdtlrError, InputError, ModelError
from gbdtlr_export.file_kinds import START_BYTES, FileKind, kind_of
from gbdtlr_export.files import is_irregular
from gbdtlr_export.importers.catboost.catboost_source import CatBoostSource
from gbdtlr_export.importers.example import Example
from gbdtlr_export.importers.lightgbm.lightgbm_source import LightGBMSource
from gbdtlr_export.importers.source import Source
from gbdtlr_export.importers.xgboost.xgboost_source import XGBoostSource
from gbdtlr_export.model.checks import PastLimit

_GIVE_A_SOURCE = "Convert the file that LightGBM, XGBoost or CatBoost saved."
_NOT_READ: dict[FileKind | None, str] = {
    "saved": "is already a saved gbdtlr model. Open it with `load`, or give it to the other "
    "commands, such as `gbdtlr export`.",
    "onnx": f"is an ONNX graph, which is an export and not a source. {_GIVE_A_SOURCE}",
    "native": f"is a native library, which is an export and not a source. {_GIVE_A_SOURCE}",
    "pickle": "is a pickle, which could run any code. If you trust it, unpickle it yourself and "
    "convert the object.",
    "old xgboost": "is in XGBoost's old binary format. XGBoost 3.0 is the last release that reads "
    'it: with that, run `xgboost.Booster(model_file=...).save_model("model.json")`.',
    None: "is not a LightGBM, XGBoost or CatBoost model file. Write one with the library's "
    "`save_model`: dumps are not read.",
}


def adopt_file(path: Path, example: Example | None, missing: float | None) -> Source:
    if "\n" in str(path):
        raise InputError("Expected the path of a model file, not its text. Save the model first.")
    try:
        if is_irregular(path):
            raise InputError(f"Cannot read {path}: it is not a regular file. Give a model file.")
        with path.open("rb") as file:
            start = file.read(START_BYTES).removeprefix(codecs.BOM_UTF8)
            if (library := kind_of(start)) in _NOT_READ:
                raise ModelError(f"{path} {_NOT_READ[library]}")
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
    except PastLimit as error:
        raise PastLimit(f"Cannot read {path}. {error}") from error
    except ModelError as error:
        raise _damaged(path, str(error)) from error
    except GbdtlrError:
        raise
    except (LookupError, ValueError, TypeError, AttributeError, OverflowError) as error:
        cause = f"It has no {error}" if isinstance(error, KeyError) else str(error).capitalize()
        raise _damaged(path, f"{cause[:200].rstrip('.')}.") from error
    except RecursionError:
        raise _damaged(path, "It is nested too deeply.") from None


def _damaged(path: Path, why: str) -> ModelError:
    return ModelError(f"Cannot read {path}. {why} It may be cut short or altered: save it again.")
