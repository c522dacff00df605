"""Pipelines as teams write them. The oracle is the pipeline, given raw rows."""

from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)
from sklearn.tree import DecisionTreeClassifier

import gbdtlr_export as gx
from tests.support.exactness import assert_exact
from tests.support.random_pipelines import raw_table

FRAME, SIGNAL = raw_table()
Y = np.median(SIGNAL) < SIGNAL
NUMBERS = FRAME[["age", "hour", "score"]]


def light(**options):
    return lightgbm.LGBMClassifier(n_estimators=3, min_child_samples=3, verbose=-1, **options)


def extreme(**options):
    return xgboost.XGBClassifier(n_estimators=3, max_depth=4, n_jobs=1, **options)


def hybrid(**options):
    return gx.GBDTLRClassifier(light(num_leaves=6), LogisticRegression(), random_state=0, **options)


def converted(pipeline, rows, **options):
    """The model, once it has the pipeline's leaves for the probes and its scores for `rows`."""
    model = gx.convert(pipeline, **options)
    error = gx.Scorer(model).predict(rows) - pipeline.predict_proba(rows)[:, 1]
    assert np.abs(error).max() < (1e-6 if "XGB" in str(pipeline) else 1e-12)
    return model


def test_a_threshold_moves_to_the_exact_float():
    pipeline = make_pipeline(StandardScaler(), light()).fit(NUMBERS, Y)
    model = converted(pipeline, NUMBERS)
    for toward in (np.inf, -np.inf):
        moved = replace(model.forest, threshold=np.nextafter(model.forest.threshold, toward))
        assert gx.verify(replace(model, forest=moved), pipeline, exported=[]).leaf_mismatches


def test_dropped_columns_are_not_required():
    steps = make_column_transformer(
        (OneHotEncoder(), make_column_selector("site")),
        (SimpleImputer(), ["empty", "price"]),
        ("drop", ["user", "device"]),
        remainder="passthrough",
    )
    with pytest.warns(UserWarning, match="Skipping"):
        model = converted(make_pipeline(steps, light()).fit(FRAME, Y), FRAME)
    assert model.feature_names == ("price", "age", "count", "hour", "score", "site", "size")


def test_without_names_every_column_keeps_its_place():
    rows = FRAME[["device", "score", "age", "hour"]].to_numpy()
    steps = make_column_transformer((OrdinalEncoder(), [0, 3]), (MinMaxScaler(), [2]))
    model = converted(make_pipeline(steps, light()).fit(rows, Y), rows)
    assert [c.kind for c in model.schema.columns] == ["string", "numeric", "numeric", "integer"]


@pytest.mark.parametrize(
    ("strict", "settings"),
    [
        (OneHotEncoder(), {"handle_unknown": "ignore"}),
        (OrdinalEncoder(), {"handle_unknown": "use_encoded_value", "unknown_value": -1}),
    ],
)
def test_an_unseen_category_on_which_the_pipeline_raises(strict, settings):
    rows, new = FRAME[["device", "hour"]], pd.DataFrame({"device": ["tv", "desk"], "hour": [1, 9]})
    pipeline = make_pipeline(strict, light()).fit(rows, Y)
    with pytest.raises(ValueError, match="unknown categories"):
        pipeline.predict_proba(new)
    tolerant = make_pipeline(clone(strict).set_params(**settings), light()).fit(rows, Y)
    assert_exact(gx.Scorer(gx.convert(pipeline)).predict(new), tolerant.predict_proba(new)[:, 1])
    assert strict.handle_unknown == "error"


@pytest.mark.parametrize("blank", [None, "?", np.nan])
def test_text_is_imputed_whatever_means_missing(blank):
    rows = pd.DataFrame({"site": [blank if v != v else v for v in FRAME["site"]]}, dtype=object)
    filler = SimpleImputer(missing_values=blank, strategy="most_frequent", add_indicator=True)
    converted(make_pipeline(filler, OneHotEncoder(), extreme()).fit(rows, Y), rows)


