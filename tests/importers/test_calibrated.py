"""`CalibratedClassifierCV`, held against its own `predict_proba`."""

from dataclasses import replace
from functools import cache

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost as xgb
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler, TargetEncoder

import gbdtlr_export as gx
from gbdtlr_export.errors import InputError, UnsupportedError
from tests.support.exactness import FLOAT32, SCORER, assert_exact

READS_PROBABILITIES = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 10)
has_temperature = pytest.mark.skipif(
    "temperature" not in CalibratedClassifierCV.__doc__, reason="needs scikit-learn 1.8"
)


@cache
def table(classes=2, rows=600):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    codes = rng.zipf(1.4, rows) % 60  # so that each fold has sites of its own
    X["site"] = pd.Categorical(np.char.add("site ", codes.astype(str)))
    score = X.a * (1 + X.b) + codes % 2 + rng.normal(size=rows)
    return X, np.digitize(score, [0.5, 1.5][: classes - 1])


def lightgbm(**params):
    return lgb.LGBMClassifier(n_estimators=4, num_leaves=5, verbose=-1, **params)


def xgboost(n_estimators=4, **params):
    return xgb.XGBClassifier(
        n_estimators=n_estimators, max_depth=3, enable_categorical=True, **params
    )


def histograms():
    return HistGradientBoostingClassifier(max_iter=3, max_leaf_nodes=5)


def on_top(classifier, X, y, method="sigmoid"):
    half = len(y) // 2
    frozen = FrozenEstimator(classifier.fit(X[:half], y[:half]))
    return CalibratedClassifierCV(frozen, method=method, cv=2).fit(X[half:], y[half:])


def assert_converts(calibrated, X, tolerance=SCORER, **options):
    model = gx.convert(calibrated, **options)
    expected = calibrated.predict_proba(X)
    expected = expected[:, 1] if model.outputs == 1 else expected
    assert_exact(gx.Scorer(model).predict(X), expected, tolerance)
    assert model.classes == tuple(calibrated.classes_)
    report = gx.verify(model, calibrated, X, exported=gx.to_onnx(model))
    assert report.ok, report
    assert report.leaf_coverage == 1
    return model


@pytest.mark.parametrize(("method", "classes"), [("sigmoid", 3), ("isotonic", 2), ("isotonic", 3)])
@pytest.mark.parametrize("make", [lightgbm, xgboost, histograms])
def test_boosters(make, method, classes):
    X, y = table(classes)
    assert_converts(on_top(make(), X, y, method), X, FLOAT32 if make is xgboost else SCORER)


def test_a_forest_is_calibrated_on_its_mean_to_the_bit():
    X, y = table()
    X, forest = X[["a", "b"]], RandomForestClassifier(49, max_depth=2, random_state=0)
    assert_converts(on_top(forest, X, np.array(["no", "yes"])[y], "isotonic"), X, 1e-16)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_estimator_gives_a_curve_the_models_raw_scores_to_the_bit(classes):
    X, y = table(classes)
    estimator = gx.GBDTLRClassifier(lightgbm(), random_state=0).fit(X, y)
    found = gx.Scorer(estimator.to_model()).predict_raw(X)
    np.testing.assert_array_equal(found, estimator.decision_function(X))


def test_the_estimator_and_a_search():
    X, y = table()
    assert_converts(on_top(gx.GBDTLRClassifier(lightgbm(), random_state=0), X, y), X)
    search = GridSearchCV(lightgbm(), {"learning_rate": [0.1, 0.3]}, cv=2)
    assert_converts(CalibratedClassifierCV(search, cv=2, ensemble=False).fit(X, y), X)


