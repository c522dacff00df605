"""Random pipelines, against their own leaves and scores."""

import pytest

import gbdtlr_export as gx
from tests.support.random_pipelines import random_pipeline


@pytest.mark.filterwarnings("ignore:Skipping features", "ignore:Found unknown categories")
@pytest.mark.parametrize("seed", [0, 9, 15, 20])
def test_no_leaf_differs(seed):
    pipeline, frame = random_pipeline(seed)
    model = gx.convert(pipeline, example=frame.head(), check=False)
    report = gx.verify(model, pipeline, frame, exported=gx.to_onnx(model, graph="leaves"))
    assert report.ok, report
    assert (report.leaf_coverage, report.data_rows) == (1, len(frame))
