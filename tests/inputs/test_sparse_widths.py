"""Sparse rows that are narrower than the model, and models of very many columns."""

import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gbdtlr_export as gx
from gbdtlr_export.model import checks, reference
from gbdtlr_export.model.narrowing import is_wide, narrowed
from gbdtlr_export.onnx_export import run_onnx
from tests.support.random_models import edge_rows, random_model

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 6)) * (RANDOM.random((300, 6)) < 0.5)
Y = (X.sum(axis=1) > 0).astype(int)


def spread(width):
    """The rows as a few of so many columns, the first and the last among them."""
    rows = sparse.csr_matrix(X)
    places = np.linspace(0, width - 1, X.shape[1]).astype(np.int32)
    return sparse.csr_matrix((rows.data, places[rows.indices], rows.indptr), (len(X), width))


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix])
def test_xgboost_takes_the_absent_last_columns_for_missing(form):
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(sparse.csr_matrix(X), Y), 3)
    model, batch = gx.convert(booster), form(X[:, :4])
    expected = booster.predict(xgboost.DMatrix(sparse.csr_matrix(batch)))
    assert_allclose(gx.Scorer(model).predict(batch), expected, atol=1e-6)
    assert_allclose(run_onnx(gx.to_onnx(model), batch)["prediction"].ravel(), expected, atol=1e-6)
    for refused in (X[:, :4], form(np.hstack([X, X]))):
        with pytest.raises(gx.InputError, match="but the model expects 6"):
            gx.Scorer(model).predict(refused)


def test_lightgbm_does_not():
    trees = lightgbm.LGBMClassifier(n_estimators=2, verbose=-1).fit(sparse.csr_matrix(X), Y)
    with pytest.raises(gx.InputError, match="has 4 columns, but the model expects 6"):
        gx.Scorer(gx.convert(trees)).predict(sparse.csr_matrix(X[:, :4]))


@pytest.mark.parametrize(
    "trees",
    [
        lightgbm.LGBMClassifier(n_estimators=3, num_leaves=6, verbose=-1, n_jobs=1),
        xgboost.XGBClassifier(n_estimators=3, max_depth=3, tree_method="exact", n_jobs=1),
    ],
)
def test_a_wide_model_from_conversion_to_scores(trees, tmp_path):
    rows = spread(10_000)
    gx.save(gx.convert(trees.fit(rows, Y)), tmp_path / "wide.gbdtlr")
    model = gx.load(tmp_path / "wide.gbdtlr")
    assert is_wide(model)
    scorer = gx.Scorer(model)
    assert_allclose(scorer.predict(rows), trees.predict_proba(rows)[:, 1], atol=1e-6)
    assert scorer.predict(rows[:0]).shape == (0,)
    report = gx.verify(model, trees, rows[:50], exported=[])
    assert report.ok, report
    assert report.leaves_reached == model.forest.leaf_count


def test_the_limit_admits_two_hashers_side_by_side():
    checks.require_within_limit("columns", 2 * 2**20 + 1000)


@pytest.mark.parametrize("seed", range(4))
def test_narrowing_moves_terms_and_keyed_tables_too(seed):
    model = random_model(seed, trees=2, leaves=3, tables=True)
    rows, narrow = edge_rows(model, 50), narrowed(model)
    assert narrow.model.extended_width < model.extended_width
    found = reference.predict(narrow.model, rows[:, narrow.columns])
    assert_array_equal(found, reference.predict(model, rows))
