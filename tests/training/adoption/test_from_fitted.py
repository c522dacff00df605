"""The oracle is always the user's own chain of trees, encoder and regression."""

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import ensemble
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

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


def test_another_stride(booster, leaves):
    linear = regress(matrix := strided(leaves, 17))
    with pytest.raises(gx.GbdtlrError, match="68 columns"):
        from_fitted(booster, linear, num_leaves=16)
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
        (booster, hot.values, {"num_leaves": 16}, "the leaves take 64"),
        (booster, from_one, {}, "numbered from 0"),
        (booster, hot.assign(site_3_1=X[:, 0]), {}, "'site_3_1' is neither"),
        (booster, np.hstack((X, strided(leaves))), {"numeric": "after"}, "Cannot tell"),
        (booster, strided(leaves), {"shift": 1}, "have no leaf"),
        (booster, strided(leaves), {"shift": 0.5}, "whole numbers"),
        (booster, hot, {"encoder": others, "shift": 1}, "only one"),
        (booster, FRAME.iloc[:, ::-1].join(hot), {"numeric": "before"}, "'f' elsewhere"),
        (booster, hot.iloc[:, ::-1], {"encoder": OneHotEncoder().fit(leaves)}, "may follow"),
        (booster, strided(leaves), {"num_leaves": 2}, "past num_leaves"),
        (booster, strided(leaves), {"numeric": "after", "numeric_columns": ["z"]}, "lists 'z'"),
    ]
    for trees, matrix, options, message in cases:
        with pytest.raises(gx.GbdtlrError, match=message):
            from_fitted(trees, regress(matrix), **options)
    with pytest.raises(gx.GbdtlrError, match="not fitted"):
        from_fitted(booster, LogisticRegression())


@pytest.fixture(scope="module")
def full():
    """As many leaves in each tree as there are trees, so that many layouts have the same shape."""
    trees = lightgbm.LGBMClassifier(**LIGHT | {"num_leaves": 4}).fit(X, Y)
    return trees, trees.predict(X, pred_leaf=True)


def shifted(leaves, shift, stride=4):
    matrix = np.zeros((len(leaves), leaves.shape[1] * stride))
    for row, reached in zip(matrix, leaves, strict=True):
        row.put(np.arange(len(reached)) * stride + reached + shift, 1, mode="wrap")
    return matrix


def evidence(linear, matrix, rows=X, count=20):
    return {"example": rows[:count], "scores": linear.predict_proba(matrix[:count])[:, 1]}


@pytest.mark.parametrize("shift", [0, -1, 1])
def test_an_undeclared_layout_needs_scores(shift, full):
    trees, leaves = full
    linear = regress(matrix := shifted(leaves, shift))
    with pytest.raises(gx.InputError, match=r"Cannot tell which column.*`scores`"):
        from_fitted(trees, linear)
    known, declared = evidence(linear, matrix), {"num_leaves": 4, "shift": shift}
    rounded = known | {"scores": linear.predict_proba(matrix[:20]).round(6).tolist()}
    for options in (known, rounded, declared, known | declared):
        assert_adopted(from_fitted(trees, linear, **options), X, linear, matrix)
    with pytest.raises(gx.InputError, match=rf"contradict .*agree with .*shift={shift}"):
        from_fitted(trees, linear, shift=2, **known)


def test_empty_columns_show_a_shift(booster, leaves):
    linear = regress(matrix := shifted(leaves, -1, 16))
    assert_adopted(from_fitted(booster, linear), FRAME, linear, matrix)


def test_node_ids_less_one_may_fill_the_stride():
    trees = ensemble.GradientBoostingClassifier(**FEW | {"max_depth": 2}).fit(X, Y)
    linear = regress(matrix := shifted(trees.apply(X)[:, :, 0].astype(int), -1, 6))
    assert_adopted(from_fitted(trees, linear, shift=-1), X, linear, matrix)


@pytest.mark.parametrize("listed", [None, [3, 0]])
@pytest.mark.parametrize("side", [1, -1])
def test_scores_place_the_numeric_columns(side, listed, full):
    trees, leaves = full
    matrix = np.hstack([X if listed is None else X[:, listed], shifted(leaves, -1)][::side])
    linear = regress(matrix)
    for declared in ({}, {"shift": -1}):
        fit = from_fitted(
            trees, linear, numeric_columns=listed, **declared, **evidence(linear, matrix)
        )
        assert_adopted(fit, X, linear, matrix)


