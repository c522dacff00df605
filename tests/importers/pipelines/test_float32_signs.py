"""A `StandardScaler` that was fitted on float32 must not be taken for one on float64."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gbdtlr_export as gx

LAST_STEPS = {
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=4, max_depth=3, n_jobs=1),
    "lightgbm": lambda: lightgbm.LGBMClassifier(n_estimators=2, n_jobs=1, verbose=-1),
    "histograms": lambda: HistGradientBoostingClassifier(max_iter=2),
    "forest": lambda: RandomForestClassifier(2, max_depth=8, random_state=0),
}
COLUMNS = {
    "flags": lambda draw: draw.integers(0, 2, (1000, 6)),
    "counts": lambda draw: draw.integers(0, 100, (1000, 2)),
    "years": lambda draw: draw.integers(1990, 2000, (1000, 2)),
    "tenths": lambda draw: draw.normal(size=(1000, 2)).round(1),
    "normal": lambda draw: draw.normal(size=(1000, 2)),
    "skewed counts": lambda draw: draw.lognormal(2, 3.5, (1000, 2)).round(),
    # Their sums fill a float64, so the means show nothing.
    "spread": lambda draw: draw.lognormal(0, 5, (1000, 2)),
}


def table(kind):
    draw = np.random.default_rng(0)
    rows = COLUMNS[kind](draw).astype(np.float64)
    above = (rows > np.quantile(rows, 0.4, axis=0)).mean(axis=1)
    return rows, above + draw.normal(0, 0.3, len(rows)) > 0.5


def assert_same_scores(pipeline, rows, **options):
    scorer = gx.Scorer(gx.convert(pipeline, check=False, **options))
    assert_allclose(scorer.predict(rows), pipeline.predict_proba(rows)[:, 1], rtol=0, atol=1e-6)


def assert_asks_for_an_example(pipeline, rows):
    with pytest.raises(gx.InputError, match=r"fitted on float32.*`example`"):
        gx.convert(pipeline)
    assert_same_scores(pipeline, rows, example=rows[:5])


@pytest.mark.parametrize(
    ("last", "kind"),
    [
        *(("xgboost", kind) for kind in COLUMNS if kind != "spread"),
        *((last, kind) for last in ("lightgbm", "histograms") for kind in ("counts", "spread")),
        *(("forest", kind) for kind in ("counts", "tenths", "normal")),
    ],
)
def test_float32_asks_for_an_example_and_float64_does_not(last, kind):
    rows, labels = table(kind)
    pipeline = make_pipeline(StandardScaler(), LAST_STEPS[last]())
    assert_same_scores(pipeline.fit(rows, labels), rows)
    rows = rows.astype(np.float32)
    assert_asks_for_an_example(pipeline.fit(rows, labels), rows)


@pytest.mark.parametrize(("last", "dtype"), [("forest", "f4"), ("forest", "f8"), ("xgboost", "f4")])
def test_trees_that_cannot_tell_ask_where_ordinary_rows_would_differ(last, dtype):
    rows, labels = table("spread")
    rows = rows.astype(dtype)
    pipeline = make_pipeline(StandardScaler(), LAST_STEPS[last]()).fit(rows, labels)
    assert_asks_for_an_example(pipeline, rows)


def test_one_scaler_on_float64_does_not_hide_another_on_float32():
    rows, labels = table("normal")
    frame = pd.DataFrame({"long": rows[:, 0], "short": rows[:, 1].astype(np.float32)})
    apart = make_column_transformer((StandardScaler(), ["long"]), (StandardScaler(), ["short"]))
    pipeline = make_pipeline(apart, LAST_STEPS["xgboost"]()).fit(frame, labels)
    assert_asks_for_an_example(pipeline, frame)


def test_columns_that_are_already_centered_are_no_sign_of_float32():
    rows, labels = table("normal")
    pipeline = make_pipeline(StandardScaler(), StandardScaler(), LAST_STEPS["lightgbm"]())
    assert_same_scores(pipeline.fit(rows, labels), rows)
