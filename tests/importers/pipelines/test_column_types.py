"""Pipelines on columns whose type or container changes what scikit-learn does with them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)
from xgboost import XGBRegressor

import gbdtlr_export as gx

passes_polars_through = pytest.mark.skipif(
    sklearn.__version__.startswith("1.7."), reason="its ColumnTransformer fails on polars 2"
)


def fitted(rows, *steps):
    """XGBoost's thresholds are values of its rows, so the last bit of a scaled one matters."""
    y = np.random.default_rng(1).normal(size=len(rows))
    return make_pipeline(*steps, XGBRegressor(n_estimators=3, n_jobs=1)).fit(rows, y)


def assert_same(pipeline, example, rows):
    found = gx.Scorer(gx.convert(pipeline, example=example)).predict(rows)
    np.testing.assert_allclose(found, pipeline.predict(rows), rtol=0, atol=1e-5)


def tenths():
    values = np.random.default_rng(0).integers(-3, 9, (200, 2)) * 0.1
    return pd.DataFrame(values.astype(np.float32), columns=["a", "b"])


@pytest.mark.parametrize(
    "steps",
    [
        lambda: [StandardScaler()],
        lambda: [SimpleImputer(), MinMaxScaler()],
        pytest.param(
            lambda: [make_column_transformer(("passthrough", ["a", "b"])), StandardScaler()],
            marks=passes_polars_through,
        ),
    ],
    ids=["scaled in float64", "filled in float64", "an array of float32 in between"],
)
def test_float32_in_polars(steps):
    rows = pl.from_pandas(tenths())
    assert_same(fitted(rows, *steps()), rows[:5], rows)


@passes_polars_through
@pytest.mark.parametrize("weight", [0.3, 3, np.float32(0.3)])
def test_float32_in_polars_with_a_weight(weight):
    rows = pl.from_pandas(tenths())
    columns = make_column_transformer(("passthrough", ["a", "b"]))
    pipeline = fitted(
        rows, columns.set_params(transformer_weights={"passthrough": weight}), StandardScaler()
    )
    assert_same(pipeline, rows[:5], rows)


def test_float32_in_an_arrow_table():
    rows = pa.Table.from_pandas(tenths())
    assert_same(fitted(rows, StandardScaler()), rows[:5], rows)


def test_float32_in_polars_between_steps():
    rows = tenths()
    pipeline = fitted(rows, SimpleImputer().set_output(transform="polars"), StandardScaler())
    assert_same(pipeline, rows[:5], rows)


def test_verify_knows_that_the_example_was_polars():
    rows = pl.from_pandas(tenths())
    pipeline = fitted(rows, StandardScaler())
    assert gx.verify(gx.convert(pipeline, example=rows[:5]), pipeline, rows).ok


def test_polars_in_two_float_types_is_refused():
    rows = pl.from_pandas(tenths())
    kept = make_pipeline(SimpleImputer(strategy="constant"), StandardScaler())
    pipeline = fitted(rows, make_column_transformer((kept, [0]), (StandardScaler(), [1])))
    with pytest.raises(gx.UnsupportedError, match="Cast those columns to Float64"):
        gx.convert(pipeline, example=rows)


def flags_and_text():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"flag": rng.random(200) < 0.5, "text": rng.choice(["a", "b"], 200)})


@pytest.mark.parametrize("encoder", [OneHotEncoder, OrdinalEncoder, TargetEncoder])
@pytest.mark.parametrize("form", ["polars", "objects with gaps"])
def test_flags_that_an_encoder_holds_as_objects(encoder, form):
    rows = flags_and_text()
    if form == "polars":
        rows = pl.from_pandas(rows)
    else:  # as `read_csv` gives them
        rows["flag"] = rows["flag"].astype(object).mask(rows.index % 7 == 0)
    assert_same(fitted(rows, encoder()), None, rows)


@pytest.mark.parametrize("text", [object, str])
@pytest.mark.parametrize("numbers", [bool, float])
def test_numbers_beside_text_in_an_imputer_that_fills_with_text(numbers, text):
    if (numbers, text) == (bool, str) and sklearn.__version__.startswith("1.7."):
        pytest.skip("its SimpleImputer fails on flags beside the str type of pandas 3")
    rows = flags_and_text().astype({"flag": numbers, "text": text})
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    pipeline = fitted(rows, SimpleImputer(strategy="constant", fill_value="none"), encoder)
    assert_same(pipeline, None, rows.mask(np.eye(len(rows), 2, dtype=bool)))


