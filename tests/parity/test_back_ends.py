import json

import numpy as np
import pytest
from onnx import numpy_helper

import gbdtlr_export as gx
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.measures.tolerances import largest_error
from gbdtlr_export.parity import check_back_ends
from tests.support.random_models import edge_rows, random_model


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_back_ends_agree_with_the_reference(outputs):
    model = random_model(outputs, outputs=outputs, categories=8)
    report = check_back_ends(model, Encoder(model.schema).decode(edge_rows(model, 200)))
    assert report.ok, report
    assert (report.data_rows, report.leaf_coverage) == (200, 1)
    names = [engine["name"] for engine in json.loads(json.dumps(report.to_dict()))["engines"]]
    assert names == ["Scorer", "ONNX folded", "ONNX leaves", "ONNX one_hot"]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_given_graph(tmp_path, dtype):
    model = random_model(0, categories=8)
    gx.to_onnx(model, tmp_path / "model.onnx", graph="leaves", dtype=dtype, inputs="columns")
    X = Encoder(model.schema).decode(edge_rows(model, 200))
    report = check_back_ends(model, X, tmp_path / "model.onnx")
    assert report.ok, report
    assert [engine.name for engine in report.engines] == ["Scorer", "ONNX leaves"]


def test_the_graph_of_another_model():
    report = check_back_ends(random_model(0), exported=gx.to_onnx(random_model(1)))
    assert not report.ok
    assert "holds another model" in str(report)


def test_a_graph_that_was_altered_behind_its_id():
    model = random_model(0, categories=8)
    graph = gx.to_onnx(model, graph="leaves")
    attributes = (attribute for node in graph.graph.node for attribute in node.attribute)
    tensor = next(a.t for a in attributes if a.name == "nodes_values_as_tensor")
    lowered = np.nextafter(numpy_helper.to_array(tensor), -np.inf)
    tensor.CopyFrom(numpy_helper.from_array(lowered, tensor.name))
    report = check_back_ends(model, exported=graph)
    assert [engine.ok for engine in report.engines] == [True, False]
    assert report.mismatches[0].engine == "ONNX leaves"


def test_nan_and_other_shapes_are_never_close():
    ones = np.ones(3)
    assert largest_error(np.array([1, np.nan, 1]), ones) == np.inf
    assert largest_error(np.ones((3, 2)), ones) == np.inf
    assert largest_error(ones * np.inf, ones * np.inf) == 0
    assert largest_error(ones * 202, ones * 200) == 0.01
