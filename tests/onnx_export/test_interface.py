"""Inputs, metadata, feeds and errors."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
from scipy import sparse

from gbdtlr_export import GbdtlrError, onnx_feed, to_onnx
from gbdtlr_export.onnx_export import open_session, read_description, run_onnx, run_self_test
from gbdtlr_export.onnx_export.description import escaped
from tests.support.onnx_models import awkward_models
from tests.support.random_models import random_model

RECORD = {"unused": 9, "code": None, "user": 2**63 - 1, "count": 2, "site": "点击", "price": 0.1}


def test_grouped_inputs_list_every_column_by_kind():
    feed = onnx_feed(to_onnx(random_model(0)), [RECORD, RECORD | {"site": None, "user": None}])
    np.testing.assert_array_equal(feed.pop("numeric"), [[0.1, 2, np.nan, 9]] * 2, strict=True)
    assert {name: array.tolist() for name, array in feed.items()} == {
        "strings": [["点击"], [""]],
        "integers": [[2**63 - 1], [-(2**63)]],
    }


def test_proto_path_and_session_give_the_same_feed(tmp_path):
    exported = to_onnx(random_model(0), tmp_path / "model.onnx", inputs="columns", dtype="float32")
    visitor_and_ads = RECORD | {"price": [1, 1e300]}
    for form in (exported, tmp_path / "model.onnx", open_session(exported)):
        feed = onnx_feed(form, visitor_and_ads)
        assert feed["price"].tolist() == [[1], [np.inf]]
        assert feed["site"].tolist() == [["点击"]] * 2


def test_stand_ins_avoid_categories_and_input_names_avoid_clashes():
    model = awkward_models()["odd values"]
    exported = to_onnx(model, inputs="columns")
    feed = onnx_feed(exported, [dict.fromkeys(model.feature_names)])
    assert {name: array.item() for name, array in feed.items()} == {
        "input_1": "??",
        "input_2": -(2**63) + 1,
        "input_3": "",
        "input_0": "",
    }
    assert run_self_test(exported)


def test_the_graph_knows_escaped_spellings():
    model, words = awkward_models()["odd values"], ["a\0b", "😀", "nobody"]
    rest = dict.fromkeys(model.feature_names)
    plain, spelled = (
        run_onnx(to_onnx(model), rest | {"raw": texts})["raw"].ravel().tolist()
        for texts in (words, list(map(escaped, words)))
    )
    assert plain == spelled
    assert len(set(plain)) == 3


@pytest.mark.parametrize(("absent_is_missing", "absent"), [(False, 0), (True, np.nan)])
def test_sparse_input(absent_is_missing, absent):
    model = awkward_models()["few codes"]
    model = replace(model, schema=replace(model.schema, absent_is_missing=absent_is_missing))
    feed = onnx_feed(to_onnx(model), sparse.csr_array([[0, 2.0]]))
    np.testing.assert_array_equal(feed["numeric"], [[absent, 2]])


def test_description_survives_javascript():
    model = replace(random_model(0), classes=(1, 2**60))
    text = to_onnx(model).metadata_props[0].value
    description = json.loads(text, parse_int=lambda digits: int(float(digits)))
    assert description == read_description(to_onnx(model))
    assert (description["model_id"], description["classes"]) == (model.id, [1, str(2**60)])


def test_self_test_notices_a_changed_graph():
    exported = to_onnx(random_model(0))
    next(node for node in exported.graph.node if node.op_type == "Sigmoid").op_type = "Tanh"
    assert not run_self_test(exported)


@pytest.mark.parametrize("option", ["graph", "dtype", "inputs"])
def test_an_unknown_option_writes_nothing(option, tmp_path):
    with pytest.raises(GbdtlrError, match=f"{option} must be one of"):
        to_onnx(random_model(0), tmp_path / "model.onnx", **{option: "other"})
    assert not list(tmp_path.iterdir())


def test_what_is_not_ours_is_refused(tmp_path):
    (tmp_path / "text.onnx").write_text("hello, world")
    causes = {
        "no readable 'gbdtlr' metadata": onnx.ModelProto(),
        "not an ONNX file": tmp_path / "text.onnx",
        "Cannot read": tmp_path / "absent.onnx",
        "not a Model": random_model(0),
    }
    for cause, exported in causes.items():
        with pytest.raises(GbdtlrError, match=cause):
            onnx_feed(exported, [RECORD])
    with pytest.raises(GbdtlrError, match="convert"):
        to_onnx("model.txt")


def test_bad_data_names_its_column():
    exported = to_onnx(random_model(0))
    for frame in (
        pd.DataFrame([RECORD]).drop(columns="site"),
        pd.DataFrame([RECORD | {"site": 1}]),
    ):
        with pytest.raises(GbdtlrError, match="'site'"):
            onnx_feed(exported, frame)