def test_none_and_nan_as_two_categories_are_refused_with_advice_that_works():
    rows = pd.DataFrame({"site": [None, np.nan, "a"] * 100}, dtype=object)
    pipeline = make_pipeline(OneHotEncoder(), light())
    with pytest.raises(gx.UnsupportedError, match="None from NaN in column 'site'"):
        gx.convert(pipeline.fit(rows, Y))
    converted(pipeline.fit(rows.fillna(np.nan), Y), rows.fillna(np.nan))


def test_float32_columns_are_scaled_in_float32():
    rows = FRAME[["price", "size", "hour"]].astype({"price": "f4", "size": "f4", "hour": "i1"})
    pipeline = make_pipeline(MinMaxScaler(), extreme()).fit(rows, Y)
    with pytest.raises(gx.InputError, match=r"fitted on float32.*`example`"):
        gx.convert(pipeline)
    converted(pipeline, rows, example=rows.head())
    widened = gx.convert(pipeline, example=rows.head().astype(float))
    assert gx.verify(widened, pipeline, rows, exported=[]).leaf_mismatches


def test_only_scalers_hand_absent_entries_on_to_xgboost():
    rows = FRAME[["count", "hour"]].to_numpy(float)
    rows[::3, 0], rows[1::7, 0] = 0, np.nan
    y = Y ^ np.isnan(rows[:, 0])
    densifier = make_column_transformer(("passthrough", [0, 1]))
    for step in (densifier, StandardScaler(with_mean=False, with_std=False)):
        converted(make_pipeline(step, extreme()).fit(rows, y), sparse.csr_matrix(rows))


def test_sparse_input_is_scaled_as_sparse():
    rows = sparse.csr_matrix(FRAME[["count", "hour"]].to_numpy())
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(with_mean=False), extreme())
    converted(pipeline.fit(rows, Y), rows, example=rows[:5])


@pytest.mark.parametrize(
    ("last", "options"),
    [
        (light(min_data_per_group=2), {"lgbmclassifier__categorical_feature": [0, 1]}),
        (extreme(enable_categorical=True, feature_types=["c", "c"]), {}),
        (HistGradientBoostingClassifier(max_iter=3, categorical_features=[0, 1]), {}),
    ],
    ids=["LightGBM", "XGBoost", "scikit-learn"],
)
def test_codes_as_the_last_steps_categories(last, options):
    rows = FRAME[["site", "user"]]
    converted(make_pipeline(OrdinalEncoder(), last).fit(rows, Y, **options), rows)


@pytest.mark.parametrize("last", [light(min_data_per_group=2), extreme(enable_categorical=True)])
def test_a_category_type_passes_through_frames(last):
    rows = FRAME[["site", "hour", "price"]].astype({"site": "category", "hour": "category"})
    steps = make_column_transformer((StandardScaler(), ["price"]), remainder="passthrough")
    pipeline = make_pipeline(steps.set_output(transform="pandas"), last).fit(rows, Y)
    converted(pipeline, rows, example=rows.head())


def many_ids(count=600):
    ids = np.random.default_rng(0).integers(0, count, 4 * count)
    return pd.DataFrame({"id": ids.astype(str), "other": ids % 7}), np.sin(ids) > 0.3


def test_a_large_target_encoding_is_a_keyed_table():
    rows, y = many_ids()
    model = converted(make_pipeline(TargetEncoder(), light()).fit(rows, y), rows)
    assert [table.columns for table in model.tables] == [[0]]
    assert len(model.forest.members) < 7 * model.forest.split_count


def test_a_one_hot_split_lists_one_category():
    rows, y = many_ids()
    pipeline = make_pipeline(OneHotEncoder(), light()).fit(rows, y)
    forest, bare = converted(pipeline, rows).forest, gx.convert(pipeline[-1], check=False).forest
    assert len(forest.members) == forest.split_count
    counts = (each.leaf_counts[each.one_hot_order] for each in (forest, bare))
    np.testing.assert_array_equal(*counts)


