"""Feeding and running an exported graph from Python."""

import os
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from onnx import ModelProto

from gbdtlr_export.errors import ModelError
from gbdtlr_export.inputs.binding import BoundTable
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.measures.tolerances import ONNX_TOLERANCE, largest_error
from gbdtlr_export.model import Column, Kind, Schema
from gbdtlr_export.model.arrays import Array, batch_bounds
from gbdtlr_export.model.schema import SMALLEST_ID
from gbdtlr_export.onnx_export.columns_in_use import ColumnsInUse
from gbdtlr_export.onnx_export.description import METADATA_KEY, read_description
from gbdtlr_export.onnx_export.interface import GROUP_NAMES, element_type


class _Feeder:
    """What `onnx_feed` works out from a graph's description. For a wide graph that is slow."""

    def __init__(self, description: dict[str, Any]) -> None:
        columns = description["columns"]
        named, absent_is_missing = description["named"], description["absent_is_missing"]
        self._in_use = ColumnsInUse(description) if "sparse" in description else None
        named = named or self._in_use is not None  # `ColumnsInUse` does what goes by position
        schema = Schema(tuple(map(_bare_column, columns)), named, absent_is_missing)
        self._encoder, self._dtype = Encoder(schema), description["dtype"]
        self._positions = {kind: np.array(schema.positions(kind)) for kind in GROUP_NAMES}
        # For each input, the kind of its columns and where they are among those of that kind.
        self._inputs: dict[str, tuple[Kind, slice]] = {}
        for kind, positions in self._positions.items():
            for place, position in enumerate(positions):
                name = columns[position]["input"]
                start = self._inputs[name][1].start if name in self._inputs else place
                self._inputs[name] = kind, slice(start, place + 1)

    def feed(self, X: Any) -> dict[str, Array]:
        table = self._encoder.bind(self._in_use.of(X) if self._in_use else X)
        matrices = {kind: self._matrix(table, kind) for kind in self._positions}
        return {
            name: np.ascontiguousarray(matrices[kind][:, places])
            for name, (kind, places) in self._inputs.items()
        }

    def _matrix(self, table: BoundTable, kind: Kind) -> Array:
        positions = self._positions[kind]
        matrix = np.empty((table.rows, len(positions)), element_type(kind, self._dtype))
        if kind != "numeric":
            for place, position in enumerate(positions):
                matrix[:, place] = table.values(position)
        elif len(positions):
            # Numbers are their own encoding, so all their columns are read in one step.
            with np.errstate(over="ignore"):  # beyond float32 is infinite
                for start, stop in batch_bounds(table.rows, table.run_rows):
                    matrix[start:stop] = table.encode(start, stop).take(positions, axis=1)
        return matrix


_SESSION_FEEDERS: WeakKeyDictionary[Any, _Feeder] = WeakKeyDictionary()


@lru_cache(maxsize=8)
def _feeder_for(description: str) -> _Feeder:
    proto = ModelProto(metadata_props=[{"key": METADATA_KEY, "value": description}])
    return _Feeder(read_description(proto))


def onnx_feed(exported: Any, X: Any) -> dict[str, Array]:
    """The arrays for `InferenceSession.run`, from data in any form that `Scorer` takes.

    `exported` is what `to_onnx` returned, its path or a session. A session is the quickest, and
    a path is read on every call.
    """
    if isinstance(exported, ModelProto):
        entries = {entry.key: entry.value for entry in exported.metadata_props}
        feeder = _feeder_for(entries.get(METADATA_KEY, ""))
    elif not hasattr(exported, "get_modelmeta"):
        feeder = _Feeder(read_description(exported))
    elif exported in _SESSION_FEEDERS:
        feeder = _SESSION_FEEDERS[exported]
    else:
        feeder = _SESSION_FEEDERS[exported] = _Feeder(read_description(exported))
    return feeder.feed(X)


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
    """A column that knows just those categories that decide how a value is spelled."""
    taken: Any = ()
    if column["kind"] == "string":
        taken = ["?" * length for length in range(len(column["missing"]))]
        taken += column.get("numbers_and_intervals", ())
    elif column["kind"] == "integer":
        taken = range(SMALLEST_ID, int(column["missing"]))
    return Column(column["name"], column["kind"], tuple(taken))
