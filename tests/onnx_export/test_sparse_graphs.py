"""Graphs whose inputs are only the columns in use."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gbdtlr_export as gx
from gbdtlr_export.model import export_form
from gbdtlr_export.onnx_export import read_description, run_onnx, run_self_test
from tests.support.hashed import LIBRARIES, hashed_booster
from tests.support.random_models import random_model


@pytest.mark.parametrize("options", [{}, {"graph": "leaves", "inputs": "columns"}])
@pytest.mark.parametrize("library", LIBRARIES)
def test_scores_are_the_librarys(library, options):
    trees, rows = hashed_booster(library)
    model = gx.convert(trees)
    exported = gx.to_onnx(model, sparse=True, **options)
    found = run_onnx(exported, rows)["prediction"][:, 0]
    assert_allclose(found, trees.predict_proba(rows)[:, 1], atol=1e-6)
    assert run_self_test(exported)
    assert gx.verify(model, trees, rows, exported=exported).ok
    assert [
        each["position"] for each in read_description(exported)["columns"]
    ] == model.columns_read


def test_dense_rows_bind_by_position_and_tables_by_name():
    trees, rows = hashed_booster("lightgbm")
    model, dense = gx.convert(trees), rows[:9].toarray()
    exported = gx.to_onnx(model, sparse=True)
    in_use = pd.DataFrame(dense, columns=model.feature_names).iloc[:, model.columns_read[::-1]]
    for data in (dense, dense.tolist(), rows[:9].tocoo(), in_use, in_use.to_dict("records")):
        assert_array_equal(gx.onnx_feed(exported, data)["numeric"], dense[:, model.columns_read])
    for data in (rows[:0], []):
        assert gx.onnx_feed(exported, data)["numeric"].shape == (0, len(model.columns_read))
    for refused in (in_use.to_numpy(), rows[:, :-1], np.hstack([dense, dense])):
        with pytest.raises(gx.InputError, match="but the model expects 256"):
            gx.onnx_feed(exported, refused)
    with pytest.raises(gx.InputError, match="has no column"):
        gx.onnx_feed(exported, in_use.add_prefix("other"))


@pytest.mark.parametrize("label", ["{}", "f{}", "x{}"])
def test_a_whole_frame_binds_by_position_whatever_its_labels(label):
    trees, rows = hashed_booster("lightgbm")
    exported = gx.to_onnx(gx.convert(trees), sparse=True)
    frame = pd.DataFrame(rows.toarray(), columns=[label.format(at + 1) for at in range(256)])
    found = run_onnx(exported, frame)["prediction"][:, 0]
    assert_allclose(found, trees.predict_proba(rows)[:, 1], atol=1e-6)
    with pytest.raises(gx.InputError, match="those names in other positions"):
        gx.onnx_feed(exported, frame.set_axis([f"x{255 - at}" for at in range(256)], axis=1))


def test_xgboost_takes_a_batch_that_ends_early():
    trees, rows = hashed_booster("xgboost")
    short, whole = rows[:, :100], rows[:, :100]
    whole.resize(rows.shape)
    found = run_onnx(gx.to_onnx(gx.convert(trees), sparse=True), short)["prediction"][:, 0]
    assert_allclose(found, trees.predict_proba(whole)[:, 1], atol=1e-6)


def test_only_a_model_past_the_limit_is_sparse_unasked(monkeypatch):
    model = gx.convert(hashed_booster("lightgbm")[0])
    monkeypatch.setattr(export_form, "MOST_FIELDS", 256)
    assert "sparse" not in read_description(gx.to_onnx(model))
    monkeypatch.setattr(export_form, "MOST_FIELDS", 255)
    assert read_description(gx.to_onnx(model))["sparse"]["width"] == 256
    monkeypatch.setattr(export_form, "MOST_FIELDS", 2)
    with pytest.raises(gx.UnsupportedError, match=r"uses \d+ columns.*Use Scorer"):
        gx.to_onnx(model)


def test_categories_have_no_sparse_form():
    with pytest.raises(gx.UnsupportedError, match="'site' holds string categories"):
        gx.to_onnx(random_model(0), sparse=True)
