import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import gbdtlr_export as gx
from tests.support.catboost_models import catboost, fitted, table
from tests.support.exactness import assert_exact

X, SIGNAL = table(600, 0)
NEW, NEW_SIGNAL = table(600, 1, users=14)
Y, NEW_Y = SIGNAL > 0, NEW_SIGNAL > 0


def unfitted(**options):
    asked = {"iterations": 10, "depth": 3, "max_ctr_complexity": 2, "thread_count": 1}
    return catboost.CatBoostClassifier(**asked | options)


def classifier(trees, linear=None, **options):
    return gx.GBDTLRClassifier(trees, linear, categorical=["user"], random_state=0, **options)


def assert_converts(estimator):
    expected = estimator.predict_proba(NEW)[:, -estimator.to_model().outputs :]
    scorer = gx.Scorer(gx.convert(estimator))
    assert_exact(scorer.predict(NEW).reshape(expected.shape), expected)
    return scorer


def test_it_gets_the_categories_and_leaves_no_trace(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    estimator = classifier(unfitted(), crosses=[("site", "user")]).fit(X, Y)
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")
    assert estimator.trees_.get_cat_feature_indices() == [1, 3, 5]
    leaves = assert_converts(estimator).predict_leaves(X)
    np.testing.assert_array_equal(leaves, estimator.trees_.calc_leaf_indexes(X))


def test_early_stopping_keeps_the_trials_learning_rate():
    trees = unfitted(iterations=40, early_stopping_rounds=2, cat_features=["site"])
    labels = np.array(["a", "b", "c"])[np.digitize(SIGNAL, (0, 1))]
    estimator = classifier(trees, crosses=None).fit(
        X[:400], labels[:400], validation=(X[400:], labels[400:])
    )
    assert_converts(estimator)
    noise = np.random.default_rng(0).random(600) < 0.5
    assert classifier(trees, crosses=None).fit(X, noise).trees_.tree_count_ < 40


def test_a_row_does_not_see_its_own_label_in_the_counters():
    """Each user has a few rows and tells nothing, so all that the leaves could learn is a leak."""
    random = np.random.default_rng(0)
    users, labels = random.integers(400, size=(2000, 1)), random.random(2000) < 0.5
    trees = unfitted(iterations=30, learning_rate=0.3)
    estimator = gx.GBDTLRClassifier(
        trees, LogisticRegression(C=0.1), categorical=[0], passthrough=False
    )
    estimator.fit(users[:1000], labels[:1000])
    assert log_loss(labels[1000:], estimator.predict_proba(users[1000:])) < 0.74


def test_monotone_constraints_hold():
    estimator = classifier(unfitted(), monotone={"bid": 1}, crosses=None).fit(X, Y)
    scorer = assert_converts(estimator)
    scores = [scorer.predict(NEW.assign(bid=bid)) for bid in np.linspace(-2, 2, 9)]
    assert np.diff(scores, axis=0).min() >= 0


def test_a_column_of_numbers_in_cat_features_is_refused():
    with pytest.raises(gx.InputError, match=r"'is_new'.*`categorical`"):
        classifier(unfitted(cat_features=["is_new"])).fit(X, Y)


def test_frozen_trees_need_their_own_table_and_other_rows():
    train, signal = table(600, 2, users=400)
    trees = fitted(X=train, y=signal > 0, max_ctr_complexity=2, iterations=20)
    estimator = gx.GBDTLRClassifier(FrozenEstimator(trees), crosses=None, random_state=0)
    with pytest.raises(gx.InputError, match="`example` lacks"):
        estimator.fit(NEW, NEW_Y)
    with pytest.raises(gx.InputError, match="counters hold the labels"):
        estimator.fit(train, signal > 0)
    estimator.fit(NEW, NEW_Y, example=train)
    leaves = assert_converts(estimator).predict_leaves(NEW)
    np.testing.assert_array_equal(leaves, trees.calc_leaf_indexes(NEW))
    assert gx.verify(estimator.to_model(), estimator, NEW, exported=[]).ok


@pytest.mark.parametrize(
    ("options", "is_weighted"),
    [({"class_weights": [1, 5]}, False), ({"auto_class_weights": "Balanced"}, False), ({}, True)],
)
def test_weighted_frozen_trees_are_refused_their_own_rows(options, is_weighted):
    random = np.random.default_rng(0)
    rows, weights = random.normal(size=(4000, 4)), random.lognormal(size=4000)
    labels = rows[:, 0] + random.logistic(size=4000) > 1
    own, other = (
        (rows[h], labels[h], weights[h] if is_weighted else None) for h in np.s_[::2, 1::2]
    )
    trees = unfitted(iterations=30, depth=5, verbose=False, allow_writing_files=False, **options)
    estimator = gx.GBDTLRClassifier(FrozenEstimator(trees.fit(*own[:2], sample_weight=own[2])))
    with pytest.raises(gx.InputError, match="were grown on some or all of the rows"):
        estimator.fit(*own)
    assert estimator.fit(*other).metrics_
