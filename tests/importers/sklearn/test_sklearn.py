import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import ensemble
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression

import gbdtlr_export as gx
from gbdtlr_export.errors import UnsupportedError
from gbdtlr_export.importers import adopt
from tests.support.ensembles import (
    as_labels,
    as_values,
    assert_serves,
    categories,
    near_thresholds,
    numbers,
)
from tests.support.exactness import assert_exact


def predictions(estimator, X):
    if not hasattr(estimator, "classes_"):
        return estimator.predict(X)
    shares = estimator.predict_proba(X)
    return shares[:, 1] if shares.shape[1] == 2 else shares


def fit(family, X, y, classes, **params):
    kind = getattr(ensemble, family + ("Classifier" if classes else "Regressor"))
    return kind(**params).fit(X, as_labels(y, classes) if classes else y)


@given(
    seed=st.integers(0, 999),
    family=st.sampled_from(["GradientBoosting", "RandomForest", "ExtraTrees"]),
    classes=st.sampled_from([0, 2, 3]),
    has_nan=st.booleans(),
)
def test_no_leaf_of_a_decision_tree_differs(seed, family, classes, has_nan):
    takes_nan = family != "GradientBoosting"
    X, y = numbers(seed, 150, missing=has_nan and takes_nan)
    estimator = fit(family, X, y, classes, n_estimators=3, random_state=seed)
    model = gx.convert(estimator)
    X = near_thresholds(model, X, [0, -0.0, 1e-50, 3e30, *[np.nan] * takes_nan])
    assert_serves(model, X, predictions(estimator, X), estimator.apply(X))


@given(
    seed=st.integers(0, 999),
    classes=st.sampled_from([0, 2, 3]),
    has_nan=st.booleans(),
    categorical=st.sampled_from([None, [2], [2, 3]]),
)
def test_no_histogram_score_differs(seed, classes, has_nan, categorical):
    X, y = numbers(seed, missing=has_nan)
    params = {"max_iter": 3, "min_samples_leaf": 4, "categorical_features": categorical}
    estimator = fit("HistGradientBoosting", X, y, classes, **params)
    model = gx.convert(estimator)
    X = near_thresholds(model, X, [np.nan, 0, -0.5, 7.2, 99, 1e300])
    assert_serves(model, X, predictions(estimator, X), adopt(estimator).leaves(X))


def test_histogram_categories_are_served_by_value_and_columns_by_name():
    frame, y = categories()
    estimator = fit("HistGradientBoosting", frame, y, 2, max_iter=8)
    served = as_values(frame)
    served.loc[:40, "site"], served.loc[30:70, "ad"] = "new", 1
    expected = predictions(estimator, served[list(frame)])
    assert_serves(gx.convert(estimator), served, expected)


needs_set_splits = pytest.mark.skipif(
    "categorical_features" not in ensemble.RandomForestClassifier().get_params(),
    reason="needs scikit-learn 1.10",
)


@needs_set_splits
@pytest.mark.parametrize(
    ("family", "classes"), [("RandomForest", 0), ("RandomForest", 2), ("ExtraTrees", 3)]
)
def test_forests_with_set_splits(family, classes):
    frame, y = categories()
    frame["many"] = pd.Categorical(np.arange(len(frame)) % (200 if classes < 3 else 400) / 2)
    params = {"n_estimators": 3, "max_depth": 6, "categorical_features": "from_dtype"}
    forest = fit(family, frame, y, classes, random_state=0, **params)
    served = as_values(frame)[list(frame)]
    served.loc[:40, "site"], served.loc[30:70, "ad"], served.loc[60:90, "many"] = "new", 1, 0.1
    model = gx.convert(forest)
    assert_serves(model, served, predictions(forest, served), forest.apply(served))
    assert gx.verify(model, forest, frame).ok


@needs_set_splits
@pytest.mark.parametrize("kind", ["RandomForestClassifier", "ExtraTreesClassifier"])
@pytest.mark.parametrize("is_frozen", [False, True])
def test_set_splits_as_trees(kind, is_frozen):
    earlier, target = numbers(1)
    X, y = numbers()
    trees = getattr(ensemble, kind)(3, max_depth=4, categorical_features=[2], random_state=0)
    trees = FrozenEstimator(trees.fit(earlier, target > 0)) if is_frozen else trees
    estimator = gx.GBDTLRClassifier(trees, random_state=0).fit(X, y > 0)
    model = estimator.to_model()
    assert any(feature.is_categorical for feature in model.forest.features)
    assert_serves(model, X, predictions(estimator, X), estimator.trees_.apply(X))


class FutureTree:
    """A `tree_` whose nodes have been changed."""

    def __init__(self, tree, change):
        self._tree, self._change = tree, change

    def __getattr__(self, name):
        return getattr(self._tree, name)

    def __getstate__(self):
        return {"nodes": self._change(self._tree.__getstate__()["nodes"])}


@pytest.mark.parametrize(("field", "named"), [("slope", "'slope'"), ("split_kind", "split_kind 7")])
def test_nodes_of_unknown_meaning_are_refused_by_name(field, named):
    X, y = numbers()
    forest = ensemble.RandomForestClassifier(1, max_depth=2).fit(X, y > 0)
    tree = forest.estimators_[0]
    tree.tree_ = FutureTree(tree.tree_, lambda nodes: np.full(len(nodes), 7, [(field, "i1")]))
    with pytest.raises(UnsupportedError, match=named):
        gx.convert(forest, check=False)
    with pytest.raises(UnsupportedError, match=named):
        gx.GBDTLRClassifier(FrozenEstimator(forest)).fit(X, y > 0)


