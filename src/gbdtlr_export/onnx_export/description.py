"""The `gbdtlr` metadata entry: all that a client in any language needs to feed a graph."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto

from gbdtlr_export.errors import InputError, ModelError
from gbdtlr_export.file_kinds import kind_at
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.model import Model, reference
from gbdtlr_export.model.export_form import ExportForm
from gbdtlr_export.model.landmarks import self_test_rows

METADATA_KEY = "gbdtlr"
FORMAT = 1


def describe(form: ExportForm, tensor_names: list[str], graph: str, dtype: str) -> str:
    """The entry's JSON. Ids are written as text, since JavaScript would round them."""
    model, description = form.model, {"format": FORMAT, **form.description}
    entries = zip(description["columns"], model.schema.columns, tensor_names, strict=True)
    for entry, column, tensor in entries:
        entry["input"] = tensor
        if column.kind != "numeric":
            entry["missing"] = str(column.stand_in)
        if column.kind == "string" and (
            texts := [*column.number_categories, *column.interval_categories.values()]
        ):
            entry["numbers_and_intervals"] = texts
    description |= {
        "graph": graph,
        "dtype": dtype,
        "named": bool(model.schema.named),
        "absent_is_missing": bool(model.schema.absent_is_missing),
        "self_test": _self_test(model, dtype),
    }
    return json.dumps(description, allow_nan=False, separators=(",", ":"))


def read_description(exported: Any) -> dict[str, Any]:
    """The description in an exported graph, given as the proto, its path or a session."""
    if hasattr(exported, "get_modelmeta"):
        entries = exported.get_modelmeta().custom_metadata_map
    else:
        proto = exported if isinstance(exported, ModelProto) else _read_proto(exported)
        entries = {entry.key: entry.value for entry in proto.metadata_props}
    try:
        description: dict[str, Any] = json.loads(entries[METADATA_KEY])
        version = description["format"]
    except (KeyError, TypeError, ValueError):
        raise ModelError(
            "This ONNX model has no readable 'gbdtlr' metadata. Export it with to_onnx."
        ) from None
    if version != FORMAT:
        raise ModelError(
            f"This ONNX model's metadata has format {version}, and this release reads {FORMAT}. "
            "Upgrade gbdtlr-export."
        )
    return description


def escaped(text: str) -> str:
    """A second spelling, known to the graph, for text that some language bindings would mangle.

    C strings end at NUL, and Java's native interface does not write UTF-8 beyond U+FFFF.
    """
    if "\0" in text or (not text.isascii() and max(text) > "\uffff"):
        return "\x1b" + text.encode().hex()
    return text


def _read_proto(path: object) -> ModelProto:
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"Expected an ONNX model, its path or a session, not a {type(path).__name__}."
        )
    try:
        return onnx.load_model_from_string(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except DecodeError:
        if ours := {"saved": "a saved model", "native": "a native library"}.get(
            kind_at(path) or ""
        ):
            raise ModelError(f"{path} is {ours}, not an ONNX file. `to_onnx` writes one.") from None
        raise ModelError(f"{path} is not an ONNX file, or it is damaged.") from None


def _self_test(model: Model, dtype: str) -> dict[str, Any]:
    rows = self_test_rows(model)
    largest = np.finfo(dtype).max
    rows = rows.clip(-largest, largest).astype(dtype).astype(np.float64)
    raw = reference.predict_raw(model, rows)
    expected = {"prediction": reference.predict(model, rows, raw), "raw": raw}
    fits_json = np.isfinite(np.hstack(list(expected.values()))).all(axis=1)
    values = Encoder(model.schema).decode(rows[fits_json])
    columns = []
    for column in model.schema.columns:
        write = float if column.kind == "numeric" else str
        columns.append([None if v is None or v != v else write(v) for v in values[column.name]])
    scores = {name: found[fits_json].tolist() for name, found in expected.items()}
    return {"rows": list(zip(*columns, strict=True))} | scores
