"""Importing this module teaches skl2onnx to convert `GBDTLRClassifier`. It needs that extra.

A `Pipeline` with preprocessing ahead of the classifier then exports as one graph, with skl2onnx's
usual outputs. For exact scores give it float64 input: its float32 scalers move values across
thresholds.
"""

from collections import defaultdict
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto, helper
from skl2onnx import update_registered_converter
from skl2onnx.common import data_types

from gbdtlr_export.conversion import convert
from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.names import check_width, locate
from gbdtlr_export.model import Column, Kind
from gbdtlr_export.onnx_export import to_onnx
from gbdtlr_export.onnx_export.graph import OPSETS, Graph
from gbdtlr_export.onnx_export.interface import GROUP_NAMES
from gbdtlr_export.training import GBDTLRClassifier

_FLOATS = data_types.DoubleTensorType, data_types.FloatTensorType


class _Origin(NamedTuple):
    """Where a column of the schema comes from: one of skl2onnx's variables, and a place in it."""

    column: Column
    variable: Any
    place: int


def _declare_outputs(operator: Any) -> None:
    labels, rows = _labels(operator.raw_operator), operator.inputs[0].get_first_dimension()
    is_text = labels.dtype == object
    label_type = data_types.StringTensorType if is_text else data_types.Int64TensorType
    operator.outputs[0].type = label_type([rows])
    # ZipMap, which skl2onnx appends by default, takes float32 only.
    zipmap = operator.scope_inst.get_options(operator.raw_operator, {"zipmap": True})["zipmap"]
    score_type = data_types.FloatTensorType if zipmap is True else data_types.DoubleTensorType
    operator.outputs[1].type = score_type([rows, len(labels)])


def _convert(scope: Any, operator: Any, container: Any) -> None:
    for domain, needed in OPSETS.items():
        if container.target_opset_any_domain(domain) < needed:
            raise InputError(f"GBDTLRClassifier needs newer operators. Pass target_opset={OPSETS}.")
    model = convert(operator.raw_operator)
    outer = {variable.full_name: variable.full_name for variable in operator.inputs}

    before = Graph(GraphProto())
    origins = _find_origins(operator.raw_operator, operator.inputs)
    matrices = {
        name: _matrix(before, kind, own)
        for kind, name in GROUP_NAMES.items()
        if (own := [origin for origin in origins if origin.column.kind == kind])
    }
    fed = _splice(before.proto, outer, scope, container)
    inner = to_onnx(model).graph
    scores = _splice(
        inner, {name: fed[tensor] for name, tensor in matrices.items()}, scope, container
    )

    after = Graph(GraphProto())
    wants_raw = container.get_options(operator.raw_operator, {"raw_scores": False})["raw_scores"]
    found, raw = "raw" if wants_raw else "prediction", "raw"
    if model.outputs == 1:
        raw = after.join([after.apply("Neg", "raw"), "raw"])
        found = raw if wants_raw else after.join([after.apply("Sub", 1.0, found), found])
    if isinstance(operator.outputs[1].type, data_types.FloatTensorType):
        found = after.cast(found, np.float32)
    likeliest = after.apply("ArgMax", raw, axis=1, keepdims=0)
    results = after.apply("Gather", _labels(operator.raw_operator), likeliest), found
    names = _splice(
        after.proto, {name: scores[name] for name in ("raw", "prediction")}, scope, container
    )
    for result, variable in zip(results, operator.outputs, strict=True):
        container.add_node("Identity", names[result], variable.full_name)


def _labels(classifier: Any) -> Any:
    """The class labels as skl2onnx has them: text or int64."""
    labels = np.asarray(classifier.classes_.tolist())
    return labels.astype(object if labels.dtype.kind == "U" else np.int64)


def _find_origins(classifier: Any, variables: Any) -> list[_Origin]:
    """Bind one input per column by name, and anything else by position."""
    schema, width = classifier.schema_, classifier.n_features_in_
    if any(len(variable.type.shape) != 2 for variable in variables):
        raise InputError("GBDTLRClassifier needs inputs of shape [None, columns].")
    offered = [(v, place) for v in variables for place in range(v.type.shape[1] or 0)]
    if len(variables) == 1 and not offered:  # skl2onnx does not always know a step's width
        offered = [(variables[0], place) for place in range(width)]
    names = [variable.raw_name for variable in variables]
    if schema.named and len(offered) == len(variables) and set(names) & set(schema.names):
        offered = [offered[at] for at in locate(schema, names, ()) if at is not None]
    elif classifier.left_out_ and len(offered) == width:
        by_name = dict(zip(classifier.feature_names_in_, offered, strict=True))
        offered = [by_name[name] for name in schema.names]
    check_width(schema, len(offered))
    return [_Origin(column, *where) for column, where in zip(schema.columns, offered, strict=True)]


def _matrix(graph: Graph, kind: Kind, origins: list[_Origin]) -> str:
    parts = []
    for variable, grouped in groupby(origins, lambda origin: origin.variable):
        columns, _, places = zip(*grouped, strict=True)
        if isinstance(variable.type, data_types.StringTensorType) != (kind == "string"):
            raise InputError(
                f"Column {columns[0].name!r} is {kind}, but skl2onnx offers it a "
                f"{type(variable.type).__name__}. Give each column an input of its own type."
            )
        part = values = graph.columns(variable.full_name, places)
        if kind != "string":
            part = graph.cast(values, np.float64 if kind == "numeric" else np.int64)
        if kind == "integer" and isinstance(variable.type, _FLOATS):
            stand_ins = [column.stand_in for column in columns]
            part = graph.apply("Where", graph.apply("IsNaN", values), stand_ins, part)
        parts.append(part)
    return graph.join(parts)


def _splice(graph: GraphProto, given: dict[str, str], scope: Any, container: Any) -> dict[str, str]:
    """Copy a graph in under fresh names, but for those `given`. Returns the new names."""
    names = defaultdict(lambda: scope.get_unique_variable_name("gbdtlr"), given)
    for tensor in graph.initializer:
        content = tensor if tensor.raw_data else tensor.string_data
        container.add_initializer(names[tensor.name], tensor.data_type, tensor.dims, content)
    for node in graph.node:
        container.add_node(
            node.op_type,
            [names[name] for name in node.input],
            [names[name] for name in node.output],
            op_domain=node.domain,
            op_version=OPSETS[node.domain],
            name=scope.get_unique_operator_name(node.op_type),
            **{item.name: helper.get_attribute_value(item) for item in node.attribute},
        )
    return names


update_registered_converter(
    GBDTLRClassifier,
    "GBDTLRClassifier",
    _declare_outputs,
    _convert,
    options={
        "zipmap": [True, False, "columns"],
        "output_class_labels": [True, False],
        "nocl": [False],
        "raw_scores": [True, False],
    },
)