def test_flags_as_objects_keep_their_names_in_a_frame():
    rows = flags_and_text().astype({"flag": object})
    encoder = OneHotEncoder(sparse_output=False).set_output(transform="pandas")
    assert_same(fitted(rows, encoder, StandardScaler()), None, rows)


def test_ids_that_no_catboost_tree_reads():
    catboost = pytest.importorskip("catboost")
    rows = tenths().astype(float).assign(id=np.arange(200) % 20)
    columns = make_column_transformer((StandardScaler(), ["a"]), ("passthrough", ["id"]))
    trees = catboost.CatBoostRegressor(
        3, depth=2, cat_features=[1], verbose=0, thread_count=1, allow_writing_files=False
    )
    pipeline = make_pipeline(columns.set_output(transform="pandas"), trees).fit(rows, rows["a"])
    assert trees.feature_importances_[1] == 0
    assert_same(pipeline, rows, rows)
    assert gx.verify(gx.convert(pipeline, example=rows), pipeline, rows).ok


def test_text_that_an_imputer_fills_with_a_number_for_catboost():
    catboost = pytest.importorskip("catboost")
    rows = flags_and_text()[["text"]].astype(object)
    rows = rows.mask(rows.index.to_series() % 3 == 0, axis=0)
    imputer = SimpleImputer(strategy="constant", fill_value=-1).set_output(transform="pandas")
    trees = catboost.CatBoostRegressor(
        3, depth=2, cat_features=["text"], verbose=0, thread_count=1, allow_writing_files=False
    )
    pipeline = make_pipeline(imputer, trees).fit(rows, rows["text"].isna() * 1.0)
    assert_same(pipeline, rows, rows)
    assert gx.verify(gx.convert(pipeline, example=rows), pipeline, rows).ok


def test_the_advice_for_nulls_in_polars_text_works():
    rows = pl.DataFrame({"text": ["a", "b", None, "a"] * 50})
    imputer = SimpleImputer(strategy="constant", fill_value="a")
    with pytest.raises(gx.UnsupportedError, match="missing_values=None"):
        gx.convert(fitted(rows, imputer, OrdinalEncoder()))
    assert_same(fitted(rows, imputer.set_params(missing_values=None), OrdinalEncoder()), None, rows)


def flags_with_gaps(gap):
    flags = np.random.default_rng(0).choice(np.array([True, True, False, gap], object), 200)
    rows = pd.DataFrame({"flag": flags, "bid": tenths()["a"]})
    return fitted(rows, SimpleImputer(strategy="most_frequent"), SimpleImputer()), rows


def test_none_that_an_imputer_of_nan_leaves_among_flags_is_refused():
    pipeline, rows = flags_with_gaps(None)
    with pytest.raises(gx.InputError, match=r"None where missing.*`example`"):
        gx.convert(pipeline)
    with pytest.raises(gx.ParityError, match=r"`example`.*'flag'.*None"):
        gx.convert(pipeline, example=rows)


def test_nan_among_flags_is_filled():
    pipeline, rows = flags_with_gaps(np.nan)
    assert_same(pipeline, rows, rows)


def sites(gaps):
    return [None if at < gaps else "abca"[at % 4] for at in range(200)]


def imputed_and_encoded():
    return SimpleImputer(strategy="most_frequent"), OneHotEncoder(
        handle_unknown="ignore", sparse_output=False
    )


def test_a_null_in_polars_text_that_training_never_had_is_left_unfilled():
    rows = pl.DataFrame({"site": sites(0)})
    assert_same(fitted(rows, *imputed_and_encoded()), rows[:5], pl.DataFrame({"site": sites(9)}))


def test_none_that_passes_an_imputer_into_a_pandas_frame_is_refused():
    rows, (imputer, encoder) = pd.DataFrame({"site": sites(9)}, dtype=object), imputed_and_encoded()
    with pytest.raises(gx.UnsupportedError, match="tells None from NaN in column 'site'"):
        gx.convert(fitted(rows, imputer.set_output(transform="pandas"), encoder))
