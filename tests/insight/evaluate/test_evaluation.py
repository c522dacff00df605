import datetime
import json
from dataclasses import astuple, replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier

import gbdtlr_export as gx
from gbdtlr_export.errors import InputError
from gbdtlr_export.insight import evaluate
from gbdtlr_export.model import Column
from tests.insight.small_models import boosted, click_frame, click_model, converted, ladder
from tests.support.training import small_trees

STEP = ladder((Column("x"),), (0, 1, False, False))


def by_scikit_learn(y, positive, weights=None):
    y, rate = np.asarray(y), np.average(y, weights=weights)
    loss = metrics.log_loss(y, positive, sample_weight=weights)
    return pytest.approx(
        (
            len(y),
            loss / metrics.log_loss(y, np.full(len(y), rate), sample_weight=weights),
            np.average(positive, weights=weights) / rate,
            loss,
            metrics.roc_auc_score(y, positive, sample_weight=weights),
        ),
        rel=1e-10,
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_every_part_matches_scikit_learn(weighted):
    source, model = click_model()
    frame, y = click_frame(60_000, seed=1, day=2)  # more than one batch
    frame["slot"] = np.where(frame["hour"] < 3, np.nan, frame["position"] % 2)
    weights = np.random.default_rng(0).integers(4, size=len(y)) / 3 if weighted else None
    found = evaluate(model, frame, y, sample_weight=weights, by="slot")

    positive = source.predict_proba(frame.drop(columns="slot"))[:, 1]
    new_ad = ~frame["ad_id"].isin(click_frame(8000)[0]["ad_id"].tolist())
    assert list(found.groups) == [0, 1, None]
    for quality, rows in (
        (found.overall, y >= 0),
        (found.unseen, new_ad),
        (found.seen, ~new_ad),
        (found.groups[1], frame["slot"] == 1),
        (found.groups[None], frame["slot"].isna()),
    ):
        expected = by_scikit_learn(y[rows], positive[rows], weights[rows] if weighted else None)
        assert astuple(quality) == expected
    assert found.to_dict()["columns"]["ad_id"]["unseen"] == new_ad.mean()


def test_several_classes_match_scikit_learn():
    frame, clicked = click_frame(3000)
    y = np.where(clicked, "click", np.where(frame["age"] > 35, "skip", "view"))
    y[::7] = "skip"
    source = boosted(frame, y, n_estimators=5)
    table, weights = source.predict_proba(frame), np.random.default_rng(0).random(len(y))
    found = evaluate(converted(source, frame), frame, y, sample_weight=weights)

    assert found.overall.log_loss == pytest.approx(
        metrics.log_loss(y, table, sample_weight=weights)
    )
    area = metrics.roc_auc_score(y, table, multi_class="ovr", sample_weight=weights)
    assert found.overall.auc == pytest.approx(area)
    for label, positive in zip(source.classes_, table.T, strict=True):
        assert astuple(found.classes[label]) == by_scikit_learn(y == label, positive, weights)
        assert f"class {label}" in str(found)


def test_a_forest_that_is_certain_and_wrong_has_a_finite_loss():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 2)), rng.integers(2, size=400)
    source = RandomForestClassifier(3, random_state=0).fit(X[:200], y[:200])
    found = evaluate(converted(source, X), X, y)
    assert astuple(found.overall) == by_scikit_learn(y, source.predict_proba(X)[:, 1])


def test_a_changed_spelling_shows():
    frame, y = click_frame(500, seed=1)
    found = evaluate(click_model()[1], frame.assign(device=frame["device"].str.upper()), y)
    assert (found.unseen.rows, found.seen.rows) == (500, 0)
    assert ["device", "0.0%", "100.0%"] in [line.split() for line in str(found).splitlines()]


@pytest.mark.parametrize(
    "container",
    [
        list,
        pd.Series,
        pd.Categorical,
        pl.Series,
        lambda values: pl.Series(values, dtype=pl.Categorical),
        lambda values: pa.chunked_array([values[:1], values[1:]]),
        lambda values: np.array(values, object),
    ],
)
def test_groups_may_come_in_any_container(container):
    by = container(["b", None, "a", "b"])
    for X, key in (({"x": [0, 1, 2, 3]}, by), ({"x": [0, 1, 2, 3], "g": by}, "g")):
        groups = evaluate(STEP, X, [0, 1, 0, 1], by=key).groups
        assert [(k, q.rows) for k, q in groups.items()] == [("a", 1), ("b", 2), (None, 1)]


def test_groups_of_arrays_scalars_and_dates():
    y, day = [0, 1, 1], datetime.date(2024, 2, 29)
    assert list(evaluate(STEP, np.array([[2], [np.nan], [2]]), y, by="x").groups) == [2, None]
    assert evaluate(STEP, {"x": [1, 2, 3], "g": "a"}, y, by="g").groups["a"].rows == 3
    assert list(evaluate(STEP, {"x": [1, 2, 3]}, y, by=[None] * 3).groups) == [None]
    found = evaluate(STEP, pa.table({"x": [1, 2, 3], "day": [day] * 3}), y, by="day")
    assert found.to_dict()["groups"][0]["value"] == "2024-02-29"


def test_an_undefined_measure_is_a_dash_or_null():
    found = evaluate(STEP, {"x": [0, 2]}, [0, 0])
    assert str(found).splitlines()[1].split()[2:] == ["2", "-", "-", "0.8133", "-"]
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["auc"] is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": {"x": []}, "y": []}, "no rows"),
        ({"y": [0, 1, 1]}, "3 labels for 2 rows"),
        ({"y": [0, 2]}, "the first is 2"),
        ({"sample_weight": [0, 0]}, "Every weight is zero"),
        ({"sample_weight": [1, -1]}, "A weight is -1"),
        ({"by": "day"}, "no column 'day' to group by"),
        ({"by": [1]}, "1 values for 2 rows"),
        ({"by": [1, "a"]}, "all of one type"),
        ({"by": [[1], [2]]}, "Cannot group"),
        ({"by": 3}, "Cannot group"),
        ({"X": {"x": range(1001)}, "y": [0] * 1001, "by": "x"}, "the limit is 1,000"),
        ({"model": replace(STEP, link="identity", classes=None)}, "regression"),
        ({"model": replace(STEP, link="identity")}, "not probabilities"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        evaluate(**{"model": STEP, "X": {"x": [0, 2]}, "y": [0, 1]} | changes)


def test_empty_text_is_the_missing_group():
    X, y = np.arange(90.0)[:, None], np.arange(90) % 2
    model = gx.convert(small_trees().fit(X, y))
    groups = evaluate(model, X, y, by=["a", "", None] * 30).groups
    assert {value: each.rows for value, each in groups.items()} == {"a": 30, None: 60}
