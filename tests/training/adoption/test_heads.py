"""Regressions that come in a Pipeline, or that have one-hot columns of the row's own."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder

import gbdtlr_export as gx
from tests.support.exactness import assert_exact

from_fitted = gx.GBDTLRClassifier.from_fitted
RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "bid": RANDOM.normal(size=300),
        "web site": pd.Categorical(RANDOM.choice(["news", "a_1_2", "None"], 300)),
        "C1": pd.Categorical(RANDOM.choice([10, 20, None], 300)),
        "hour": RANDOM.integers(0, 4, 300),
    }
)
Y = FRAME["bid"] + (FRAME["web site"] == "news") + RANDOM.normal(size=300) > 0
TREES = lightgbm.LGBMClassifier(n_estimators=4, num_leaves=4, verbose=-1, n_jobs=1).fit(FRAME, Y)
LEAVES = pd.DataFrame(TREES.predict(FRAME, pred_leaf=True)).add_prefix("leaf_")


def assert_scores(estimator, expected, rows=FRAME):
    assert_exact(gx.Scorer(gx.convert(estimator)).predict(rows), expected[:, 1])


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("is_named", [False, True])
def test_one_hot_columns_are_found_by_name(drop_first, is_named):
    table = FRAME.join(LEAVES)
    design = pd.get_dummies(table, columns=["web site", "hour", *LEAVES], drop_first=drop_first)
    design = pd.get_dummies(design, columns=["C1"], dummy_na=True, drop_first=drop_first)
    matrix = design if is_named else design.to_numpy(float)
    linear = LogisticRegression().fit(matrix, Y)
    names = None if is_named else design.columns
    expected = linear.predict_proba(matrix)
    assert_scores(from_fitted(TREES, linear, feature_names=names, example=FRAME), expected)
    assert_scores(
        from_fitted(TREES, linear, feature_names=names, example=FRAME, scores=expected), expected
    )


@pytest.mark.parametrize("originals", [[], ["web site", "hour"]])
def test_a_pipeline_of_an_encoder_and_a_regression(originals):
    table = LEAVES.join(FRAME[originals])
    head = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression()).fit(table, Y)
    fresh = FRAME.assign(hour=FRAME["hour"] + 1)  # with an hour that the encoder has not seen
    leaves = pd.DataFrame(TREES.predict(fresh, pred_leaf=True)).add_prefix("leaf_")
    expected = head.predict_proba(leaves.join(fresh[originals]))
    assert_scores(from_fitted(TREES, head), expected, fresh)


@pytest.mark.parametrize("width", [2, 6])
def test_leaves_may_be_named_like_the_columns_of_the_trees(width):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, width))).add_prefix("x")
    trees = lightgbm.LGBMClassifier(**TREES.get_params()).fit(X, Y)
    encoder = OneHotEncoder(sparse_output=False).set_output(transform="pandas")
    design = encoder.fit_transform(trees.predict(X, pred_leaf=True))
    assert "x1_3" in design
    linear = LogisticRegression().fit(design, Y)
    for declared in (None, encoder):
        assert_scores(from_fitted(trees, linear, declared), linear.predict_proba(design), X)


def test_any_other_step_is_refused_by_name():
    head = make_pipeline(OneHotEncoder(), MaxAbsScaler(), LogisticRegression()).fit(LEAVES, Y)
    with pytest.raises(gx.InputError, match="the step MaxAbsScaler"):
        from_fitted(TREES, head)


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (["web site_shop"], "'web site_shop' is neither"),
        (["bid_0.1"], "'bid_0.1' is neither"),
        (["hour_1", "hour_1.0"], "shares one with another"),
    ],
)
def test_a_one_hot_column_that_cannot_be_placed_is_named(extra, cause):
    design = pd.get_dummies(LEAVES, columns=LEAVES.columns).assign(**dict.fromkeys(extra, 0))
    with pytest.raises(gx.InputError, match=cause):
        from_fitted(TREES, LogisticRegression().fit(design, Y))


def test_an_encoder_may_stop_at_a_boosters_best_iteration():
    X = FRAME[["bid", "hour"]]
    booster = xgboost.train(
        {"objective": "binary:logistic", "nthread": 1},
        xgboost.DMatrix(X[:200], Y[:200]),
        50,
        evals=[(xgboost.DMatrix(X[200:], Y[200:]), "later")],
        early_stopping_rounds=3,
        verbose_eval=False,
    )
    rounds = (0, booster.best_iteration + 1)
    leaves = booster.predict(xgboost.DMatrix(X), pred_leaf=True, iteration_range=rounds)
    assert leaves.shape[1] < booster.num_boosted_rounds()
    head = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(leaves, Y)
    assert_scores(from_fitted(booster, head), head.predict_proba(leaves), X)
