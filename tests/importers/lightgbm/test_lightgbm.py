import subprocess
import sys

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbdtlr_export as gx
from gbdtlr_export.cli import main
from gbdtlr_export.errors import InputError, UnsupportedError
from gbdtlr_export.importers import adopt
from tests.support.ensembles import (
    as_labels,
    as_values,
    assert_serves,
    categories,
    near_thresholds,
    numbers,
)
from tests.support.exactness import assert_exact

ZERO = float(np.float32(1e-35))
ODD = [np.nan, np.inf, -np.inf, 0, -0.0, ZERO, -ZERO, 1e-36, -0.5, -1, 2.9, 99, 2.0**31, 1e301]


def train(X, y, rounds=6, categorical="auto", **params):
    small = {"verbose": -1, "num_leaves": 8, "min_data_in_leaf": 3, "min_data_per_group": 3}
    data = lgb.Dataset(X, y, categorical_feature=categorical)
    return lgb.train(small | {"cat_smooth": 1} | params, data, rounds)


def assert_like_lightgbm(booster, X, served=None, model=None):
    model, served = model or gx.convert(booster), X if served is None else served
    assert_serves(model, served, booster.predict(X), booster.predict(X, pred_leaf=True))
    assert_exact(gx.Scorer(model).predict_raw(served), booster.predict(X, raw_score=True))


@given(
    seed=st.integers(0, 999),
    boosting=st.sampled_from(["gbdt", "dart", "rf"]),
    objective=st.sampled_from(["binary", "multiclass", "regression"]),
    missing=st.sampled_from([{}, {"zero_as_missing": True}, {"use_missing": False}]),
    has_nan=st.booleans(),
    categorical=st.sampled_from([[], [2]]),
)
def test_no_leaf_differs(seed, boosting, objective, missing, has_nan, categorical):
    X, y = numbers(seed, missing=has_nan)
    classes = 3 if objective == "multiclass" else 1
    y = y if objective == "regression" else as_labels(y, max(classes, 2))
    params = {"boosting": boosting, "bagging_freq": 1, "bagging_fraction": 0.8, **missing}
    booster = train(X, y, 4, categorical, objective=objective, num_class=classes, **params)
    model = gx.convert(booster)
    assert_like_lightgbm(booster, near_thresholds(model, X, ODD), model=model)


def test_neighbouring_float64_values_part_ways():
    X = 1 + np.arange(200)[:, None] % 8 * 2.0**-40
    booster = train(X, np.arange(200) % 8)
    assert len(np.unique(X.astype(np.float32))) == 1 < len(np.unique(booster.predict(X)))
    assert_like_lightgbm(booster, X)


def test_zero_as_missing():
    X, y = numbers()
    booster = train(X, y, zero_as_missing=True)
    assert (booster.predict(X) != booster.predict(np.where(X == 0, 1e-30, X))).any()
    assert_like_lightgbm(booster, X)


@pytest.mark.parametrize(
    "objective",
    ["l1", "huber", "fair", "quantile", "mape", "poisson", "gamma", "tweedie", "cross_entropy"],
)
def test_regression_objectives(objective):
    X, y = numbers()
    assert_like_lightgbm(train(X, 1 / (1 + np.exp(y)), objective=objective), X)


@pytest.mark.parametrize(("objective", "classes"), [("binary", 1), ("multiclassova", 3)])
def test_scaled_sigmoid(objective, classes):
    X, y = numbers()
    y = as_labels(y, max(classes, 2))
    assert_like_lightgbm(train(X, y, objective=objective, num_class=classes, sigmoid=2.5), X)


def test_ranker():
    X, y = numbers()
    ranker = lgb.LGBMRanker(n_estimators=3, verbose=-1).fit(X, as_labels(y, 3), group=[40] * 10)
    assert_serves(gx.convert(ranker), X, ranker.booster_.predict(X))