@pytest.mark.parametrize("classes", [2, 3])
def test_an_isotonic_curve_gets_xgboosts_own_rounding(classes):
    X, y = table(classes, 6000)
    calibrated = on_top(xgboost(20), X, y, "isotonic")
    model, expected = gx.convert(calibrated, check=False), calibrated.predict_proba(X)
    unrounded = replace(model, calibration=replace(model.calibration, in_float32=False))
    errors = [
        np.abs(gx.Scorer(each).predict(X).reshape(len(X), -1) - expected[:, -model.outputs :]).max()
        for each in (model, unrounded)
    ]
    assert errors[0] < 1e-7
    assert errors[1] > FLOAT32


@pytest.mark.parametrize(("make", "classes"), [(histograms, 2), (histograms, 3), (xgboost, 2)])
def test_the_default_average_of_folds(make, classes):
    X, y = table(classes)
    calibrated = CalibratedClassifierCV(make(), method="isotonic", cv=3).fit(X, y)
    model = assert_converts(calibrated, X, FLOAT32 if make is xgboost else SCORER)
    members = [gx.convert(pair.estimator) for pair in calibrated.calibrated_classifiers_]
    raw = sum(gx.Scorer(member).predict_raw(X) for member in members)
    assert_exact(gx.Scorer(model).predict_raw(X), raw)
    if make is histograms:
        assert len({member.schema for member in members}) == 3


@pytest.mark.parametrize("is_inside", [True, False])
def test_a_pipeline_inside_or_around_it(is_inside):
    X, y = table()
    X, options = X.astype({"site": object}), {"method": "isotonic", "cv": 2}
    encoder = OneHotEncoder(handle_unknown="ignore")
    steps = make_column_transformer((encoder, ["site"]), (StandardScaler(), ["a", "b"]))
    if is_inside:
        source = CalibratedClassifierCV(make_pipeline(steps, xgboost()), **options)
    else:
        source = make_pipeline(steps, CalibratedClassifierCV(xgboost(), **options))
    assert assert_converts(source.fit(X, y), X, FLOAT32).calibration.in_float32


def test_folds_with_keyed_tables_and_categories_of_their_own():
    X, y = table()
    X = X.assign(site=(np.random.default_rng(0).integers(400, size=len(y)) * 2 + y).astype(str))
    steps = make_column_transformer((TargetEncoder(), ["site"]), remainder="passthrough")
    calibrated = CalibratedClassifierCV(make_pipeline(steps, lightgbm()), cv=3).fit(X, y)
    assert len(assert_converts(calibrated, X).tables) == 3


def test_folds_of_catboost_with_counters():
    from tests.support.catboost_models import QUIET, catboost

    X, y = table()
    trees = catboost.CatBoostClassifier(8, depth=4, cat_features=("site",), **QUIET)
    calibrated = CalibratedClassifierCV(trees, cv=2).fit(X, y)
    model = assert_converts(calibrated, X, example=X)
    folds = [gx.convert(pair.estimator, example=X) for pair in calibrated.calibrated_classifiers_]
    assert all(fold.tables for fold in folds)
    summed = sum(gx.Scorer(fold).predict_contributions(X[:20]) for fold in folds)
    assert_exact(gx.Scorer(model).predict_contributions(X[:20]), summed)


def test_a_pipeline_moves_the_bias_of_a_calibrated_estimator():
    X, y = table()
    X = X.astype({"site": object})
    steps = make_column_transformer((OneHotEncoder(), ["site"]), (StandardScaler(), ["a", "b"]))
    estimator = gx.GBDTLRClassifier(lightgbm(), LogisticRegression(), random_state=0)
    calibrated = CalibratedClassifierCV(estimator, cv=2, ensemble=False)
    source = make_pipeline(steps, calibrated)
    assert assert_converts(source.fit(X, y), X).regression.term_columns

    calibrated.method, short = "isotonic", X.astype({"a": "f4", "b": "f4"})
    with pytest.raises(UnsupportedError, match=r'scales in float32.*method="sigmoid"'):
        gx.convert(source.fit(short, y), example=short.head())


