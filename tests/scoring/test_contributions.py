"""Contributions, against each library's own and against the definition."""

import pickle
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from numpy.testing import assert_array_equal
from scipy import sparse

import gbdtlr_export as gx
from gbdtlr_export.model import Column, Feature, ForestBuilder, Model, Regression, Schema, Tree
from gbdtlr_export.scoring.contributions import small_trees
from gbdtlr_export.scoring.contributions.quadrature import gauss_legendre
from tests.support.exactness import FLOAT32, assert_exact
from tests.support.random_models import calibrated, edge_rows, random_booster, random_model
from tests.support.shapley import brute_force


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    frame = (
        pd.DataFrame(rng.normal(size=(1500, 5))).add_prefix("x").mask(rng.random((1500, 5)) < 0.1)
    )
    frame["site"] = pd.Categorical(rng.choice([*"abcdefgh", None], 1500))
    signal = frame.x0.fillna(1) * frame.x1.fillna(0) + frame.site.cat.codes % 3
    return frame, signal + rng.normal(size=1500)


def with_counts(model, counts):
    return replace(model, forest=replace(model.forest, leaf_counts=counts))


def chain(depth):
    """One tree whose longest path reads every column: `x > 0` leads on, to a leaf that adds 1."""
    builder, nodes = ForestBuilder(), np.arange(2 * depth + 1)
    for column in range(depth):
        builder.add_feature(Feature.number(column))
    left = np.where((nodes % 2 == 0) & (nodes < 2 * depth), nodes + 1, -1)
    counts = np.append(0.01 * 0.99 ** (nodes[:-1] // 2), 0.99**depth)
    feature = (nodes // 2).clip(max=depth - 1)
    builder.add_tree(Tree(left, left + 1, feature, 0.0, False, nodes, leaf_counts=counts))
    schema = Schema(tuple(Column(f"x{at}") for at in range(depth)))
    regression = Regression.of_leaves(np.eye(depth + 1)[:, -1:])
    return Model(schema, builder.build(), regression, "identity")


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options", [{}, {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}]
)
def test_lightgbms_own(table, classes, options):
    frame, signal = table
    source = lightgbm.LGBMClassifier(n_estimators=5, min_child_samples=3, verbose=-1, **options)
    source.fit(frame, pd.qcut(signal, classes, labels=False), sample_weight=np.abs(signal))
    found = gx.Scorer(gx.convert(source)).predict_contributions(frame[:70])
    assert found.shape == ((70, 7) if classes == 2 else (70, 3, 7))
    assert_exact(found.reshape(70, -1), source.predict(frame[:70], pred_contrib=True))


@pytest.mark.parametrize("classes", [2, 3])
def test_xgboosts_own(table, classes):
    frame, signal = table
    source = xgboost.XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1)
    source.fit(frame, pd.qcut(signal, classes, labels=False))
    rows = xgboost.DMatrix(frame[:70], enable_categorical=True)
    expected = source.get_booster().predict(rows, pred_contribs=True).astype(float)
    found = gx.Scorer(gx.convert(source, example=frame)).predict_contributions(frame[:70])
    assert_exact(found, expected, FLOAT32)


@pytest.mark.parametrize(
    "model",
    [
        random_model(0),
        random_model(1, outputs=3),
        random_booster(2),
        random_model(3, leaves=1),
        random_model(7, trees=9, leaves=5, outputs=2),
        calibrated(random_model(8, terms=False), count=2),
        random_model(4, trees=2, leaves=50, categories=1500, tables=False),
    ],
)
def test_the_definition_and_the_same_bits_in_any_batch(model):
    rows, scorer = edge_rows(model, 70), gx.Scorer(model)
    found = scorer.predict_encoded(rows, "contributions")
    assert_exact(found, brute_force(model, rows))
    assert_exact(found.sum(axis=2), scorer.predict_encoded(rows, "raw"))
    assert not found[:, :, model.feature_names.index("unused")].any()
    for size in (1, 3, 5, 33):
        parts = np.split(rows, range(size, 70, size))
        assert_array_equal(
            np.vstack([scorer.predict_encoded(p, "contributions") for p in parts]), found
        )


@pytest.mark.parametrize("kept", [0, 0.4])
def test_leaves_that_no_training_row_reached(kept):
    model = random_model(5, terms=False, tables=False)
    is_kept = np.random.default_rng(0).random(model.forest.leaf_count) < kept
    model, rows = with_counts(model, model.forest.leaf_counts * is_kept), edge_rows(model, 40)
    assert_exact(gx.Scorer(model).predict_encoded(rows, "contributions"), brute_force(model, rows))


@pytest.mark.parametrize("room", [0, 100])
def test_small_trees_are_walked_once_there_is_no_room_for_their_credits(room, monkeypatch):
    monkeypatch.setattr(small_trees, "_MOST_CREDITS", room)
    model = random_model(7, trees=9, leaves=5)
    rows = edge_rows(model, 35)
    assert_exact(gx.Scorer(model).predict_encoded(rows, "contributions"), brute_force(model, rows))


def test_leaves_of_equal_weight_keep_their_counts_though_scoring_prunes_them():
    model = random_model(6, terms=False, tables=False)
    model = replace(model, regression=Regression(np.sign(model.regression.weights).clip(0)))
    rows = edge_rows(model, 40)
    assert_exact(gx.Scorer(model).predict_encoded(rows, "contributions"), brute_force(model, rows))


@pytest.mark.parametrize("depth", [1, 16, 17, 84, 400])
@pytest.mark.parametrize("rows", [1, 8])
def test_a_long_path_is_divided_equally_among_columns_that_are_alike(depth, rows):
    found = gx.Scorer(chain(depth)).predict_contributions(np.ones((rows, depth)))
    expected = np.append(np.full(depth, (1 - 0.99**depth) / depth), 0.99**depth)
    assert_exact(found, np.tile(expected, (rows, 1)), 1e-14)


@pytest.mark.parametrize("count", [1, 2, 7, 40, 300])
def test_a_rule_is_exact_for_every_power_below_twice_its_size(count):
    points, weights = gauss_legendre(count)
    powers = np.arange(2 * count)
    assert_exact(points ** powers[:, None] @ weights, 1 / (powers + 1), 1e-14)


def test_every_form_of_input_and_any_number_of_threads(table):
    frame, signal = table
    model = gx.convert(lightgbm.LGBMRegressor(n_estimators=40, verbose=-1).fit(frame, signal))
    scorer = gx.Scorer(model, threads=1, optional=["x4"])
    expected, records = scorer.predict_contributions(frame), pa.table(frame).to_pylist()
    lists = pa.table(frame).to_pydict()
    for form in (pa.table(frame), pl.DataFrame(lists), lists, records, frame.to_numpy(object)):
        assert_array_equal(gx.Scorer(model, threads=3).predict_contributions(form), expected)
    assert_array_equal(pickle.loads(pickle.dumps(scorer)).predict_contributions(frame), expected)
    without = scorer.predict_contributions(frame.drop(columns="x4"))
    assert_array_equal(without, scorer.predict_contributions(frame.assign(x4=np.nan)))
    assert scorer.predict_contributions(frame[:0]).shape == (0, 7)
    with pytest.raises(gx.InputError, match="no column 'x0'"):
        scorer.predict_contributions(frame.drop(columns="x0"))


def test_a_wide_sparse_model_and_more_rows_than_can_fit():
    rng = np.random.default_rng(0)
    cells = rng.integers(400, size=3000), rng.integers(20, size=3000) * 1000
    X = sparse.csr_matrix((rng.random(3000), cells), shape=(400, 20_000))
    source = lightgbm.LGBMRegressor(n_estimators=3, verbose=-1).fit(X, rng.normal(size=400))
    scorer = gx.Scorer(gx.convert(source))
    # LightGBM 4.6's values for sparse rows differ from its own for the same rows in an array.
    expected = source.predict(X[:70].toarray(), pred_contrib=True)
    assert_exact(scorer.predict_contributions(X[:70]), expected)
    with pytest.raises(gx.InputError, match="Pass at most 49,997 rows at a time"):
        scorer.predict_contributions(sparse.csr_matrix((50_000, 20_000)))


@pytest.mark.parametrize(
    "path",
    sorted(Path(__file__).parents[1].glob("artifact/**/*.gbdtlr")),
    ids=lambda path: path.stem,
)
def test_a_model_saved_by_any_release(path):
    model = gx.load(path)
    rows, scorer = edge_rows(model, 20), gx.Scorer(model)
    assert_exact(
        scorer.predict_encoded(rows, "contributions").sum(axis=2),
        scorer.predict_encoded(rows, "raw"),
    )