def test_an_unknown_major_release_is_refused(monkeypatch):
    forest = fit("RandomForest", *numbers(), 2, n_estimators=1)
    monkeypatch.setattr("sklearn.__version__", "2.0.0")
    with pytest.raises(UnsupportedError, match=r"scikit-learn 2\.0\.0"):
        gx.convert(forest)


def test_none_as_a_category_of_its_own():
    sites = np.array(["a", "b", None], dtype=object)[np.arange(300) % 3]
    X, y = np.column_stack((np.arange(300.0), sites)), np.arange(300.0) % 3
    estimator = ensemble.HistGradientBoostingRegressor(max_iter=3, categorical_features=[1])
    estimator.fit(X, y)
    served = np.vstack((X, np.array([[0.0, "new"]], dtype=object)))
    assert_serves(gx.convert(estimator), served, estimator.predict(served))
    X[:50, 1] = np.nan
    with pytest.raises(UnsupportedError, match="None from NaN"):
        gx.convert(estimator.fit(X, y))


@pytest.mark.parametrize(
    ("family", "classes", "params"),
    [
        ("GradientBoosting", 2, {"loss": "exponential"}),
        ("GradientBoosting", 3, {"init": "zero"}),
        ("GradientBoosting", 0, {"loss": "quantile"}),
        ("GradientBoosting", 0, {"n_iter_no_change": 1, "n_estimators": 50, "learning_rate": 1}),
        ("HistGradientBoosting", 0, {"loss": "poisson"}),
        ("HistGradientBoosting", 0, {"loss": "gamma", "early_stopping": True}),
        ("HistGradientBoosting", 2, {"min_samples_leaf": 1000}),
        ("RandomForest", 0, {"monotonic_cst": [1, 0, 0, -1]}),
    ],
)
def test_losses_and_options(family, classes, params):
    X, y = numbers(rows=150, missing=False)
    size = {"max_iter" if family.startswith("Hist") else "n_estimators": 4}
    estimator = fit(family, X, np.exp(y / 3), classes, random_state=0, **size | params)
    model = gx.convert(estimator)
    assert_serves(model, X, predictions(estimator, X))
    assert gx.verify(model, estimator).ok
    if hasattr(estimator, "decision_function"):
        assert_exact(gx.Scorer(model).predict_raw(X), estimator.decision_function(X))


def test_boosting_routes_missing_values_as_its_apply_does():
    estimator = fit("GradientBoosting", *numbers(missing=False), 2, n_estimators=5)
    X = numbers()[0]
    leaves = gx.Scorer(gx.convert(estimator)).predict_leaves(X)
    np.testing.assert_array_equal(leaves, estimator.apply(X)[:, :, 0])


def test_a_tree_over_a_thousand_deep():
    X, y = np.arange(1100.0)[:, None], np.arange(1100) % 2
    forest = ensemble.RandomForestClassifier(1, bootstrap=False).fit(X, y)
    assert forest.estimators_[0].get_depth() > 1000
    model = gx.convert(forest)
    assert_serves(model, X, predictions(forest, X), forest.apply(X))
    assert gx.verify(model, forest).leaf_coverage == 1


def test_several_targets_sparse_rows_and_a_frozen_estimator():
    X, y = numbers(missing=False)
    X = sparse.csr_matrix(X)
    forest = ensemble.ExtraTreesRegressor(2).fit(X, np.column_stack((y, -y * y)))
    assert_serves(gx.convert(FrozenEstimator(forest)), X, forest.predict(X), forest.apply(X))


def test_labels_names_and_provenance():
    X, y = numbers()
    frame = pd.DataFrame(X, columns=["a b", "c", "d", "é"])
    forest = ensemble.RandomForestClassifier(2, max_depth=3).fit(frame, y > 0)
    model = gx.convert(forest)
    assert (model.classes, model.feature_names) == ((False, True), tuple(frame))
    assert model.metadata["parameters"]["max_depth"] == 3
    assert_serves(model, frame.iloc[:, ::-1], predictions(forest, frame))


@pytest.mark.parametrize(
    ("estimator", "named"),
    [
        (ensemble.RandomTreesEmbedding(3), "RandomTreesEmbedding"),
        (ensemble.GradientBoostingRegressor(n_estimators=3, init=LinearRegression()), "`init`"),
    ],
)
def test_sources_of_leaves_only(estimator, named):
    X, y = numbers(missing=False)
    estimator.fit(X, y)
    with pytest.raises(UnsupportedError, match=f"{named}.*`trees`"):
        gx.convert(estimator)
    np.testing.assert_array_equal(adopt(estimator).leaves(X), estimator.apply(X))


def test_a_forest_of_several_labels_is_refused():
    X, y = numbers()
    forest = ensemble.RandomForestClassifier(2).fit(X, np.column_stack((y > 0, y > 1)))
    with pytest.raises(UnsupportedError, match="several targets"):
        gx.convert(forest)
