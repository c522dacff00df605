"""The oracle is always the user's own chain of trees, encoder and regression."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

import gbdtlr_export as gx
from tests.support.exactness import assert_exact

from_fitted = gx.GBDTLRClassifier.from_fitted
X, Y = make_classification(400, 5, n_informative=4, n_redundant=0, random_state=0)
FRAME = pd.DataFrame(X, columns=["a b", "c_1_2", "d", "e", "f"])
FEW = {"n_estimators": 4, "max_depth": 4, "random_state": 0}
LIGHT = {"n_estimators": 4, "num_leaves": 16, "min_child_samples": 30, "verbose": -1, "n_jobs": 1}


def regress(matrix, y=Y):
    return LogisticRegression(max_iter=500).fit(matrix[: len(y)], y)


def assert_adopted(fit, rows, linear, matrix):
    expected = linear.predict_proba(matrix)
    assert_exact(fit.predict_proba(rows), expected)
    scores = gx.Scorer(gx.convert(fit)).predict(rows)
    assert_exact(scores, expected[:, 1] if scores.ndim == 1 else expected)


@pytest.fixture(scope="module")
def booster():
    return lightgbm.LGBMRegressor(objective="binary", **LIGHT).fit(FRAME, Y)


@pytest.fixture(scope="module")
def leaves(booster):
    return booster.predict(FRAME, pred_leaf=True)


def dummies(leaves, **options):
    frame = pd.DataFrame(leaves).add_prefix("gbdt_leaf_")
    return pd.get_dummies(frame, columns=frame.columns, **options)


def strided(leaves, stride=16):
    return np.eye(stride)[leaves].reshape(len(leaves), -1)


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (ensemble.GradientBoostingClassifier, {}),
        (ensemble.RandomForestClassifier, {}),
        (ensemble.RandomForestClassifier, {"drop": "first"}),
        (ensemble.RandomForestClassifier, {"min_frequency": 4}),
        (ensemble.ExtraTreesClassifier, {"min_frequency": 4, "drop": "first"}),
        (
            ensemble.ExtraTreesClassifier,
            {"max_categories": 4, "handle_unknown": "infrequent_if_exist"},
        ),
    ],
)
def test_an_encoder_that_saw_only_some_leaves(kind, options, classes):
    y = (Y + (X[:, 0] > 1)) % classes
    trees = kind(**FEW).fit(X, y)
    reached = trees.apply(X).reshape(len(X), -1)
    encoder = OneHotEncoder(**{"handle_unknown": "ignore"} | options).fit(reached[:60])
    assert sum(map(len, encoder.categories_)) < sum(len(set(tree)) for tree in reached.T)
    linear = regress(matrix := encoder.transform(reached), y[:60])
    assert_adopted(from_fitted(trees, linear, encoder), X, linear, matrix)


def test_random_trees_bring_their_own_encoder():
    trees = ensemble.RandomTreesEmbedding(**FEW).fit(X)
    linear = regress(matrix := trees.transform(X))
    assert_adopted(from_fitted(trees, linear), X, linear, matrix)


def test_leaf_ids_in_any_order(booster, leaves):
    ids = [np.unique(tree)[::-1] for tree in leaves.T]
    ids[1] = []
    matrix = np.hstack([np.equal.outer(*pair) for pair in zip(leaves.T, ids, strict=True)])
    linear = regress(matrix)
    assert_adopted(from_fitted(booster, linear, ids), FRAME, linear, matrix)


@pytest.mark.parametrize("arrange", ["leaves", "before", "after", "shuffled"])
def test_named_dummies(arrange, booster, leaves):
    hot = dummies(leaves, drop_first=arrange == "shuffled")
    matrix = {
        "leaves": hot,
        "before": FRAME.join(hot),
        "after": hot.join(FRAME[["e", "a b"]]),
        "shuffled": hot.join(FRAME).sample(frac=1, axis=1, random_state=0),
    }[arrange]
    linear = regress(matrix)
    assert_adopted(from_fitted(booster, linear), FRAME, linear, matrix)


def test_strided_leaves_from_a_wrapper_a_booster_or_a_file(booster, leaves, tmp_path):
    assert leaves.max() < 15  # so the stride cannot be read off the trees
    linear = regress(matrix := strided(leaves))
    booster.booster_.save_model(path := tmp_path / "trees.txt")
    for trees in (booster, booster.booster_, path):
        assert_adopted(from_fitted(trees, linear), FRAME, linear, matrix)


def test_another_stride_must_be_named(booster, leaves):
    linear = regress(matrix := strided(leaves, 17))
    with pytest.raises(gx.GbdtlrError, match="68 columns"):
        from_fitted(booster, linear)
    assert_adopted(from_fitted(booster, linear, num_leaves=17), FRAME, linear, matrix)


@pytest.mark.parametrize(
    ("side", "listed"), [("before", None), ("after", None), ("after", ["e", 0])]
)
def test_unnamed_numeric_columns_must_be_placed(side, listed, booster, leaves):
    parts = [X if listed is None else X[:, [3, 0]], strided(leaves)]
    linear = regress(matrix := np.hstack(parts if side == "before" else parts[::-1]))
    with pytest.raises(gx.GbdtlrError, match="numeric='before' or 'after'"):
        from_fitted(booster, linear)
    fit = from_fitted(booster, linear, numeric=side, numeric_columns=listed)
    assert_adopted(fit, FRAME, linear, matrix)


def test_layouts_that_do_not_fit_are_refused(booster, leaves):
    hot, forest = dummies(leaves), ensemble.RandomForestClassifier(**FEW).fit(X, Y)
    others = OneHotEncoder().fit(forest.apply(X))
    from_one = pd.get_dummies(pd.DataFrame(leaves, columns=range(1, 5)), columns=range(1, 5))
    cases = [
        (forest, others.transform(forest.apply(X)), {}, "Cannot tell which column"),
        (booster, others.transform(forest.apply(X)), {"encoder": others}, "these trees lack"),
        (booster, hot.values, {"encoder": OneHotEncoder().fit(leaves[:, :3])}, "covers 3 trees"),
        (booster, hot.values, {"encoder": OneHotEncoder()}, "Cannot read leaves"),
        (booster, hot.values, {}, "the leaves take 64"),
        (booster, from_one, {}, "numbered from 0"),
        (booster, hot.assign(site_3_1=X[:, 0]), {}, "'site_3_1' is neither"),
        (booster, np.hstack((X, strided(leaves))), {"numeric": "after"}, "have no leaf"),
        (booster, strided(leaves), {"num_leaves": 2}, "past num_leaves"),
        (booster, strided(leaves), {"numeric": "after", "numeric_columns": ["z"]}, "lists 'z'"),
    ]
    for trees, matrix, options, message in cases:
        with pytest.raises(gx.GbdtlrError, match=message):
            from_fitted(trees, regress(matrix), **options)
    with pytest.raises(gx.GbdtlrError, match="not fitted"):
        from_fitted(booster, LogisticRegression())
