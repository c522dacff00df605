"""The graph's inputs: which tensor carries each column."""

from itertools import count
from typing import Any

import numpy as np

from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Kind, Schema
from gbdtlr_export.onnx_export.description import escaped
from gbdtlr_export.onnx_export.graph import NAMESPACE, Graph

GROUP_NAMES: dict[Kind, str] = {"numeric": "numeric", "string": "strings", "integer": "integers"}
_OUTPUT_NAMES = ("prediction", "raw", "leaves", "one_hot")


class Inputs:
    """Declares every column of a schema as input, and offers the columns of a kind as one matrix.

    Attributes
    ----------
    tensor_names
        For each column, the name of its input.
    """

    def __init__(self, graph: Graph, schema: Schema, dtype: str, grouped: bool) -> None:
        self._graph, self._schema, self._dtype = graph, schema, dtype
        self._matrices: dict[Kind, str] = {}
        self._places = {
            position: place
            for kind in GROUP_NAMES
            for place, position in enumerate(schema.positions(kind))
        }
        kinds = [column.kind for column in schema.columns]
        self._numbers = schema.positions("numeric")
        if grouped:
            self.tensor_names = [GROUP_NAMES[kind] for kind in kinds]
            declared = [(name, kind, kinds.count(kind)) for kind, name in GROUP_NAMES.items()]
        else:
            self.tensor_names = _input_names(schema.names)
            declared = [
                (name, kind, 1) for name, kind in zip(self.tensor_names, kinds, strict=True)
            ]
        for name, kind, width in declared:
            if width:
                graph.add_input(name, element_type(kind, dtype), width)

    @property
    def number_count(self) -> int:
        return len(self._numbers)

    def add_numbers(self, columns: list[int], tensor: str) -> None:
        """Append derived columns to the numeric matrix, before any tree reads that."""
        given = [self.matrix("numeric")] if self._numbers else []
        self._matrices["numeric"] = self._graph.join([*given, tensor])
        self._places |= {column: place for place, column in enumerate(columns, self.number_count)}
        self._numbers += columns

    def place(self, position: int) -> int:
        """Where a column is in the matrix of its kind."""
        return self._places[position]

    def matrix(self, kind: Kind) -> str:
        """All columns of a kind. Numbers are float64, which holds any float32 exactly."""
        if kind not in self._matrices:
            names = dict.fromkeys(self.tensor_names[at] for at in self._schema.positions(kind))
            matrix = self._graph.join(list(names))
            if kind == "numeric" and self._dtype != "float64":
                matrix = self._graph.cast(matrix, np.float64)
            self._matrices[kind] = matrix
        return self._matrices[kind]

    @lazy
    def negated(self) -> str:
        """All numeric columns, negated."""
        return self._graph.apply("Neg", self.matrix("numeric"))

    def any_matrix(self) -> str:
        """A matrix of zeros as tall as the batch: even trees without a split need an input."""
        shape = self._graph.apply("Shape", self.tensor_names[0])
        return self._graph.cast(self._graph.apply("ConstantOfShape", shape), np.float64)

    def numbers(self, positions: list[int]) -> str:
        """A matrix of these numeric columns."""
        if positions == self._numbers:
            return self.matrix("numeric")
        return self._graph.columns(self.matrix("numeric"), [self.place(at) for at in positions])


def element_type(kind: Kind, dtype: str) -> Any:
    return {"numeric": dtype, "string": object, "integer": np.int64}[kind]


def _input_names(columns: tuple[str, ...]) -> list[str]:
    """Each column's own name, unless a graph or a runtime cannot take it."""
    taken = set(columns)
    spare = (name for serial in count() if (name := f"input_{serial}") not in taken)
    return [
        next(spare)
        if name in ("", *_OUTPUT_NAMES) or name.startswith(NAMESPACE) or escaped(name) != name
        else name
        for name in columns
    ]
