"""Feeding and running an exported graph from Python."""

import os
from typing import Any

import numpy as np
from onnx import ModelProto

from gbdtlr_export.errors import ModelError
from gbdtlr_export.inputs.binding import bind
from gbdtlr_export.measures.tolerances import ONNX_TOLERANCE, largest_error
from gbdtlr_export.model import Column, Schema
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.schema import SMALLEST_ID
from gbdtlr_export.onnx_export.description import read_description
from gbdtlr_export.onnx_export.interface import element_type


def onnx_feed(exported: Any, X: Any) -> dict[str, Array]:
    """The arrays for `InferenceSession.run`, from data in any form that `Scorer` takes.

    `exported` is what `to_onnx` returned, its path or a session. A path is read on every call.
    """
    description = read_description(exported)
    columns = description["columns"]
    schema = Schema(
        tuple(map(_bare_column, columns)), description["named"], description["absent_is_missing"]
    )
    table = bind(schema, X)
    carried: dict[str, list[int]] = {}
    for position, column in enumerate(columns):
        carried.setdefault(column["input"], []).append(position)

    feed = {}
    for name, positions in carried.items():
        dtype = element_type(columns[positions[0]]["kind"], description["dtype"])
        feed[name] = np.empty((table.rows, len(positions)), dtype)
        with np.errstate(over="ignore"):  # beyond float32 is infinite
            for place, position in enumerate(positions):
                feed[name][:, place] = table.values(position)
    return feed


def open_session(exported: Any) -> Any:
    """An ONNX Runtime session on an exported graph. A session is returned as it is."""
    import onnxruntime

    read_description(exported)
    if isinstance(exported, onnxruntime.InferenceSession):
        return exported
    source = (
        exported.SerializeToString() if isinstance(exported, ModelProto) else os.fspath(exported)
    )
    try:
        return onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors have no closer base
        raise ModelError(f"ONNX Runtime cannot load the model: {error}") from error


def run_onnx(exported: Any, X: Any) -> dict[str, Array]:
    """All of an exported graph's outputs, by name."""
    session = open_session(exported)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, onnx_feed(session, X)), strict=True))


def run_self_test(exported: Any) -> bool:
    """Whether the graph gives the scores that its metadata expects for the rows held there."""
    session = open_session(exported)
    description = read_description(session)
    test, columns = description["self_test"], description["columns"]
    data = {
        column["name"]: [
            int(row[at]) if column["kind"] == "integer" and row[at] is not None else row[at]
            for row in test["rows"]
        ]
        for at, column in enumerate(columns)
    }
    outputs = run_onnx(session, data)
    return all(
        largest_error(outputs[name], np.array(test[name])) <= ONNX_TOLERANCE
        for name in ("prediction", "raw")
    )


def _bare_column(column: dict[str, Any]) -> Column:
    """A column that knows just those categories that decide its stand-in for missing values."""
    taken: Any = ()
    if column["kind"] == "string":
        taken = ("?" * length for length in range(len(column["missing"])))
    elif column["kind"] == "integer":
        taken = range(SMALLEST_ID, int(column["missing"]))
    return Column(column["name"], column["kind"], tuple(taken))
