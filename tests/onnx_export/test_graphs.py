"""Every graph against the reference evaluator, on all that a model can hold."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.model import (
    Column,
    Feature,
    ForestBuilder,
    Model,
    Regression,
    Schema,
    Tree,
    reference,
)
from gbdtlr_export.onnx_export import run_onnx, run_self_test, to_onnx
from tests.support.exactness import ONNX, assert_exact
from tests.support.onnx_models import GRAPHS, awkward_models
from tests.support.random_models import edge_rows, random_model


def assert_faithful(model, rows=None, **options):
    rows = edge_rows(model) if rows is None else rows
    exported = to_onnx(model, **options)
    onnx.checker.check_model(exported, full_check=True)
    outputs = run_onnx(exported, Encoder(model.schema).decode(rows))
    assert_exact(outputs["raw"], reference.predict_raw(model, rows), ONNX)
    assert_exact(outputs["prediction"], reference.predict(model, rows), ONNX)
    if options.get("graph", "folded") != "folded":
        np.testing.assert_array_equal(outputs["leaves"], reference.predict_leaves(model, rows))
    return exported, outputs


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("seed", range(8))
def test_random_models(seed, graph):
    link = ("sigmoid", "softmax", "identity", "exp")[seed % 4]
    outputs = 3 if link == "softmax" or seed == 6 else 1
    model = random_model(
        seed, outputs=outputs, link=link, terms=seed in (1, 2, 4, 7), tables=seed > 2
    )
    model = replace(model, extra_trees=seed % 3, link_scale=1 + seed // 4 * 1.5)
    exported, _ = assert_faithful(model, graph=graph)
    assert run_self_test(exported)


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("name", awkward_models())
def test_awkward_models(name, graph):
    assert_faithful(awkward_models()[name], graph=graph)


@pytest.mark.parametrize("graph", GRAPHS)
def test_float32_columns_are_exact_for_float32_values(graph):
    model = random_model(0)
    with np.errstate(over="ignore"):
        on = edge_rows(model).astype(np.float32)
    beside = [np.nextafter(on, np.float32(way)) for way in (-np.inf, np.inf)]
    is_number = [column.kind == "numeric" for column in model.schema.columns]
    rows = np.vstack([np.where(is_number, near, on) for near in (on, *beside)])
    exported, _ = assert_faithful(model, rows, graph=graph, dtype="float32", inputs="columns")
    assert [given.name for given in exported.graph.input] == list(model.feature_names)
    assert exported.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    assert run_self_test(exported)


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("size", [1e-3, 1e3, 2e5, 1e12, 1e60])
def test_folded_regression_keeps_more_than_float32(size, outputs):
    model = random_model(1, trees=30, outputs=outputs, link="identity", terms=False)
    weights = model.regression.weights * size
    model = replace(model, regression=replace(model.regression, weights=weights))
    _, found = assert_faithful(model)
    error = abs(found["raw"] - reference.predict_raw(model, edge_rows(model))).max()
    assert error <= max(1e-9, size * 1e-14)


def test_one_hot_columns_go_by_tree_and_leaf_id():
    model = replace(random_model(2), extra_trees=2)
    _, outputs = assert_faithful(model, graph="one_hot")
    ids = np.split(model.forest.leaf_ids, model.forest.leaf_offsets[1:-1])
    expected = [
        leaves[:, None] == np.sort(known)
        for leaves, known in zip(outputs["leaves"].T, ids, strict=False)
    ]
    np.testing.assert_array_equal(outputs["one_hot"], np.hstack(expected))


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("outputs", [1, 3])
def test_empty_batch(graph, outputs):
    model = random_model(3, outputs=outputs)
    found = run_onnx(
        to_onnx(model, graph=graph), Encoder(model.schema).decode(edge_rows(model)[:0])
    )
    assert found["prediction"].shape == (0, outputs)


def test_folded_graph_drops_what_weighs_zero():
    model = random_model(4, trees=40)
    weights = model.regression.weights.copy()
    weights[1 + model.forest.leaf_offsets[2] :] = 0
    sparse = replace(model, regression=replace(model.regression, weights=weights))
    sizes = [assert_faithful(each)[0].graph.ByteSize() for each in (sparse, model)]
    assert sizes[0] < sizes[1] / 3


@pytest.mark.parametrize(
    ("name", "operator", "uses"),
    [
        ("numbers negated", "Neg", 1),
        ("several stages", "Neg", 1),
        ("whole codes", "GatherElements", 1),
        ("few codes", "GatherElements", 0),
        ("float32 codes", "Floor", 1),
        ("far codes", "TreeEnsembleRegressor", 2),
        ("shared words", "LabelEncoder", 2),
    ],
)
def test_awkward_models_take_the_paths_that_they_are_meant_to(name, operator, uses):
    nodes = to_onnx(awkward_models()[name]).graph.node
    assert [node.op_type for node in nodes].count(operator) == uses


def test_a_chain_of_thousands_of_splits():
    depth, builder = 3000, ForestBuilder()
    nodes = np.arange(2 * depth + 1)
    left = np.where((nodes % 2 == 0) & (nodes < 2 * depth), nodes + 1, -1)
    feature = builder.add_feature(Feature.number(0))
    builder.add_tree(Tree(left, left + (left > 0), feature, nodes / 2, False, nodes))
    weights = np.arange(depth + 2.0)[:, None]
    model = Model(Schema((Column("a"),)), builder.build(), Regression(weights), "identity")
    assert_faithful(model, graph="leaves")


def test_only_nodes_that_every_runtime_gets_right_are_written():
    exported = to_onnx(random_model(5))
    assert exported.ir_version == 8
    assert {(o.domain, o.version) for o in exported.opset_import} == {("", 17), ("ai.onnx.ml", 3)}
    attributes = [a for node in exported.graph.node for a in node.attribute]
    modes = {mode for a in attributes if a.name == "nodes_modes" for mode in a.strings}
    assert modes == {b"LEAF", b"BRANCH_LEQ"}


def test_same_model_gives_same_bytes():
    first, second = (to_onnx(random_model(6)).SerializeToString() for _ in range(2))
    assert first == second
