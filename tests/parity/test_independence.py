"""`verify` must notice faults of our own: in reading the caller's rows, and in adding terms."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost as xgb
from scipy import sparse
from sklearn import ensemble
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

import gbdtlr_export as gx
from gbdtlr_export.model import Column, Feature, NumericTerm, Schema
from gbdtlr_export.parity import plain_evaluator
from tests.support.ensembles import as_values, categories, numbers


def small_trees(**params):
    return lgb.LGBMClassifier(**{"n_estimators": 3, "num_leaves": 6, "verbose": -1} | params)


@pytest.fixture(scope="module")
def seconds():
    """Integers that LightGBM rounds to float32, and trees that were trained on them."""
    X = 1_700_000_000 + np.random.default_rng(0).permutation(2000)[:, None] * 8
    y = np.sin(X[:, 0] / 900) > 0
    return X, y, small_trees().fit(X, y)


@pytest.fixture(scope="module")
def estimator():
    frame, y = categories()
    return gx.GBDTLRClassifier(small_trees(), random_state=0).fit(frame, y > 0)


def test_the_library_gets_the_very_object(monkeypatch):
    frame, y = categories()
    booster, seen = small_trees().fit(frame, y > 0).booster_, []
    model, predict = gx.convert(booster), booster.predict
    monkeypatch.setattr(booster, "predict", lambda X, **how: seen.append(X) or predict(X, **how))
    assert gx.verify(model, booster, frame).ok
    assert sum(X is frame for X in seen) == 2


def test_rounding_that_the_model_lacks_is_found(seconds):
    X, _, trees = seconds
    model = gx.convert(trees)
    wrong = gx.Scorer(model).predict_leaves(X) != trees.predict(X, pred_leaf=True)
    report = gx.verify(model, trees, X)
    assert report.leaf_mismatches == wrong.sum() > 0
    assert "`example`" in str(report)
    assert gx.verify(model, trees, X.astype(np.float64)).ok


def test_adopted_trees_get_the_rows_untouched(seconds):
    X, y, trees = seconds
    encoder = OneHotEncoder().fit(leaves := trees.predict(X, pred_leaf=True))
    linear = LogisticRegression().fit(encoder.transform(leaves), y)
    for example, is_exact in ((None, False), (X, True)):
        adopted = gx.GBDTLRClassifier.from_fitted(trees, linear, encoder, example=example)
        assert gx.verify(gx.convert(adopted), adopted, X).ok == is_exact
    frozen = gx.GBDTLRClassifier(FrozenEstimator(small_trees().fit(X[:500], y[:500])))
    assert gx.verify(gx.convert(frozen.fit(X[500:], y[500:])), frozen, X).ok


def test_columns_that_the_library_takes_by_position_are_found():
    X, y = numbers()
    frame = pd.DataFrame(X, columns=list("abcd"))
    trees = small_trees().fit(frame, y > 0)
    assert gx.verify(gx.convert(trees), trees, frame.iloc[:, ::-1]).leaf_mismatches > 0


@pytest.mark.parametrize(
    "source",
    [
        small_trees(),
        xgb.XGBClassifier(n_estimators=2),
        ensemble.RandomForestClassifier(2, max_depth=3),
        ensemble.HistGradientBoostingClassifier(max_iter=2),
    ],
    ids=lambda source: type(source).__name__,
)
def test_rows_that_the_library_refuses_are_not_called_exact(source):
    X, y = numbers()
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = gx.convert(source.fit(frame, y > 0))
    assert gx.verify(model, source, frame).ok
    report = gx.verify(model, source, frame.assign(extra=1.0))
    assert (report.ok, report.data_rows, report.leaf_mismatches) == (False, 0, 0)
    assert str(report).splitlines()[0].endswith("could not be checked")


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.ndarray.tolist,
        pd.DataFrame,
        sparse.csr_matrix,
        sparse.coo_matrix,
        pl.DataFrame,
        lambda X: pa.table(pl.DataFrame(X)).to_reader(),
    ],
)
def test_long_tables_and_streams_are_checked_whole(monkeypatch, form):
    X, y = numbers()
    booster = small_trees().fit(X, y > 0).booster_
    monkeypatch.setattr("gbdtlr_export.parity.verification.batch_size", lambda model: 150)
    report = gx.verify(gx.convert(booster), booster, form(X))
    assert (report.ok, report.data_rows) == (True, len(X))


@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame,
        as_values,
        pa.table,
        pl.from_pandas,
        lambda frame: pa.table(frame).to_pylist(),
        lambda frame: pa.table(frame).to_pydict(),
        lambda frame: frame.astype(object).to_numpy(),
    ],
)
def test_the_estimators_rows_are_read_a_second_time(estimator, form):
    report = gx.verify(estimator.to_model(), estimator, form(categories(1, 100)[0]))
    assert (report.ok, report.notes) == (True, ())


def test_rows_that_we_read_wrongly_are_found(estimator):
    class Shifted(np.ndarray):
        """Stands in for a fault of ours: its own list holds other values than we read."""

        def tolist(self):
            first, *rest = np.asarray(self).tolist()
            return [[value + 1 for value in first], *rest]

    X = categories(1, 100)[0].astype(object).to_numpy().view(Shifted)
    report = gx.verify(estimator.to_model(), estimator, X)
    assert not report.ok
    assert "column 'bid price' were not read as they stand" in str(report)


def test_rows_with_no_second_reading_are_noted(estimator):
    row = {"bid price": [0.5, 1.0], "site": "news", "size": "S", "ad": 10}
    report = gx.verify(estimator.to_model(), estimator, row)
    assert report.ok
    assert "how they were read was not checked" in report.notes[0]


@pytest.mark.parametrize(
    ("owner", "method", "fault"),
    [
        (NumericTerm, "standardize", lambda right: right * 1.001),
        (Feature, "slots", lambda right: np.where(right == 1, 0, right)),
    ],
)
def test_terms_are_added_by_other_code_than_the_models(
    monkeypatch, estimator, owner, method, fault
):
    frame, model = categories(1, 100)[0], estimator.to_model()
    leaves, expected = estimator.apply(frame), estimator.predict_proba(frame)[:, 1:]
    right = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda self, values: fault(right(self, values)))
    rows = np.column_stack(plain_evaluator.read_columns(model.schema, frame))
    np.testing.assert_allclose(plain_evaluator.predict(model, leaves, rows), expected, rtol=1e-12)
    assert not gx.verify(model, estimator, frame).ok


@pytest.mark.parametrize("form", [pa.table, pl.from_pandas])
@pytest.mark.parametrize(
    "source", [small_trees(), xgb.XGBClassifier(n_estimators=2, enable_categorical=True)]
)
def test_a_table_that_the_library_refuses_converts_itself(source, form):
    frame, y = categories()
    frame = frame[["bid price", "site"]]
    model = gx.convert(source.fit(frame, y > 0))
    report = gx.verify(model, source, form(frame))
    assert (report.ok, report.data_rows) == (True, len(frame))
    assert gx.verify(model, source, form(frame.assign(extra=1.0))).unchecked


def test_a_sparse_matrix_that_the_library_refuses_converts_itself():
    X, y = numbers()
    trees = ensemble.HistGradientBoostingClassifier(max_iter=2).fit(X, y > 0)
    report = gx.verify(gx.convert(trees), trees, sparse.csr_array(X))
    assert (report.ok, report.data_rows) == (True, len(X))
    assert "toarray" in report.notes[0]


def test_the_stand_in_is_missing_signed_or_unsigned():
    schema = Schema((Column("id", "integer", (-1, 5)),))
    (codes,) = plain_evaluator.read_columns(schema, {"id": [2**63, -(2**63), 2**64 - 1, 5, 6]})
    np.testing.assert_array_equal(codes, [np.nan, np.nan, 0, 1, -1])