def test_pandas_categories_are_served_by_value_and_columns_by_name():
    frame, y = categories()
    booster = train(frame, y, 12)
    model = gx.convert(booster, example=frame.head(2))
    assert model.feature_names == tuple(frame)
    served = as_values(frame)
    served.loc[:40, "site"], served.loc[30:70, "size"], served.loc[60:90, "ad"] = "new", "XL", 1
    typed = served[list(frame)].astype(dict.fromkeys(["site", "size", "ad"], "category"))
    assert_like_lightgbm(booster, typed, served, model)


def test_category_columns_are_told_from_the_file(tmp_path):
    frame, y = categories()
    booster = train(frame, y, 12)
    booster.save_model(tmp_path / "model.txt")
    model = gx.convert(tmp_path / "model.txt")
    assert [column.kind for column in model.schema.columns][1:] == ["string", "string", "integer"]
    assert_like_lightgbm(booster, frame, as_values(frame), model)
    assert model.id == gx.convert(booster).id


def test_a_count_beside_a_category_needs_no_example():
    frame, y = categories()
    frame = frame[["ad", "site"]].assign(position=np.arange(len(frame)) % 3)
    assert_like_lightgbm(train(frame, y), frame, as_values(frame))


@pytest.mark.parametrize(
    "levels", [[10, 20, 30], ["S", "M", "L"], [10, 20, 30, 40], ["1", "2", "3", "4"]]
)
def test_columns_that_the_file_cannot_tell_apart_need_an_example(levels):
    codes = np.random.default_rng(0).integers(3, size=(300, 2))
    frame = pd.DataFrame({"id": codes[:, 0]})
    frame["size"] = pd.Categorical.from_codes(codes[:, 1], levels, ordered=True)
    booster = train(frame, codes @ [1.0, 3.0], categorical=["id"])
    with pytest.raises(InputError, match="`example`"):
        gx.convert(booster)
    model = gx.convert(booster, example=frame)
    assert_like_lightgbm(booster, frame, as_values(frame), model)
    assert gx.verify(model, booster).ok


@pytest.mark.parametrize("levels", [[2.5, -1.0, 0.1], [True, False]])
def test_categories_that_are_floats_or_booleans(levels):
    codes = np.random.default_rng(0).integers(len(levels), size=300)
    frame = pd.DataFrame({"level": pd.Categorical.from_codes(codes, levels)})
    booster = train(frame, codes % 2)
    model = gx.convert(booster)
    assert_like_lightgbm(booster, frame, as_values(frame), model)
    assert gx.verify(model, booster).ok


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, lambda X: X.astype(object)])
def test_an_integer_example_folds_in_the_rounding_to_float32(form):
    random = np.random.default_rng(0)
    X = random.integers([1_700_000_000, 2**24 - 4, -2], [1_700_020_000, 2**24 + 9, 3], (2000, 3))
    y = np.sin(X[:, 0] / 900) + X[:, 1] % 4 + (X[:, 2] == 0)
    booster = train(X, y, categorical=[1], zero_as_missing=True, num_leaves=30)
    assert (booster.predict(X) != booster.predict(X.astype(np.float64))).any()
    model = gx.convert(booster, example=form(X[:3]))
    assert_like_lightgbm(booster, X, model=model)
    assert gx.verify(model, booster, X).ok