def test_a_classifiers_terms_and_crosses_are_carried_through():
    rows = FRAME.drop(columns="empty").assign(constant=1.0, size=FRAME["size"].fillna(3))
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(missing_values=-1), MinMaxScaler(clip=True)), ["age"]),
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["price"]),
        (SimpleImputer(strategy="constant", fill_value="none"), ["site"]),
        (OneHotEncoder(sparse_output=False), ["hour"]),
        (OrdinalEncoder(max_categories=5), ["user"]),
        (KBinsDiscretizer(3, encode="ordinal", strategy="uniform"), ["score"]),
        ("passthrough", ["device", "constant"]),
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    last = hybrid(categorical=["user"], crosses=[("site", "device"), ("user", "device")])
    pipeline = make_pipeline(steps, last).fit(rows, Y)
    model = converted(pipeline, rows)
    assert gx.verify(model, pipeline, rows, exported=[]).ok
    assert "constant" not in model.feature_names

    inner = gx.Scorer(gx.convert(last, check=False)).predict_contributions(steps.transform(rows))
    assert_exact(gx.Scorer(model).predict_contributions(rows)[:, -1], inner[:, -1])


def test_monotone_constraints_follow_their_columns():
    steps = make_column_transformer((StandardScaler(), ["score"]), (MinMaxScaler(), ["age"]))
    steps.transformer_weights = {"minmaxscaler": -1}
    pipeline = make_pipeline(steps, light(monotone_constraints=[1, 1])).fit(NUMBERS, Y)
    assert converted(pipeline, NUMBERS).metadata["monotone"] == {"score": 1, "age": -1}


def test_verify_leaves_the_rows_as_they_were():
    rows = NUMBERS.to_numpy(copy=True)
    pipeline = make_pipeline(StandardScaler(copy=False), light()).fit(rows.copy(), Y)
    assert gx.verify(gx.convert(pipeline), pipeline, rows, exported=[]).ok
    np.testing.assert_array_equal(rows, NUMBERS)


class OwnScaler(StandardScaler):
    pass


@pytest.mark.parametrize("step", [PCA(), FunctionTransformer(np.sin), OwnScaler()], ids=str)
def test_any_other_step_is_refused_by_name_with_advice_that_works(step):
    nested = make_column_transformer((make_pipeline(MinMaxScaler(), step), [0, 1]))
    tree = DecisionTreeClassifier(max_depth=3)
    advice = f"step {type(step).__name__} exactly. Compute its columns ahead of the pipeline"
    for steps in ([step, MinMaxScaler()], [nested]):
        with pytest.raises(gx.UnsupportedError, match=advice):
            gx.convert(make_pipeline(*steps, tree).fit(NUMBERS, Y))
    computed = step.fit_transform(NUMBERS)
    converted(make_pipeline(MinMaxScaler(), tree).fit(computed, Y), computed)


@pytest.mark.parametrize("output", ["pandas", "default"])
def test_catboost_is_shown_the_categories_that_the_steps_make(output):
    from tests.support.catboost_models import QUIET, catboost

    steps = make_column_transformer(
        (SimpleImputer(strategy="constant", fill_value="none"), ["site", "device"]),
        (StandardScaler(), ["price"]),
    ).set_output(transform=output)
    last = catboost.CatBoostClassifier(5, depth=3, cat_features=[0, 1], **QUIET)
    pipeline = make_pipeline(steps, last).fit(FRAME, Y)
    model = converted(pipeline, FRAME, example=FRAME)
    assert model.tables
    assert gx.verify(model, pipeline, FRAME, exported=[]).ok


def test_long_ids_that_are_also_read_as_floats_are_refused_with_advice_that_works():
    def fitted(imputed):
        filled = make_pipeline(SimpleImputer(strategy="most_frequent"), OrdinalEncoder())
        steps = make_column_transformer((OneHotEncoder(), ["user"]), (filled, imputed))
        return make_pipeline(steps, light()).fit(FRAME, Y)

    with pytest.raises(gx.UnsupportedError, match=r"'user', whose ids.*an imputer of its own"):
        gx.convert(fitted(["user", "size"]))
    converted(fitted(["user"]), FRAME)
