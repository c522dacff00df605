"""Columns that can tell nothing are left out, and nothing else is."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression

import gbdtlr_export as gx
from tests.support.exactness import assert_exact

ROWS = 400
RANDOM = np.random.default_rng(0)
USEFUL = pd.DataFrame({"bid": RANDOM.normal(size=ROWS), "site": RANDOM.choice(list("abc"), ROWS)})
Y = RANDOM.random(ROWS) < 1 / (1 + np.exp(-2 * USEFUL["bid"].to_numpy()))
DISTINCT = RANDOM.choice(10**9, ROWS, replace=False)


def fit(frame, trees=None, options=None, **arguments):
    trees = lightgbm.LGBMClassifier(n_estimators=3, num_leaves=4, verbose=-1, **trees or {})
    estimator = gx.GBDTLRClassifier(trees, LogisticRegression(), random_state=0, **options or {})
    return estimator.fit(frame, Y, **arguments)


def beside(name, values):
    return pd.concat([pd.DataFrame({name: values}, index=USEFUL.index), USEFUL], axis=1)


@pytest.mark.parametrize(
    ("name", "values", "why"),
    [
        ("request", [f"r{n}" for n in DISTINCT], "no value occurs twice"),
        ("hash", DISTINCT + 2**60, "no value occurs twice"),
        ("impression_id", DISTINCT, "a row id"),
        ("Id", np.argsort(np.argsort(Y)), "a row id"),  # of a file that was sorted by its label
        ("line", np.arange(ROWS), "a row id"),
        ("country", "nl", "one value"),
        ("version", 3.0, "one value"),
        ("empty", np.nan, "always missing"),
    ],
)
def test_the_model_is_that_of_a_table_without_the_column(name, values, why, caplog):
    estimator = fit(frame := beside(name, values))
    assert f"{name!r} ({why})" in caplog.text
    model = gx.convert(estimator)
    assert model.id == gx.convert(fit(USEFUL)).id
    assert estimator.left_out_ == model.metadata["left_out"] == [name]
    expected = estimator.predict_proba(frame)
    for rows in (frame, USEFUL):
        assert_exact(gx.Scorer(model).predict(rows), expected[:, 1])
        assert_array_equal(estimator.predict_proba(rows.to_numpy()), expected)
    assert list(estimator.feature_names_in_) == list(frame)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("cents_paid", DISTINCT),
        ("rank", np.argsort(np.argsort(USEFUL["bid"]))),
        ("day", (np.argsort(np.argsort(Y)) - (~Y).sum() // 2) % ROWS),  # positives in the middle
        ("user_id", DISTINCT % 50),
        ("coupon", [f"c{n}" if n % 2 else None for n in DISTINCT]),
        ("flag", np.where(Y, 1, np.nan)),
    ],
)
def test_a_column_that_may_tell_something_stays(name, values):
    assert gx.convert(fit(beside(name, values))).feature_names == (name, "bid", "site")


@pytest.mark.parametrize(
    "asked",
    [
        {"options": {"crosses": [("country", "site")]}},
        {"trees": {"feature_contri": [1, 0, 1]}},
        {"trees": {"feature_contri": "1,0,1"}},
    ],
)
def test_a_column_stays_if_a_parameter_may_count_on_it(asked):
    assert fit(beside("country", "nl"), **asked).left_out_ == []


def test_a_column_stays_if_monotone_leaves_it_free():
    assert fit(beside("version", 3.0), options={"monotone": {"version": 0}}).left_out_ == []


def test_positions_in_parameters_are_those_of_the_given_table():
    frame = beside("line", np.arange(ROWS)).assign(slot=DISTINCT % 3)
    options = {"categorical": [3], "crosses": [(2, 3)], "monotone": [0, 1, 0, 0]}
    estimator = gx.GBDTLRClassifier(random_state=0, negative_sample_rate=0.9, **options)
    estimator.fit(frame[:300], Y[:300], validation=(frame[300:], Y[300:]))
    assert (estimator.left_out_, estimator.crosses_) == (["line"], [("site", "slot")])
    assert gx.convert(estimator).metadata["monotone"] == {"bid": 1}


def test_an_array_keeps_its_width():
    assert len(gx.convert(fit(np.c_[np.ones(ROWS), USEFUL["bid"]])).feature_names) == 2
