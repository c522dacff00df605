"""Pipelines through skl2onnx, against scikit-learn's own answers."""

import numpy as np
import onnx
import onnxruntime
import pytest
from lightgbm import LGBMClassifier
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common.data_types import DoubleTensorType, Int64TensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gbdtlr_export.integrations.skl2onnx  # noqa: F401
from gbdtlr_export import GBDTLRClassifier, GbdtlrError
from gbdtlr_export.synthetic import click_log
from tests.support.exactness import ONNX, assert_exact

PLAIN = {"target_opset": 17, "options": {GBDTLRClassifier: {"zipmap": False}}}


def classifier(**options):
    trees = LGBMClassifier(n_estimators=5, num_leaves=8, verbose=-1)
    return GBDTLRClassifier(trees, LogisticRegression(max_iter=500), random_state=0, **options)


def run(exported, feed):
    onnx.checker.check_model(exported, full_check=True)
    return onnxruntime.InferenceSession(exported.SerializeToString()).run(None, feed)


def table(labels=(0, 1)):
    rng = np.random.default_rng(0)
    X = rng.normal(3, 7, size=(600, 4))
    X[:, 3] = rng.integers(6, size=len(X))
    y = np.array(labels)[(X[:, 0] > 3) + (X[:, 3] % 2).astype(int) * (len(labels) - 2)]
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, y


@pytest.mark.parametrize("labels", [(0, 1), ("no", "yes"), (2, 5, 9), ("a", "b", "é")])
def test_a_pipeline_exports_as_one_exact_graph(labels):
    X, y = table(labels)
    pipeline = make_pipeline(StandardScaler(), classifier()).fit(X, y)
    label, probabilities = run(to_onnx(pipeline, X[:1], **PLAIN), {"X": X})
    assert_exact(probabilities, pipeline.predict_proba(X), ONNX)
    assert label.tolist() == pipeline.predict(X).tolist()


def test_skl2onnx_defaults_and_ids_that_arrive_as_floats():
    X, y = table(("a", "b", "c"))
    scale = make_column_transformer((StandardScaler(), [0, 1, 2]), ("passthrough", [3]))
    pipeline = make_pipeline(scale, classifier(categorical=[3])).fit(X, y)
    X[:10, 3] = 99
    _, by_class = run(to_onnx(pipeline, X[:1]), {"X": X})
    assert_exact([[row[c] for c in "abc"] for row in by_class], pipeline.predict_proba(X), ONNX)


def test_a_column_that_training_left_out_is_skipped():
    X, y = table()
    X[:, 1] = 7
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), classifier()).fit(
        X, y
    )
    assert pipeline[-1].left_out_ == ["x1"]
    _, probabilities = run(to_onnx(pipeline, X[:1], **PLAIN), {"X": X})
    assert_exact(probabilities, pipeline.predict_proba(X), ONNX)


def test_raw_scores():
    X, y = table()
    fitted = classifier().fit(X, y)
    options = {"zipmap": False, "raw_scores": True}
    _, scores = run(to_onnx(fitted, X[:1], target_opset=17, options=options), {"X": X})
    assert_exact(scores, np.outer(fitted.decision_function(X), [-1, 1]), ONNX)


def test_inputs_of_each_type_bind_by_name():
    log, y = click_log(1500)
    frame = log.select(["bid", "site", "hour", "ad_id", "device"]).to_pandas().fillna({"site": ""})
    fitted = classifier(categorical=["ad_id"]).fit(frame, y)
    types = {"device": StringTensorType, "ad_id": Int64TensorType, "hour": DoubleTensorType}
    types |= {"site": StringTensorType, "bid": DoubleTensorType}
    inputs = [(name, kind([None, 1])) for name, kind in types.items()]
    feed = {name: frame[[name]].to_numpy() for name in types}
    feed |= {"hour": feed["hour"].astype(float), "device": frame[["device"]].fillna("").to_numpy()}
    _, probabilities = run(convert_sklearn(fitted, initial_types=inputs, **PLAIN), feed)
    assert_exact(probabilities, fitted.predict_proba(frame), ONNX)

    with pytest.raises(GbdtlrError, match="no column 'device'"):
        convert_sklearn(fitted, initial_types=inputs[1:], **PLAIN)
    with pytest.raises(GbdtlrError, match="'site' is string"):
        convert_sklearn(fitted, initial_types=[("X", DoubleTensorType([None, 5]))], **PLAIN)


def test_an_old_opset_is_refused():
    X, y = table()
    with pytest.raises(GbdtlrError, match="target_opset"):
        to_onnx(classifier().fit(X, y), X[:1], target_opset=13)


def test_one_output_for_each_class():
    X, y = table()
    pipeline = make_pipeline(StandardScaler(), classifier()).fit(X, y)
    _, *columns = run(to_onnx(pipeline, X[:1], options={"zipmap": "columns"}), {"X": X})
    assert_exact(np.column_stack(columns), pipeline.predict_proba(X), ONNX)
