"""A converted CatBoost model's contributions are its `ShapValues`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

import gbdtlr_export as gx
from tests.support.catboost_models import catboost, fitted, table, with_combinations
from tests.support.exactness import assert_exact

X, SIGNAL = table(400, 0)


def contributions_and_catboosts(source, model):
    rows = pd.concat([X[:30], table(30, 1, users=30)[0]])
    pool = catboost.Pool(rows, cat_features=source.get_cat_feature_indices())
    theirs = source.get_feature_importance(pool, type="ShapValues", thread_count=1)
    return gx.Scorer(model).predict_contributions(rows), theirs


def test_combinations_credit_their_whole_categories_and_not_their_tests(tmp_path):
    source = with_combinations()
    gx.save(gx.convert(source, example=X), tmp_path / "m")
    model = gx.load(tmp_path / "m")
    assert len(model.sections["uncredited_parts"])
    assert (model.forest.leaf_counts == 0).any()
    assert_exact(*contributions_and_catboosts(source, model))


def test_a_pipeline_keeps_whom_combinations_credit():
    source = with_combinations()
    steps = make_column_transformer(("passthrough", list(X)), verbose_feature_names_out=False)
    pipeline = make_pipeline(steps.set_output(transform="pandas").fit(X), source)
    assert_exact(*contributions_and_catboosts(source, gx.convert(pipeline, example=X)))


@pytest.mark.parametrize(
    "options",
    [
        {"y": np.digitize(SIGNAL, (-0.5, 1)), "loss_function": "MultiClass"},
        {"one_hot_max_size": 20, "depth": 5},
        {"depth": 9, "iterations": 2},
    ],
)
def test_other_models(options):
    source = fitted(**options)
    assert_exact(*contributions_and_catboosts(source, gx.convert(source, example=X)))
