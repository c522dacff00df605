"""Graphs against the training libraries themselves, and against onnxmltools where it is right."""

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import pytest
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.linear_model import LogisticRegression

import gbdtlr_export as gx
from gbdtlr_export.onnx_export import run_onnx
from tests.support.exactness import FLOAT32, ONNX, assert_exact
from tests.support.onnx_models import GRAPHS
from tests.support.shared import real_table


def coded_table(classes=2):
    """Two numbers and two codes, all of which float32 holds."""
    rng = np.random.default_rng(0)
    X = np.hstack((rng.normal(size=(2000, 2)), rng.integers(40, size=(2000, 2))))
    effect = rng.normal(size=40)[X[:, 2:].astype(int)].sum(axis=1) + X[:, 0] * X[:, 1]
    X[rng.random(X.shape) < 0.05] = np.nan
    return X.astype(np.float32).astype(np.float64), np.digitize(effect, [0, 1][: classes - 1])


def with_odd_codes(X):
    codes = np.array([-1e30, -1, -0.5, -1e-50, 0, 1, 2, 2.5, 17, 39, 40, 1e6, 2**31, 1e30])
    odd = np.concatenate((codes, np.nextafter(codes, -np.inf), codes - 1e-6))
    X = X.copy()
    X[:1000, 2:] = np.random.default_rng(1).choice(odd, (1000, 2))
    return X


def fit_lightgbm(X, y, categorical):
    trees = lightgbm.LGBMClassifier(n_estimators=15, min_data_per_group=10, verbose=-1)
    return trees.fit(X, y, categorical_feature=categorical).booster_


def operators(exported):
    return [node.op_type for node in exported.graph.node]


@pytest.mark.parametrize("categorical", [[], [2, 3]])
@pytest.mark.parametrize("classes", [2, 3])
def test_onnxmltools_agrees_on_what_it_gets_right(classes, categorical):
    X, y = coded_table(classes)
    booster = fit_lightgbm(X, y, categorical)
    inputs = [("X", FloatTensorType([None, 4]))]
    theirs = onnxmltools.convert_lightgbm(booster, initial_types=inputs, zipmap=False)
    session = onnxruntime.InferenceSession(theirs.SerializeToString())
    # It rounds thresholds to the nearest float32, so only its right answers can judge ours.
    expected = session.run(["probabilities"], {"X": X.astype(np.float32)})[0][:, classes == 2 :]
    is_right = (abs(expected - booster.predict(X).reshape(expected.shape)) < FLOAT32).all(axis=1)
    assert is_right.mean() > 0.9
    found = run_onnx(gx.to_onnx(gx.convert(booster), dtype="float32"), X)["prediction"]
    assert_exact(found[is_right], expected[is_right], FLOAT32)


def test_lightgbm_codes_are_cast_and_exact():
    X, y = coded_table()
    booster, X = fit_lightgbm(X, y, [2, 3]), with_odd_codes(X)
    exported = gx.to_onnx(gx.convert(booster))
    assert "GatherElements" in operators(exported)
    assert_exact(run_onnx(exported, X)["prediction"][:, 0], booster.predict(X), ONNX)


def test_xgboost_codes_are_cast_and_exact():
    X, y = coded_table()
    options = {"feature_types": list("qqcc"), "enable_categorical": True}
    trees, X = xgboost.XGBClassifier(n_estimators=15, **options).fit(X, y), with_odd_codes(X)
    exported = gx.to_onnx(gx.convert(trees), graph="leaves")
    assert "Floor" in operators(exported)
    outputs = run_onnx(exported, X)
    np.testing.assert_array_equal(outputs["leaves"], trees.apply(X))
    assert_exact(outputs["prediction"], trees.predict_proba(X)[:, 1:], FLOAT32)


@pytest.mark.parametrize("name", ["criteo", "credit", "amazon"])
def test_real_tables_score_as_the_python_model_does(name):
    X, y = real_table(name, 3000)
    categorical = list(X.columns) if name == "amazon" else None
    trees = lightgbm.LGBMClassifier(
        n_estimators=20, num_leaves=12, min_data_per_group=10, verbose=-1
    )
    classifier = gx.GBDTLRClassifier(trees, LogisticRegression(C=0.1), categorical=categorical)
    model = classifier.fit(X[:2000], y[:2000]).to_model()
    for graph in GRAPHS:
        outputs = run_onnx(gx.to_onnx(model, graph=graph), X)
        assert_exact(outputs["prediction"], classifier.predict_proba(X)[:, 1:], ONNX)
    np.testing.assert_array_equal(outputs["leaves"], classifier.apply(X))
    np.testing.assert_array_equal(outputs["one_hot"], classifier.transform(X).toarray())
