import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost as xgb
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import gbdtlr_export as gx
from gbdtlr_export.errors import InputError, UnsupportedError
from tests.support.ensembles import (
    as_labels,
    as_values,
    assert_serves,
    categories,
    near_thresholds,
    numbers,
)
from tests.support.exactness import FLOAT32, assert_exact

ODD = [np.nan, 0, -0.0, -1e-50, 1e-50, -0.5, 2.9, 2.99999999, 99, -999, -999.00001, 2.0**24, 1e30]


def fit(X, y, classes=0, **params):
    kind = xgb.XGBClassifier if classes else xgb.XGBRegressor
    wrapper = kind(**{"n_estimators": 4, "max_depth": 4, "enable_categorical": True} | params)
    return wrapper.fit(X, as_labels(y, classes) if classes else y)


def assert_like_xgboost(wrapper, X, served=None, model=None):
    expected = wrapper.predict_proba(X) if hasattr(wrapper, "classes_") else wrapper.predict(X)
    if len(getattr(wrapper, "classes_", ())) == 2:
        expected = expected[:, 1]
    model, served = model or gx.convert(wrapper), X if served is None else served
    assert_serves(model, served, expected, wrapper.apply(X), tolerance=FLOAT32)


@given(
    seed=st.integers(0, 999),
    classes=st.sampled_from([0, 2, 3]),
    missing=st.sampled_from([np.nan, 0, -999]),
    params=st.sampled_from(
        [
            {},
            {"feature_types": ["q", "q", "c", "q"]},
            {"feature_types": ["q", "q", "c", "q"], "max_cat_to_onehot": 99},
            {"booster": "dart", "rate_drop": 0.5},
            {"tree_method": "exact", "gamma": 8, "enable_categorical": False},
            {"num_parallel_tree": 2, "subsample": 0.7},
        ]
    ),
)
def test_no_leaf_differs(seed, classes, missing, params):
    X, y = numbers(seed)
    wrapper = fit(X, y, classes, missing=missing, **params)
    model = gx.convert(wrapper)
    assert_like_xgboost(wrapper, near_thresholds(model, X, ODD), model=model)


def test_trained_sparse_and_served_dense():
    X, y = numbers(missing=False)
    stored = sparse.csr_matrix(X)
    wrapper = fit(stored, y, 2)
    assert (wrapper.apply(stored) != wrapper.apply(X)).any()
    model = gx.convert(wrapper, example=stored[:5])
    for served in (X, stored):
        assert_like_xgboost(wrapper, stored, served, model)
    assert gx.verify(model, wrapper, stored).ok
    assert "dense zeros" in str(gx.verify(model, wrapper, X))
    assert_like_xgboost(wrapper, stored)
    assert_like_xgboost(wrapper, X)


def test_zeros_that_were_stored_in_training_stay_zeros():
    X, y = numbers()
    present = ~np.isnan(X)
    stored = sparse.csr_matrix((X[present], np.nonzero(present)))
    wrapper = fit(stored, y)
    assert_like_xgboost(wrapper, stored, X, gx.convert(wrapper, example=stored))


@pytest.mark.parametrize("missing", [np.nan, 0])
def test_categories_are_served_by_value_and_columns_by_name(missing):
    frame, y = categories()
    wrapper = fit(frame, y, 2, missing=missing)
    assert_like_xgboost(wrapper, frame, as_values(frame))


def test_an_unseen_category_is_one_that_no_split_lists():
    frame, y = categories()
    wrapper = fit(frame[["site"]], y)
    scores = gx.Scorer(gx.convert(wrapper)).predict({"site": ["new", None]})
    assert_exact(scores, wrapper.predict(np.array([[5], [np.nan]])), FLOAT32)


def test_a_polars_enum():
    frame, y = categories()
    sites = pl.Series(frame["site"].astype(object).where(frame["site"].notna(), None).tolist())
    table = pl.DataFrame({"site": sites.cast(pl.Enum(list(frame["site"].cat.categories)))})
    assert_like_xgboost(fit(table, y), table, {"site": sites})


@pytest.mark.parametrize("words", [["éa", "b"], ["é", "ü", "点击", "z"]])
def test_categories_that_xgboost_stores_cut_short(words):
    codes = np.arange(200) % len(words)
    frame = pd.DataFrame({"word": pd.Categorical.from_codes(codes, words)})
    wrapper = fit(frame, codes * 1.0)
    if tuple(map(int, xgb.__version__.split(".")[:2])) < (3, 4):
        for example in (None, frame.assign(word=frame["word"].cat.reorder_categories(words[::-1]))):
            with pytest.raises(InputError, match=r"non-ASCII.*`example`"):
                gx.convert(wrapper, example=example)
    model = gx.convert(wrapper, example=frame.head(1))
    assert_serves(model, as_values(frame), wrapper.predict(codes[:, None]), tolerance=FLOAT32)
    assert gx.verify(model, wrapper).ok


