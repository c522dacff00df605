"""Frozen trees, on rows that they have and have not seen."""

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from xgboost import XGBClassifier

import gbdtlr_export as gx
from tests.support.training import normalized_entropy, small_trees

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(8000, 5))
Y = (RANDOM.logistic(size=8000) < X[:, 0] - 1 + X[:, 1] * X[:, 2]).astype(int)
TREES = {
    "lightgbm": small_trees(n_estimators=30, num_leaves=31),
    "bagged": small_trees(n_estimators=30, num_leaves=31, subsample=0.7, subsample_freq=1),
    "goss": small_trees(n_estimators=30, num_leaves=31, data_sample_strategy="goss"),
    "xgboost": XGBClassifier(n_estimators=20, n_jobs=1),
    "histogram": ensemble.HistGradientBoostingClassifier(max_iter=20),
    "forest": ensemble.RandomForestClassifier(5, min_samples_leaf=10, random_state=0),
}


def fitted(trees, rows, **options):
    return gx.GBDTLRClassifier(FrozenEstimator(trees), random_state=0).fit(
        X[rows], Y[rows], **options
    )


@pytest.mark.parametrize("name", TREES)
def test_their_own_rows_are_refused_and_new_ones_are_not(name):
    trees = clone(TREES[name]).fit(X[:2000], Y[:2000])
    for rows in (slice(2000), slice(1000, 2000), slice(3000)):
        with pytest.raises(gx.InputError, match="frozen trees were grown on"):
            fitted(trees, rows)
    fit = fitted(trees, slice(2000, 4000))
    found = normalized_entropy(Y[4000:], fit.predict_proba(X[4000:])[:, 1])
    assert found < 1.01 * normalized_entropy(Y[4000:], trees.predict_proba(X[4000:])[:, 1])
    assert fit.metrics_["normalized_entropy"] == pytest.approx(found, abs=0.04)


def test_their_own_rows_will_do_if_the_validation_rows_are_new():
    trees = clone(TREES["lightgbm"]).fit(X[:2000], Y[:2000])
    fit = fitted(trees, slice(2000), validation=(X[2000:4000], Y[2000:4000]))
    ours, theirs = (
        normalized_entropy(Y[4000:], m.predict_proba(X[4000:])[:, 1]) for m in (fit, trees)
    )
    assert ours < 1.01 * theirs
    with pytest.raises(gx.InputError, match="frozen trees were grown on"):
        fitted(trees, slice(2000, 4000), validation=(X[:2000], Y[:2000]))


def test_trees_too_small_to_memorize_are_taken_but_not_measured():
    trees = small_trees().fit(X[:4000], Y[:4000])
    fit = fitted(trees, slice(4000))
    ours, theirs = (
        normalized_entropy(Y[4000:], m.predict_proba(X[4000:])[:, 1]) for m in (fit, trees)
    )
    assert ours < theirs
    assert fit.metrics_ == {}


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_thinning_the_negatives_does_not_hide_their_own_rows(name):
    trees = FrozenEstimator(clone(TREES[name]).fit(X[:2000], Y[:2000]))
    thinning = gx.GBDTLRClassifier(trees, negative_sample_rate=0.2, random_state=0)
    with pytest.raises(gx.InputError, match="frozen trees were grown on"):
        thinning.fit(X[:2000], Y[:2000])
    with pytest.raises(gx.InputError, match="frozen trees were grown on"):
        thinning.fit(X[2000:4000], Y[2000:4000], validation=(X[:2000], Y[:2000]))


@pytest.mark.parametrize("grown_with_copies", [True, False])
def test_copies_do_not_hide_their_own_rows(grown_with_copies):
    over_sampled = np.append(np.arange(2000), np.flatnonzero(Y[:2000]).repeat(4))
    grown_on = over_sampled if grown_with_copies else slice(2000)
    trees = clone(TREES["lightgbm"]).fit(X[grown_on], Y[grown_on])
    with pytest.raises(gx.InputError, match="frozen trees were grown on"):
        fitted(trees, over_sampled)
