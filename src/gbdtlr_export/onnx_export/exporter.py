"""`to_onnx`: checks the options, and assembles a graph's inputs, operators and metadata."""

from importlib.metadata import version
from typing import Literal, get_args

from google.protobuf.message import EncodeError
from onnx import ModelProto, helper

from gbdtlr_export.errors import InputError, UnsupportedError
from gbdtlr_export.files import StrPath, replacing
from gbdtlr_export.model import Model, require_model
from gbdtlr_export.model.export_form import export_form
from gbdtlr_export.onnx_export.description import METADATA_KEY, describe
from gbdtlr_export.onnx_export.graph import IR_VERSION, OPSETS, Graph
from gbdtlr_export.onnx_export.interface import Inputs
from gbdtlr_export.onnx_export.scores import add_scores

GraphKind = Literal["folded", "leaves", "one_hot"]
NumberType = Literal["float64", "float32"]
InputLayout = Literal["grouped", "columns"]


def to_onnx(
    model: Model,
    path: StrPath | None = None,
    *,
    graph: GraphKind = "folded",
    dtype: NumberType = "float64",
    inputs: InputLayout = "grouped",
    sparse: bool = False,
) -> ModelProto:
    """Export a model as an ONNX graph that takes raw values and uses standard operators only.

    Parameters
    ----------
    path
        Where to write the graph, if anywhere.
    graph
        "folded" is the fastest, and gives `prediction` and `raw`. "leaves" also gives the source
        library's leaf ids as `leaves`, and "one_hot" their one-hot encoding as well.
    dtype
        The type of numeric inputs. The graph is exact for the values that it is given, so with
        "float32" a caller's wider values are scored as they are rounded.
    inputs
        "grouped" gives the matrices `numeric`, `strings` and `integers`; "columns" gives a
        (rows, 1) input for each column.
    sparse
        Whether the inputs are only the columns that the model uses, and a client's records are
        sparse rows, which leave entries out. Past 1,000,000 columns that is always so.
    """
    require_model(model)
    for option, value, choices in (
        ("graph", graph, GraphKind),
        ("dtype", dtype, NumberType),
        ("inputs", inputs, InputLayout),
    ):
        if not isinstance(value, str) or value not in get_args(choices):
            raise InputError(f"{option} must be one of {get_args(choices)}, not {value!r}.")

    form = export_form(model, sparse)
    proto = ModelProto(
        ir_version=IR_VERSION,
        opset_import=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        producer_name="gbdtlr-export",
        producer_version=version("gbdtlr-export"),
    )
    proto.graph.name = graph
    builder = Graph(proto.graph)
    declared = Inputs(builder, form.model.schema, dtype, grouped=inputs == "grouped")
    add_scores(builder, form.model, declared, graph)
    proto.metadata_props.add(
        key=METADATA_KEY, value=describe(form, declared.tensor_names, graph, dtype)
    )
    if path is not None:
        with replacing(path) as draft:
            draft.write_bytes(_serialize(proto))
    return proto


def _serialize(proto: ModelProto) -> bytes:
    try:
        content: bytes = proto.SerializeToString()
        if len(content) < 2**31:
            return content
    except EncodeError:
        pass
    raise UnsupportedError("The graph is past ONNX's limit of 2 GB. Use Scorer, or fewer leaves.")
