"""`onnx_feed` remembers what it read of a graph."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gbdtlr_export as gx
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.onnx_export import open_session, running
from tests.support.random_models import edge_rows, random_model


def test_a_description_is_read_once(monkeypatch):
    exported = gx.to_onnx(random_model(0))
    session, rows = open_session(exported), np.full((1, 6), np.nan)
    feeds = [gx.onnx_feed(form, rows) for form in (exported, session)]
    monkeypatch.delattr(running, "read_description")
    np.testing.assert_equal(
        [gx.onnx_feed(form, rows)["numeric"] for form in (exported, session)],
        [feed["numeric"] for feed in feeds],
    )


def test_a_graph_that_was_changed_is_read_again():
    exported, rows = gx.to_onnx(random_model(0)), np.full((1, 6), np.nan)
    assert gx.onnx_feed(exported, rows)["numeric"].dtype == np.float64
    exported.CopyFrom(gx.to_onnx(random_model(0), dtype="float32"))
    assert gx.onnx_feed(exported, rows)["numeric"].dtype == np.float32
    del exported.metadata_props[:]
    with pytest.raises(gx.GbdtlrError, match="no readable 'gbdtlr' metadata"):
        gx.onnx_feed(exported, rows)


def test_an_input_for_each_column_gets_that_column():
    model = random_model(0)
    columns = Encoder(model.schema).decode(edge_rows(model, 20))
    feed = gx.onnx_feed(gx.to_onnx(model, inputs="columns"), columns)
    for column in model.schema.columns:
        values = [column.stand_in if value is None else value for value in columns[column.name]]
        assert_array_equal(feed[column.name][:, 0], values)