def test_a_frame_of_integers_is_not_rounded():
    frame = pd.DataFrame({"second": 1_700_000_000 + np.arange(500)})
    booster = train(frame, np.arange(500) // 7 % 2, num_leaves=30)
    assert_like_lightgbm(booster, frame, model=gx.convert(booster, example=frame))


def test_a_files_column_is_a_category_only_if_it_shares_a_value_with_the_list(tmp_path, capsys):
    codes = np.random.default_rng(0).integers(3, size=(300, 2))
    size = pd.Categorical.from_codes(codes[:, 1], [10, 20, 30, 40], ordered=True)
    frame = pd.DataFrame({"slot": codes[:, 0], "size": size})
    booster = train(frame, codes @ [1.0, 3.0], categorical=["slot"])
    booster.save_model(source := tmp_path / "model.txt")
    frame.to_csv(rows := tmp_path / "rows.csv", index=False)
    command = ["convert", str(source), "--out", str(tmp_path / "out"), "--example", str(rows)]
    assert main([*command, "--categorical", "slot"]) != 0
    assert "do not fit" in capsys.readouterr().err
    assert main([*command, "--categorical", "size"]) == 0
    assert_like_lightgbm(booster, frame, model=gx.load(tmp_path / "out"))


def test_an_example_must_fit():
    frame, y = categories()
    booster = train(frame, y)
    with pytest.raises(InputError, match=r"`example` does not fit.*'site'"):
        gx.convert(booster, example=frame.drop(columns="site"))
    with pytest.raises(InputError, match="do not fit the 3"):
        gx.convert(booster, example=frame.astype({"bid price": "category"}))
    with pytest.raises(InputError, match="has 2 columns, but the source was trained on 4"):
        gx.convert(booster, example=np.zeros((1, 2)))


def test_an_example_names_the_columns_of_an_array():
    X, y = numbers()
    booster, frame = train(X, y), pd.DataFrame(X, columns=list("abcd"))
    assert not gx.convert(booster).schema.named
    model = gx.convert(booster, example=frame)
    assert_like_lightgbm(booster, X, frame.iloc[:, ::-1], model)
    assert gx.verify(model, booster, frame).ok


def test_names_keep_their_odd_characters(tmp_path):
    X, y = numbers()
    frame = pd.DataFrame(X, columns=["prix\xa0€", "a=b", "tab\there", "Tree=0"])
    train(frame, y).save_model(tmp_path / "model.txt")
    assert gx.convert(tmp_path / "model.txt").feature_names == tuple(frame)


def test_early_stopping_and_labels():
    X, y = numbers()
    labels = np.array(["no", "yes"])[as_labels(y)]
    data = lgb.Dataset(X[:200], as_labels(y)[:200])
    booster = lgb.train(
        {"objective": "binary", "learning_rate": 0.9, "verbose": -1},
        data,
        60,
        [data.create_valid(X[200:], as_labels(y)[200:])],
        callbacks=[lgb.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    assert gx.convert(booster).source_trees == booster.best_iteration < booster.num_trees()
    assert_like_lightgbm(booster, X)

    frame = pd.DataFrame(X, columns=list("abcd"))
    wrapper = lgb.LGBMClassifier(n_estimators=4, verbose=-1).fit(frame, labels)
    assert gx.convert(wrapper).classes == ("no", "yes")
    assert_serves(gx.convert(wrapper), frame, wrapper.predict_proba(frame)[:, 1])


def test_a_tree_of_one_leaf():
    X, y = numbers()
    assert_like_lightgbm(train(X, y, min_data_in_leaf=1000), X)


def test_linear_trees_are_a_source_of_leaves_only():
    X, y = numbers()
    booster = train(X, y, linear_tree=True)
    with pytest.raises(UnsupportedError, match=r"linear trees.*`trees`"):
        gx.convert(booster)
    np.testing.assert_array_equal(adopt(booster).leaves(X), booster.predict(X, pred_leaf=True))


@pytest.mark.parametrize(
    ("params", "named"),
    [
        ({"objective": "cross_entropy_lambda"}, "cross_entropy_lambda"),
        ({"reg_sqrt": True}, "regression sqrt"),
    ],
)
def test_other_links_are_refused_by_name(params, named):
    X, y = numbers()
    with pytest.raises(UnsupportedError, match=named):
        gx.convert(train(X, as_labels(y), **params))


def test_scores_that_stop_early_are_refused():
    X, y = numbers()
    wrapper = lgb.LGBMClassifier(n_estimators=2, verbose=-1, pred_early_stop=True)
    with pytest.raises(UnsupportedError, match="pred_early_stop"):
        gx.convert(wrapper.fit(X, as_labels(y)))


def test_a_text_file_converts_without_any_training_library(tmp_path):
    train(*categories()).save_model(tmp_path / "model.txt")
    script = (
        "import sys, gbdtlr_export as gx; gx.convert(sys.argv[1]);"
        "sys.exit(', '.join({'lightgbm', 'sklearn', 'xgboost', 'pandas'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "model.txt"], check=True)
