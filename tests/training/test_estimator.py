"""Life among scikit-learn's tools, and bad input."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import gbdtlr_export as gx
from gbdtlr_export.synthetic import click_log
from tests.support.training import quick, small_trees

_RANDOM_FOLDS = "A repeated row can be both seen and held out, which a weighted row cannot."
EXPECTED_FAILURES = {
    "check_dtype_object": "A dict in a cell raises a ValueError that names it, not a TypeError.",
    "check_sample_weight_equivalence_on_dense_data": _RANDOM_FOLDS,
    "check_sample_weight_equivalence_on_sparse_data": _RANDOM_FOLDS,
}


@parametrize_with_checks(
    [gx.GBDTLRClassifier(small_trees(n_estimators=2, min_child_samples=2))],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_grid_search_starts_from_the_defaults(clicks):
    grid = {"trees__num_leaves": [2, 5], "trees__n_estimators": [5], "linear__C": [0.1]}
    estimator = gx.GBDTLRClassifier(random_state=0)
    search = GridSearchCV(estimator, grid, cv=2, scoring="neg_log_loss", error_score="raise")
    best = search.fit(clicks[0][:300], clicks[1][:300]).best_estimator_
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert (best.trees_.num_leaves, best.linear_.C) == (
        search.best_params_["trees__num_leaves"],
        0.1,
    )
    assert estimator.trees is None


def test_in_a_pipeline_as_either_step():
    X, y = load_iris(return_X_y=True)
    assert make_pipeline(StandardScaler(), quick()).fit(X, y).score(X, y) > 0.9
    assert make_pipeline(quick(), SVC()).fit(X, y).score(X, y) > 0.9


def test_pickling_cloning_and_freezing(default_fit, clicks):
    X = clicks[0][:50]
    copied = pickle.loads(pickle.dumps(default_fit))
    assert copied.to_model().id == default_fit.to_model().id
    assert (copied.predict_proba(X) == default_fit.predict_proba(X)).all()
    assert (FrozenEstimator(copied).fit(X, [0] * 50).predict(X) == copied.predict(X)).all()
    assert not hasattr(clone(default_fit), "trees_")


def test_transform_is_the_one_hot_of_the_leaves(clicks):
    X = clicks[0]
    fit = quick().fit(*clicks)
    leaves = pd.DataFrame(fit.apply(X)).add_prefix("gbdt_leaf_")
    encoder = OneHotEncoder().fit(leaves)
    assert sparse.issparse(fit.transform(X))
    assert (fit.transform(X) != encoder.transform(leaves)).nnz == 0
    assert fit.get_feature_names_out().tolist() == encoder.get_feature_names_out().tolist()


def test_no_rows_give_no_scores(default_fit, clicks):
    assert default_fit.predict_proba(clicks[0][:0]).shape == (0, 2)
    assert default_fit.predict(clicks[0][:0]).shape == (0,)


@pytest.mark.parametrize("pair", [("no", "yes"), (False, True), (-1, 1), (0.0, 1.0), (3, 2**60)])
@pytest.mark.parametrize("container", [list, pd.Series, pd.Categorical])
def test_labels_are_kept(pair, container):
    X = np.repeat([[0.0], [1.0]], 30, axis=0)
    y = [pair[0]] * 30 + [pair[1]] * 30
    fit = quick().fit(X, container(y))
    assert fit.predict(X).tolist() == y
    assert repr(fit.to_model().classes) == repr(pair)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "apply", "transform"])
def test_use_before_fit(method):
    with pytest.raises(NotFittedError, match="Call `fit`") as caught:
        getattr(gx.GBDTLRClassifier(), method)([[1.0]])
    assert isinstance(caught.value, gx.GbdtlrError)


X4, Y4 = np.arange(8.0).reshape(4, 2), [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"X": X4[:0], "y": []}, "table is empty"),
        ({}, {"X": X4[:, :0]}, "table is empty"),
        ({}, {"X": {"when": pd.date_range("2020", periods=4)}}, "dates or times"),
        ({}, {"y": [1, 1, 1, 1]}, "one class"),
        ({}, {"y": [0, 1, 0]}, "3 labels for 4 rows"),
        ({}, {"y": [0, 1, None, 1]}, "label is missing"),
        ({}, {"y": ["a", "b", "", "a"]}, "label is missing"),
        ({}, {"y": pd.array([0, 1, pd.NA, 1], "Int64")}, "label is missing"),
        ({}, {"y": pd.Series([0, 1, pd.NA, 1], dtype=object)}, "label is missing"),
        ({}, {"y": [0, 1, "a", 1]}, "all text"),
        ({}, {"y": [0.1, 0.2, 0.3, 0.4]}, "continuous"),
        ({}, {"sample_weight": [1, 0, 1, 0]}, "one class"),
        ({}, {"sample_weight": [1, -1, 1, 1]}, "weight is -1"),
        ({}, {"validation": X4}, r"must be \(X, y\)"),
        ({}, {"validation": (X4, [0, 1, 2, 1])}, "validation rows.*not among"),
        ({}, {"validation": (X4[:, :1], Y4)}, "validation rows.*1 columns"),
        ({}, {"validation": (X4, [0] * 4)}, "one class or none"),
        ({"holdout": 1}, {}, "between 0 and 1"),
        ({"holdout": 0.5}, {"y": [0, 0, 0, 1]}, "has one row"),
        ({"negative_sample_rate": 0}, {}, "share of negatives"),
        ({"upstream_negative_rate": 0.5}, {"y": [0, 1, 2, 1]}, "needs two classes"),
        ({"categorical": ["ad"]}, {}, "not a column"),
        ({"trees": SVC()}, {}, "Cannot train a SVC"),
        ({"trees": FrozenEstimator(small_trees())}, {}, "not fitted"),
    ],
)
def test_bad_input(options, arguments, message):
    with pytest.raises(gx.GbdtlrError, match=message) as caught:
        gx.GBDTLRClassifier(**options).fit(**{"X": X4, "y": Y4} | arguments)
    assert isinstance(caught.value, ValueError)


def test_training_needs_no_pandas():
    script = """
import sys
class NoPandas:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NoPandas())
import gbdtlr_export as gx
from gbdtlr_export.synthetic import click_log
X, y = click_log(100)
print(gx.GBDTLRClassifier().fit(X, y, validation=click_log(100, seed=1)).predict_proba(X).shape)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "(100, 2)", done.stderr


def test_a_stream_is_read_once():
    (table, y), (later, later_y) = click_log(300), click_log(300, seed=1)
    fit = quick().fit(table.to_reader(), y, validation=(later.to_reader(), later_y))
    assert fit.to_model().id == quick().fit(table, y).to_model().id
    assert fit.metrics_["rows"] == 300
    assert (fit.predict_proba(table.to_reader()) == fit.predict_proba(table)).all()
    assert (fit.apply(table.to_reader()) == fit.apply(table)).all()
    assert (fit.transform(table.to_reader()) != fit.transform(table)).nnz == 0


def test_a_stream_is_read_once_for_frozen_trees():
    X, y = load_iris(return_X_y=True, as_frame=True)
    frozen = quick(trees=FrozenEstimator(small_trees().fit(X, y)))
    from_stream = clone(frozen).fit(pa.table(X).to_reader(), y)
    assert from_stream.to_model().id == frozen.fit(X, y).to_model().id
