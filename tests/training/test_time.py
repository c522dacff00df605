"""Choices are made on later rows: the latest by `time`, or validation rows in a `Pipeline`."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import gbdtlr_export as gx
from gbdtlr_export.inputs.tables import open_table
from gbdtlr_export.training.data.folds import make_folds
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.data.times import time_ranks
from tests.support.training import normalized_entropy, quick, small_trees


def fleeting(days):
    """Each day has its own likings for user x item, so nothing about them carries over."""
    frames = []
    for day in days:
        random = np.random.default_rng(day)
        user, item = random.integers(8, size=(2, 800))
        x = random.normal(size=800)
        odds = x + random.normal(0, 3, (8, 8))[user, item] * (day % 3 == user % 3)
        columns = {
            "day": day,
            "user": (user + 8 * (day // 2)).astype(str),
            "item": item.astype(str),
        }
        frames.append(pd.DataFrame(columns | {"x": x, "y": odds > random.logistic(size=800)}))
    frame = pd.concat(frames).sample(frac=1, random_state=0)
    return frame, frame.pop("y").to_numpy(int)


def test_choices_by_time_hold_on_later_days(hurried):
    (X, y), (later, truth) = fleeting(range(5)), fleeting(range(5, 15))
    timed = gx.GBDTLRClassifier(random_state=0).fit(X, y, time="day")
    untimed = gx.GBDTLRClassifier(random_state=0).fit(X.drop(columns="day"), y)
    assert untimed.crosses_
    assert not timed.crosses_
    found = normalized_entropy(truth, timed.predict_proba(later)[:, 1])
    errors = [abs(fit.metrics_["normalized_entropy"] - found) for fit in (timed, untimed)]
    assert errors[0] < errors[1] / 2
    assert "day" not in timed.schema_.names
    assert "23" in timed.schema_.columns[0].vocabulary  # a user of the last day alone


def test_a_time_column_and_its_values_give_one_model_and_positions_count_it():
    X, y = fleeting(range(3))
    X = X.astype({"user": int})
    by_name = quick(categorical=[1], crosses=[(1, 2)], monotone={3: 1}, linear=None)
    by_value = quick(categorical=[0], crosses=[(0, 1)], monotone={2: 1}, linear=None)
    by_name.fit(X, y, time="day")
    by_value.fit(X.drop(columns="day"), y, time=X.day)
    assert gx.convert(by_name).id == gx.convert(by_value).id


def timed_folds(times, labels=None, groups=None):
    labels = np.arange(len(times)) % 2 if labels is None else labels
    rows = Rows(times[:, None] * 1.0, labels, np.unique(labels), None, groups, None, times)
    return make_folds(rows, np.random.RandomState(0))


@pytest.mark.parametrize("distinct", [2, 7, 1000])
def test_held_out_rows_are_later_than_those_trained_on(distinct):
    folds = timed_folds(np.random.default_rng(0).integers(distinct, size=3000))
    assert folds[0].held.times.max() == distinct - 1
    assert len(folds[0].train) + len(folds[0].held) == 3000
    assert all(train.times.max() < held.times.min() for train, held in folds)


def test_groups_stay_whole_and_a_late_class_is_trained_on():
    times = np.arange(1000)
    labels = np.where(times > 995, 2, times % 2)
    assert all(2 in train.labels for train, _ in timed_folds(times, labels))
    for train, held in timed_folds(times, groups=times // 7):
        assert train.groups.max() < held.groups.min()


STAMPS = pd.to_datetime(["2024-10-02 09:00", "2024-09-30 23:00", "2024-10-02 10:00"] * 2)


@pytest.mark.parametrize(
    "time",
    [
        STAMPS,
        STAMPS.tz_localize("Asia/Tokyo").to_series(),
        STAMPS.to_numpy().astype("datetime64[h]"),
        list(STAMPS.to_pydatetime()),
        pl.Series(STAMPS.to_numpy()),
        pd.Categorical(STAMPS.astype(str)),
        ["2024-10-02T09:00:00Z", "2024-10-02T10:00:00+02:00", "2024-10-02T10:00:00Z"] * 2,
        ["10", "9", "11"] * 2,
        pa.array([0.5, -1, 2] * 2),
        [2**60 + 1, 2**60, 2**60 + 2] * 2,
    ],
)
def test_times_of_every_kind_are_put_in_order(time):
    assert time_ranks(time, open_table(np.zeros((6, 1)))).tolist() == [1, 0, 2] * 2


@pytest.mark.parametrize(
    ("time", "message"),
    [
        ("when", "not a column"),
        ([1, 2], "2 times for 4 rows"),
        (7, "one value per row"),
        ([1, 2, None, 4], "1 of the times are missing"),
        (pa.array([1, 2, np.nan, 4]), "missing"),
        (np.array(["2024-01-01", "NaT"] * 2, "datetime64[D]"), "missing"),
        (["1/2/2024", "2/1/2024"] * 2, "ISO 8601"),
        ([1, "a", 2, "b"], "cannot be put in order"),
        ([5] * 4, "same time"),
    ],
)
def test_times_that_give_no_order_are_refused(time, message):
    with pytest.raises(gx.InputError, match=message):
        quick().fit({"x": [1, 2, 3, 4]}, [0, 1, 0, 1], time=time)


def test_validation_rows_pass_through_a_pipelines_earlier_steps():
    random = np.random.default_rng(0)
    X = random.normal(50, 10, (900, 3))
    y = X[:, 0] - 50 > 5 * random.logistic(size=900)
    steps = [("scale", StandardScaler()), ("fit", gx.GBDTLRClassifier(small_trees()))]
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = Pipeline(steps, transform_input=["X_val"])
        pipeline.fit(X[:600], y[:600], X_val=X[600:], y_val=y[600:])
    actual = normalized_entropy(y[600:], pipeline.predict_proba(X[600:])[:, 1])
    assert pipeline[-1].metrics_["normalized_entropy"] == pytest.approx(actual, rel=1e-9)
    with pytest.raises(gx.InputError, match="X_val"):
        Pipeline(steps).fit(X[:600], y[:600], fit__validation=(X[600:], y[600:]))
    with pytest.raises(gx.InputError, match="both `X_val` and `y_val`"):
        pipeline[-1].fit(X, y, X_val=X)