def test_scores_of_several_classes_and_rows_in_a_stream():
    y = (Y + (X[:, 0] > 1)) % 3
    trees = ensemble.RandomForestClassifier(**FEW).fit(FRAME, y)
    linear = regress(matrix := OneHotEncoder().fit_transform(trees.apply(FRAME)), y)
    rows, scores = pa.table(FRAME[:9]).to_reader(), linear.predict_proba(matrix[:9])
    assert_adopted(from_fitted(trees, linear, example=rows, scores=scores), FRAME, linear, matrix)


@pytest.mark.parametrize(
    ("name", "trees_used"),
    [
        (lambda tree, leaf: f"leaf_{leaf}_{tree}", 4),
        (lambda tree, leaf: f"leaf_{tree + 1}_{leaf}", 3),
        (lambda tree, leaf: f"leaf_{tree}_{leaf + 1}", 4),
    ],
)
def test_names_that_can_be_read_otherwise_need_scores(name, trees_used, full):
    trees, leaves = full
    pairs = [(tree, leaf) for tree in range(trees_used) for leaf in range(4)]
    matrix = pd.DataFrame({name(*pair): leaves[:, pair[0]] == pair[1] for pair in pairs})
    linear = regress(matrix)
    with pytest.raises(gx.InputError, match=r"may follow|these trees lack"):
        from_fitted(trees, linear)
    assert_adopted(from_fitted(trees, linear, **evidence(linear, matrix)), X, linear, matrix)


def test_names_in_tree_order_need_no_scores(full):
    linear = regress(matrix := dummies(full[1]))
    assert_adopted(from_fitted(full[0], linear), X, linear, matrix)


def test_names_come_before_the_order_of_random_trees():
    trees = ensemble.RandomTreesEmbedding(**FEW).fit(X)
    linear = regress(matrix := dummies(trees.apply(X).astype(str)))  # "10" sorts before "4"
    assert_adopted(from_fitted(trees, linear), X, linear, matrix)


def test_scores_expose_scaled_columns_and_unknown_orders(booster, leaves):
    for matrix in ((FRAME / FRAME.std()).join(dummies(leaves)), dummies(leaves).values[:, ::-1]):
        linear = regress(matrix)
        with pytest.raises(gx.InputError, match=r"No common layout.*unscaled"):
            from_fitted(booster, linear, **evidence(linear, matrix, FRAME))


def test_scores_that_settle_nothing_are_refused(full):
    trees, leaves = full
    linear = regress(matrix := shifted(leaves, 0))
    known = evidence(linear, matrix)
    for options, message in [
        (evidence(linear, matrix, count=1), "too few"),
        ({"scores": known["scores"]}, "need their rows"),
        (known | {"scores": known["scores"][1:]}, r"shape \(19,\), for 20 rows"),
        (known | {"scores": linear.decision_function(matrix[:20])}, "not probabilities"),
        (known | {"scores": ["high"] * 20}, "not numbers"),
    ]:
        with pytest.raises(gx.InputError, match=message):
            from_fitted(trees, linear, **options)
    linear.intercept_ -= 25  # every layout now gives about 0
    with pytest.raises(gx.InputError, match=r"may follow.*more rows"):
        from_fitted(trees, linear, **evidence(linear, matrix))


@pytest.mark.parametrize("scaler", [MinMaxScaler, StandardScaler])
def test_scaled_columns_under_their_own_names_are_refused_without_scores(scaler):
    amounts = 1000 + 300 * FRAME
    trees = lightgbm.LGBMClassifier(**LIGHT).fit(amounts, Y)
    hot = dummies(trees.predict(amounts, pred_leaf=True))
    scaled = scaler().set_output(transform="pandas").fit_transform(amounts)
    with pytest.raises(gx.InputError, match=r"scaled values of .*`scores`"):
        from_fitted(trees, regress(scaled.join(hot)))
    linear = LogisticRegression(solver="newton-cholesky").fit(matrix := amounts.join(hot), Y)
    assert_adopted(from_fitted(trees, linear), amounts, linear, matrix)


def test_scores_vouch_for_a_steep_slope(booster, leaves):
    linear = regress(matrix := FRAME.join(dummies(leaves)))
    linear.coef_[0, :5] *= 50
    with pytest.raises(gx.InputError, match="scaled values"):
        from_fitted(booster, linear)
    fit = from_fitted(booster, linear, **evidence(linear, matrix, FRAME))
    assert_adopted(fit, FRAME, linear, matrix)
