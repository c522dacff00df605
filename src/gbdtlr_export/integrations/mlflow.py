"""An MLflow flavor. It needs the `mlflow` extra.

A logged model holds the model file and its ONNX export, and loads as a pyfunc on `Scorer`.
"""

import sys
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
import numpy as np
from mlflow.models import ModelSignature
from mlflow.types import Schema, TensorSpec

from gbdtlr_export.artifact import FORMAT_VERSION, load, save
from gbdtlr_export.errors import InputError
from gbdtlr_export.files import StrPath
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.integrations.mlflow_requests import as_sent
from gbdtlr_export.model import Model, require_model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.export_form import export_form
from gbdtlr_export.scoring import Scorer

__all__ = ["load_model", "log_model", "save_model"]

FLAVOR_NAME = "gbdtlr_export"

_FOLDER = "gbdtlr"  # MLflow copies it into data/
_MODEL_FILE = "model.gbdtlr"
_ONNX_FILE = "model.onnx"


def log_model(model: Model, name: str | None = None, **options: Any) -> Any:
    """Log a model to the tracking server, and return MLflow's `ModelInfo`.

    The logged model is tagged with `gbdtlr.id` and, if it was refitted, `gbdtlr.parent_id`.

    Parameters
    ----------
    options
        Those of `save_model`, and of any flavor's `log_model`, such as `registered_model_name`.
    """
    require_model(model)
    ids = {"gbdtlr.id": model.id, "gbdtlr.parent_id": model.parent_id}
    tags = {key: value for key, value in ids.items() if value} | (options.pop("tags", None) or {})
    return mlflow.models.Model.log(
        artifact_path=options.pop("artifact_path", None),
        flavor=sys.modules[__name__],
        name=name,
        tags=tags,
        model=model,
        **options,
    )


def save_model(
    model: Model,
    path: StrPath,
    *,
    signature: ModelSignature | None = None,
    input_example: Any = None,
    mlflow_model: Any = None,
    **options: Any,
) -> None:
    """Write a model to a new folder, in MLflow's layout.

    Parameters
    ----------
    signature
        One for MLflow to enforce. The default describes only the scores, and leaves the checking
        of input to `Scorer`.
    input_example
        A few rows, in any form that `Scorer` takes.
    options
        Passed to `mlflow.pyfunc.save_model`, such as `pip_requirements` or `metadata`.
    """
    import onnx

    from gbdtlr_export.onnx_export import to_onnx

    require_model(model)
    exported = export_form(model, sparse=False).description
    description = mlflow_model or mlflow.models.Model()
    description.signature = _signature(model) if signature is None else signature or None
    description.add_flavor(
        FLAVOR_NAME,
        data=f"data/{_FOLDER}/{_MODEL_FILE}",
        id=model.id,
        format=FORMAT_VERSION,
        columns=exported["columns"],
    )
    description.add_flavor(
        "onnx", data=f"data/{_FOLDER}/{_ONNX_FILE}", onnx_version=onnx.__version__
    )
    if input_example is not None and signature is None and "sparse" not in exported:
        input_example = _as_json_columns(model, input_example)
    if options.get("pip_requirements") is None and options.get("conda_env") is None:
        ours = f"gbdtlr-export[mlflow]=={version('gbdtlr-export')}"
        options["pip_requirements"] = [ours, *(options.pop("extra_pip_requirements", None) or ())]
    with TemporaryDirectory() as temporary:
        folder = Path(temporary, _FOLDER)
        folder.mkdir()
        save(model, folder / _MODEL_FILE)
        to_onnx(model, folder / _ONNX_FILE)
        mlflow.pyfunc.save_model(
            str(path),
            loader_module=__name__,
            data_path=str(folder),
            mlflow_model=description,
            input_example=input_example,
            **options,
        )


def load_model(model_uri: StrPath) -> Model:
    """Load a model from a folder or any MLflow URI, such as `models:/ctr@champion`."""
    with TemporaryDirectory() as temporary:
        folder = mlflow.artifacts.download_artifacts(str(model_uri), dst_path=temporary)
        flavors = mlflow.models.Model.load(folder).flavors
        if FLAVOR_NAME not in flavors:
            raise InputError(
                f"{model_uri} has the flavors {sorted(flavors)}, not {FLAVOR_NAME!r}. "
                "Load it with its own flavor, convert it, and log the result."
            )
        return load(Path(folder, flavors[FLAVOR_NAME]["data"]))


def _signature(model: Model) -> ModelSignature:
    """It has no inputs, since MLflow would enforce them.

    Typed columns would refuse the training frame itself (int64 counts, category columns, ids with
    nulls). Columns of any type would refuse Arrow tables and round 64-bit ids.
    """
    shape = (-1,) if model.outputs == 1 else (-1, model.outputs)
    return ModelSignature(outputs=Schema([TensorSpec(np.dtype(np.float64), shape)]))


def _as_json_columns(model: Model, example: Any) -> dict[str, list[Any]]:
    encoder = Encoder(model.schema)
    columns = encoder.decode(encoder.encode(example))
    return {
        name: [value if value == value else None for value in values.tolist()]
        for name, values in columns.items()
    }


class _PyFunc:
    def __init__(self, model: Model) -> None:
        self._model, self._scorer = model, Scorer(model)

    def get_raw_model(self) -> Model:
        return self._model

    def predict(self, data: Any, params: dict[str, Any] | None = None) -> Array:
        return self._scorer.predict(as_sent(data))


def _load_pyfunc(folder: str) -> _PyFunc:
    """What `mlflow.pyfunc.load_model` calls."""
    return _PyFunc(load(Path(folder, _MODEL_FILE)))
