"""Contributions are measured from the rows that a model learned from."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

import gbdtlr_export as gx
from gbdtlr_export.inputs.encoder import Encoder
from tests.support.exactness import assert_exact
from tests.support.shapley import brute_force
from tests.support.training import small_trees


def log(rows=2000, ads=range(30), seed=0):
    """Most rows are from one country, which clicks more."""
    random = np.random.default_rng(seed)
    country = random.choice(["US", "DE", "JP"], rows, p=[0.82, 0.1, 0.08])
    ad, bid = random.choice(ads, rows), random.lognormal(size=rows)
    y = 2 * (country == "US") + np.sin(ad) + np.log(bid) + random.logistic(size=rows) > 2
    bid[random.random(rows) < 0.1] = np.nan
    return pd.DataFrame({"country": country, "ad": ad, "bid": bid}), y.astype(int)


def fit(X, y, **options):
    linear = LogisticRegression(C=0.3)
    return (
        gx.GBDTLRClassifier(small_trees(), linear, random_state=0, **options).fit(X, y).to_model()
    )


def encoded(model, X):
    return np.asarray(Encoder(model.schema).encode(X), float)


def assert_centred_on(model, X):
    rows = encoded(model, X)
    found = gx.Scorer(model).predict_encoded(rows[:20], "contributions")
    assert_exact(found, brute_force(model, rows[:20], training=rows))


def term_counts(model, column):
    """How many rows the model remembers for each of a column's ids, and last for unseen ones."""
    position, rows = model.feature_names.index(column), model.regression.term_rows
    start = 1 + rows[model.regression.term_columns.index(position)] - rows[0]
    ids = (*model.schema.columns[position].vocabulary, "unseen")
    return dict(zip(ids, model.sections["term_sums"][start:], strict=False))


@pytest.fixture(scope="module")
def model():
    return fit(*log(), categorical=["ad"], crosses=[("country", "ad")])


def test_training_centres_every_term_and_saves_that(model, tmp_path):
    gx.save(model, tmp_path / "m")
    assert model.regression.numeric_terms
    assert len(model.regression.category_terms) == 3
    assert_centred_on(gx.load(tmp_path / "m"), log()[0])
    assert model.id == replace(model, sections={}).id


def test_three_classes():
    X, y = log(600)
    assert_centred_on(fit(X, y + (X.ad % 2), categorical=["ad"]), X)


def test_sparse_columns():
    X = sparse.random(800, 30, density=0.04, format="csr", random_state=0)
    model = fit(X, X[:, :9].sum(axis=1).A1 > 0.1)
    assert len(model.regression.numeric_terms) > 20
    assert_centred_on(model, X)


@pytest.mark.parametrize("sections", [None, {}, {"term_sums": [1.0, 2.0]}])
def test_a_value_that_most_rows_share_is_no_large_reason_even_without_the_counts(model, sections):
    model, (X, _) = model if sections is None else replace(model, sections=sections), log()
    terms = [gx.explain(model, X[X.country == each][:1]).terms for each in ("US", "DE")]
    common, rare = (next(t.value for t in each if t.kind == "category") for each in terms)
    assert 0 < common < -rare / 2


def test_a_refit_adds_its_rows_however_they_are_batched(model):
    (first, _), (X, y) = log(), log(900, seed=1)
    weights = np.arange(900) % 9 > 0
    updated = gx.refit(model, X, y, weights, max_ids=0)
    assert_centred_on(updated, pd.concat([first, X[weights]]))
    batches = [
        (X[at : at + 70], y[at : at + 70], weights[at : at + 70]) for at in range(0, 900, 70)
    ]
    sums = gx.refit(model, batches, max_ids=0).sections["term_sums"]
    assert sums.tolist() == updated.sections["term_sums"].tolist()


def test_a_refit_of_a_model_without_counts_has_those_of_its_own_rows(model):
    X, y = log(900, seed=1)
    assert_centred_on(gx.refit(replace(model, sections={}), X, y, max_ids=0), X)


def test_a_new_id_counts_from_the_row_that_gave_it_a_weight(model):
    (first, _), (X, y) = log(), log(900, range(20, 50), seed=1)
    expected = pd.concat([first, X]).ad.value_counts()
    expected[expected.index >= 30] -= 1
    assert term_counts(gx.refit(model, X, y), "ad") == {**expected, "unseen": 20}


def test_the_rows_of_ids_that_left_are_unseen_and_no_new_id_inherits_them(model):
    days = [log(300, range(100 * day, 100 * day + 12), seed=day) for day in range(1, 5)]
    X, y = pd.concat([X for X, _ in days]), np.concatenate([y for _, y in days])
    updated = gx.refit(model, X, y, max_ids=15)
    counts, seen = term_counts(updated, "ad"), X.ad.value_counts()
    assert sum(counts.values()) == 2000 + 1200
    new = [ad for ad in seen.index if ad in counts]
    assert 0 < len(new) < len(seen)
    assert all(0 < counts[ad] < seen[ad] for ad in new)
    assert counts == term_counts(gx.refit(model, days, max_ids=15), "ad")


def test_an_adopted_regression_is_centred_on_the_example_or_else_on_zero():
    X, y = log(600)
    X = X[["ad", "bid"]].fillna(1.0)
    trees = small_trees().fit(X, y)
    encoder = OneHotEncoder().fit(leaves := trees.predict(X, pred_leaf=True))
    linear = LogisticRegression(max_iter=999).fit(sparse.hstack([encoder.transform(leaves), X]), y)
    options = {"encoder": encoder, "numeric": "after"}
    adopt = gx.GBDTLRClassifier.from_fitted
    assert_centred_on(adopt(trees, linear, example=X, **options).to_model(), X)
    model = adopt(trees, linear, **options).to_model()
    found = gx.Scorer(model).predict_encoded(rows := encoded(model, X[:20]), "contributions")
    assert_exact(found, brute_force(model, rows))


@pytest.mark.parametrize(
    ("rows", "others"), [(0, 0), (1e-300, 1e300), (1e308, 1e308), (9, 1e200), (9, -1), (9, np.nan)]
)
def test_sums_that_no_rows_could_give_are_ignored(model, rows, others):
    sums, (X, y) = np.full_like(model.sections["term_sums"], others), log(50)
    sums[0] = rows
    forged, bare = (replace(model, sections=each) for each in ({"term_sums": sums}, {}))
    for pair in ((forged, bare), (gx.refit(forged, X, y), gx.refit(bare, X, y))):
        found, expected = (gx.Scorer(each).predict_contributions(X) for each in pair)
        assert_exact(found, expected)
        assert_exact(found.sum(axis=1), gx.Scorer(pair[0]).predict_raw(X))


def test_nor_are_terms_centred_on_gradient_sums_that_no_rows_could_give(model):
    squares, (X, _) = np.full_like(model.regression.weights, 1e300), log(50)
    squares[0] = 1e-300
    regression = replace(model.regression, gradient_squares=squares)
    scorer = gx.Scorer(replace(model, regression=regression, sections={}))
    assert_exact(scorer.predict_contributions(X).sum(axis=1), scorer.predict_raw(X))
