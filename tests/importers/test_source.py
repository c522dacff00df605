"""What every importer records about the trees."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn import ensemble

import gbdtlr_export as gx
from gbdtlr_export.importers import adopt, provenance
from tests.support.ensembles import numbers
from tests.support.exactness import FLOAT32, assert_exact

SIGNS, BY_NAME = [1, 0, 0, -1], {"a": 1, "d": -1}


def fitted(estimator):
    X, y = numbers(rows=150, missing=False)
    return estimator.fit(pd.DataFrame(X, columns=list("abcd")), y > 0)


@pytest.mark.parametrize(
    "estimator",
    [
        lgb.LGBMClassifier(n_estimators=2, verbose=-1, monotone_constraints=SIGNS),
        lgb.LGBMClassifier(n_estimators=2, verbose=-1, mc=SIGNS),
        xgb.XGBClassifier(n_estimators=2, monotone_constraints=tuple(SIGNS)),
        xgb.XGBClassifier(n_estimators=2, monotone_constraints=BY_NAME, booster="dart"),
        ensemble.HistGradientBoostingClassifier(max_iter=2, monotonic_cst=BY_NAME),
        ensemble.RandomForestClassifier(2, monotonic_cst=SIGNS),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_monotone_constraints_are_recorded(estimator):
    source = adopt(fitted(estimator))
    assert source.monotone == {0: 1, 3: -1}
    assert source.to_model().metadata["monotone"] == BY_NAME


def test_a_lightgbm_file_records_its_constraints(tmp_path):
    trees = fitted(lgb.LGBMClassifier(n_estimators=2, verbose=-1, monotone_constraints=SIGNS))
    trees.booster_.save_model(tmp_path / "model.txt")
    assert gx.convert(tmp_path / "model.txt").metadata["monotone"] == BY_NAME


def test_only_xgboost_counts_hessians_and_no_constraints_leave_no_entry():
    for estimator, entries in (
        (xgb.XGBClassifier(n_estimators=2), {"leaf_counts": "hessians"}),
        (lgb.LGBMClassifier(n_estimators=2, verbose=-1), {}),
        (ensemble.RandomForestClassifier(2), {}),
    ):
        metadata = adopt(fitted(estimator)).to_model().metadata
        assert {
            key: metadata[key] for key in metadata.keys() - {"libraries", "parameters"}
        } == entries


@pytest.mark.parametrize(
    ("estimator", "names", "is_named"),
    [
        (lgb.LGBMClassifier(n_estimators=2, verbose=-1), None, False),
        (lgb.LGBMClassifier(n_estimators=2, verbose=-1), [3, 1, 0, 2], True),
        (xgb.XGBClassifier(n_estimators=2), None, False),
        (xgb.XGBClassifier(n_estimators=2), [3, 1, 0, 2], True),
        (xgb.XGBClassifier(n_estimators=2), ["f3", "f1", "f0", "f2"], True),
        (ensemble.RandomForestClassifier(2), [3, 1, 0, 2], False),
    ],
)
def test_a_schema_is_named_only_if_the_library_recorded_names(estimator, names, is_named):
    X, y = numbers(rows=150)
    frame = pd.DataFrame(X, columns=names or ["f3", "f1", "f0", "f2"])
    trained_on = frame if names else X
    model = gx.convert(estimator.fit(trained_on, y > 0))
    assert model.schema.named == is_named
    expected = estimator.predict_proba(trained_on)[:, 1]
    assert_exact(gx.Scorer(model).predict(frame), expected, FLOAT32)


def wavy_rows():
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 3))
    y = np.sin(3 * X[:, 0]) + X[:, 1] * (X[:, 0] - X[:, 2]) + random.normal(size=len(X))
    X[random.random(X.shape) < 0.15] = np.nan
    return X, y


def test_splits_that_set_missing_values_apart_break_no_constraint():
    trees = xgb.XGBRegressor(n_estimators=20, monotone_constraints=(1, 0, -1)).fit(*wavy_rows())
    assert adopt(trees).to_model().metadata["monotone"] == {"x0": 1, "x2": -1}


@pytest.mark.parametrize(
    "estimator",
    [
        lgb.LGBMClassifier(
            n_estimators=20, verbose=-1, mc=[1, 0, -1], monotone_constraints_method="advanced"
        ),
        ensemble.HistGradientBoostingRegressor(
            loss="absolute_error", monotonic_cst=[1, 0, -1], max_iter=20
        ),
    ],
)
def test_constraints_that_the_library_broke_are_not_promised(estimator):
    X, y = wavy_rows()
    sweep = np.repeat(X[:300], 60, axis=0)
    sweep[:, 0] = np.tile(np.linspace(-3, 3, 60), 300)

    def largest_fall(scores):
        return -np.diff(scores.reshape(300, 60)).min()

    is_classifier = isinstance(estimator, lgb.LGBMClassifier)
    source = adopt(estimator.fit(X, y > 0 if is_classifier else y))
    model = source.to_model()
    assert largest_fall(source.library_predict(sweep)) > 0
    assert "monotone" not in model.metadata
    if is_classifier:
        refitted = gx.refit(model, X[:100], y[:100] > 0)
        assert refitted.metadata["monotone"] == {"x0": 1, "x2": -1}
        assert largest_fall(gx.Scorer(refitted).predict_raw(sweep)) <= 0


def test_numpy_parameters_are_recorded():
    given = {"rate": np.float64(0.1), "depth": np.int64(3), "on": np.True_, "none": np.nan}
    assert provenance("a", None, given)["parameters"] == {"rate": 0.1, "depth": 3, "on": True}


@pytest.mark.parametrize("missing", [np.float32(-1), -np.inf])
def test_verify_knows_the_missing_value_that_convert_was_given(missing):
    X, y = numbers(rows=150)
    X[np.isnan(X)] = missing
    booster = xgb.train({}, xgb.DMatrix(X, y, missing=missing), 2)
    assert gx.verify(gx.convert(booster, missing=missing), booster, X).ok