@pytest.mark.skipif(READS_PROBABILITIES, reason="scikit-learn 1.10 cannot fit it")
def test_verify_keeps_the_form_of_a_pipeline_with_a_custom_objective():
    X, y = table()
    X = X[["a", "b"]].astype("f4")
    trees = lightgbm(objective=lambda labels, raw: (raw - labels, np.ones_like(raw)))
    if not hasattr(trees, "decision_function"):
        pytest.skip("needs LightGBM 4.7")
    assert_converts(on_top(make_pipeline(MinMaxScaler(), trees), X, y), X, example=X.head())


def test_verify_fails_on_a_wrong_curve_and_gives_its_slope():
    X, y = table()
    one, other = (on_top(lightgbm(), X, y, "isotonic") for _ in range(2))
    other.calibrated_classifiers_[0].calibrators[0].fit([-9, 9], [0, 1])
    report = gx.verify(gx.convert(one), other, exported=[])
    assert not report.ok
    assert report.leaf_mismatches == 0
    assert "times as fast" in str(report)


@has_temperature
@pytest.mark.parametrize("classes", [2, 3])
def test_a_temperature(classes):
    X, y = table(classes)
    calibrated = on_top(histograms(), X, y, "temperature")
    if READS_PROBABILITIES and classes > 2:
        with pytest.raises(UnsupportedError, match='method="sigmoid"'):
            gx.convert(calibrated)
    else:
        assert (assert_converts(calibrated, X).link == "calibrated") == READS_PROBABILITIES


def test_a_sigmoid_on_probabilities_that_reach_zero_and_one():
    X, y = table()
    X = X[["a", "b"]]
    assert_converts(on_top(RandomForestClassifier(3, random_state=0), X, y), X)
    sure = xgboost(30, learning_rate=1, reg_lambda=0, min_child_weight=0)
    assert_converts(on_top(sure, X, y), X, FLOAT32)


@has_temperature
@pytest.mark.skipif(READS_PROBABILITIES, reason="scikit-learn 1.10's are converted")
def test_other_temperatures_are_refused():
    X, y = table()
    with pytest.raises(UnsupportedError, match='method="sigmoid"'):
        gx.convert(on_top(xgboost(), X, y, "temperature"))
    with pytest.raises(UnsupportedError, match="ensemble=False"):
        gx.convert(CalibratedClassifierCV(histograms(), method="temperature", cv=2).fit(X, y))


@pytest.mark.filterwarnings("ignore")
def test_refusals_name_the_change():
    X, y = table()
    rare = np.append(y[:-4], [2] * 4)
    estimator = gx.GBDTLRClassifier(lightgbm(), random_state=0)
    for calibrated, advice in [
        (CalibratedClassifierCV(estimator, cv=2).fit(X, y), "ensemble=False"),
        (on_top(xgboost(booster="dart", rate_drop=0.5), X, y, "isotonic"), 'method="sigmoid"'),
        (on_top(CalibratedClassifierCV(lightgbm(), cv=2), X, y), "Calibrate it once"),
        (on_top(xgboost(), X, rare), "every class"),
    ]:
        with pytest.raises(UnsupportedError, match=advice):
            gx.convert(calibrated)
    with pytest.raises(InputError, match="not fitted"):
        gx.convert(CalibratedClassifierCV(lightgbm()))


def test_the_reports_use_the_calibrated_probabilities():
    X, y = table()
    calibrated = CalibratedClassifierCV(lightgbm(), cv=2).fit(X, y)
    model, expected = gx.convert(calibrated), calibrated.predict_proba(X)[:, 1]
    assert gx.explain(model, X[:1]).prediction == pytest.approx(expected[0], 1e-12)
    assert gx.evaluate(model, X, y).overall.log_loss == pytest.approx(log_loss(y, expected))
    assert "calibrated" in str(gx.summarize(model))
    with pytest.raises(UnsupportedError, match="calibrated"):
        gx.refit(model, X, y)