def test_a_file_from_before_categories_were_recorded(tmp_path):
    frame, y = categories()
    wrapper = fit(frame, y)
    document = json.loads(wrapper.get_booster().save_raw("json"))
    del document["learner"]["gradient_booster"]["model"]["cats"]
    settings = document["learner"]["learner_model_param"]
    settings["base_score"], document["version"] = settings["base_score"].strip("[]"), [2, 1, 4]
    (path := tmp_path / "old.json").write_text(json.dumps(document))
    for source in (path, xgb.Booster(model_file=path)):
        with pytest.raises(InputError, match="did not record the categories of column 'site'"):
            gx.convert(source)
    model = gx.convert(path, example=frame)
    assert_like_xgboost(wrapper, frame, as_values(frame), model)
    assert gx.verify(model, path).ok


def test_early_stopping_cuts_a_wrapper_but_not_its_booster(tmp_path):
    X, y = numbers()
    wrapper = xgb.XGBRegressor(n_estimators=50, learning_rate=1, early_stopping_rounds=3)
    wrapper.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    assert_like_xgboost(wrapper, X)
    booster = wrapper.get_booster()
    booster.save_model(tmp_path / "model.json")
    for source in (booster, tmp_path / "model.json"):
        model = gx.convert(source)
        assert model.source_trees == wrapper.best_iteration + 4
        assert_serves(model, X, booster.predict(xgb.DMatrix(X)), tolerance=FLOAT32)


@pytest.mark.parametrize(
    "params", [{"num_parallel_tree": 2}, {"booster": "dart", "rate_drop": 0.3}]
)
def test_early_stopping_with_categories_and_classes(params):
    frame, y = categories()
    labels = as_labels(y, 3)
    wrapper = xgb.XGBClassifier(
        n_estimators=40, learning_rate=1, early_stopping_rounds=2, enable_categorical=True, **params
    )
    wrapper.fit(frame[:200], labels[:200], eval_set=[(frame[200:], labels[200:])], verbose=False)
    assert wrapper.best_iteration + 1 < wrapper.get_booster().num_boosted_rounds()
    assert_like_xgboost(wrapper, frame, as_values(frame))


def test_verify_says_when_only_xgboosts_own_rounding_differs():
    X, y = numbers()
    wrapper = fit(X, y * 1e5, n_estimators=30)
    report = gx.verify(gx.convert(wrapper), wrapper)
    assert (report.ok, report.leaf_mismatches) == (False, 0)
    assert "adds in float32" in str(report)


@pytest.mark.parametrize(
    "objective",
    [
        *("reg:squaredlogerror", "reg:pseudohubererror", "reg:absoluteerror", "reg:quantileerror"),
        *("reg:logistic", "binary:logitraw", "count:poisson", "reg:gamma", "reg:tweedie"),
        *("survival:cox", "survival:aft", "rank:pairwise"),
    ],
)
def test_objectives(objective):
    X, y = numbers(rows=150)
    y = 1 / (1 + np.exp(y))
    data = xgb.DMatrix(X, y, label_lower_bound=y, label_upper_bound=y)
    options = {"quantile_alpha": 0.8} if "quantile" in objective else {}
    booster = xgb.train({"objective": objective, "max_depth": 3} | options, data, 3)
    model = gx.convert(booster)
    assert_serves(model, X, booster.predict(data), tolerance=FLOAT32, graphs=())
    assert_exact(
        gx.Scorer(model).predict_raw(X), booster.predict(data, output_margin=True), FLOAT32
    )


@pytest.mark.parametrize("base_score", [1e-9, 1e-4, 0.9999, 1 - 1e-7])
def test_extreme_base_scores(base_score):
    X, y = numbers()
    wrapper = fit(X, y, 2, base_score=base_score, n_estimators=1)
    raw = gx.Scorer(gx.convert(wrapper)).predict_raw(X)
    assert_exact(raw, wrapper.predict(X, output_margin=True), FLOAT32)


def test_softmax_gives_probabilities():
    X, y = numbers()
    assert_like_xgboost(fit(X, y, 3, objective="multi:softmax"), X)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_several_targets(strategy):
    X, y = numbers()
    assert_like_xgboost(fit(X, np.column_stack((y, y * y)), multi_strategy=strategy), X)
    assert_like_xgboost(fit(X, y, 3, multi_strategy=strategy), X)


@pytest.mark.parametrize(
    ("params", "named"),
    [({"objective": "binary:hinge"}, "binary:hinge"), ({"booster": "gblinear"}, "gblinear")],
)
def test_refusals(params, named):
    X, y = numbers()
    with pytest.raises(UnsupportedError, match=named):
        gx.convert(xgb.train(params, xgb.DMatrix(X, y > 0), 2))


@pytest.mark.parametrize("lose_types", ["in training", "afterwards"])
def test_recorded_categories_are_recoded_whatever_the_types_say(lose_types):
    frame, y = categories()
    wrapper = fit(frame, y, 2, feature_types=["q"] * 4 if lose_types == "in training" else None)
    if lose_types == "afterwards":
        wrapper.get_booster().feature_types = None
    model = gx.convert(wrapper)
    assert_serves(model, as_values(frame), wrapper.predict_proba(frame)[:, 1], tolerance=FLOAT32)
    assert gx.verify(model, wrapper, frame).ok
