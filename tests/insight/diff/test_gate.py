import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import log_loss

from gbdtlr_export.errors import InputError
from gbdtlr_export.insight import diff
from gbdtlr_export.model import Column, Regression
from tests.insight.small_models import boosted, click_frame, click_model, converted, ladder

HOUR, BID, SITE = Column("hour"), Column("bid"), Column("site", "string", ("a", "b"))


def model_of(*columns, threshold=12, **options):
    return ladder(columns, (columns.index(HOUR), threshold, False, False), **options)


LIVE = model_of(HOUR, BID, SITE)
ROWS = {"hour": [1, 13, 14, 20], "bid": 1.0, "site": "a"}


def shifted(model, bias):
    return replace(model, regression=Regression.of_leaves(model.regression.leaf_weights, bias))


@pytest.mark.parametrize(
    ("candidate", "text"),
    [
        (model_of(HOUR, BID, SITE, Column("age")), "'age' was added"),
        (model_of(HOUR, SITE), "'bid' was removed"),
        (model_of(BID, HOUR, SITE), "changed order"),
        (model_of(HOUR, BID, Column("site", "integer", (1,))), "from string to integer"),
        (model_of(HOUR, BID, replace(SITE, vocabulary=("a", ""))), "marks missing with '?'"),
        (model_of(HOUR, BID, SITE, classes=(1, 0)), "from (0, 1) to (1, 0)"),
        (replace(LIVE, link="exp", classes=None), "from 'sigmoid' to 'exp'"),
        (replace(LIVE, schema=replace(LIVE.schema, absent_is_missing=True)), "is now missing"),
    ],
)
def test_a_change_that_breaks_callers_fails_with_or_without_rows(candidate, text):
    for found in (diff(LIVE, candidate), diff(LIVE, candidate, ROWS, [0, 1, 0, 1])):
        assert not found.ok
        assert any(text in change.text and change.breaking for change in found.changes)
        assert str(found).startswith("FAILED: B would break callers of A.")


def test_new_categories_break_nothing():
    found = diff(LIVE, model_of(HOUR, BID, replace(SITE, vocabulary=("c", "d", "a"))))
    assert found.ok
    assert "'site' gained 2 and lost 1 of 2 values" in str(found)


@pytest.mark.parametrize(
    ("candidate", "trees", "weights", "text"),
    [
        (replace(LIVE, metadata={"tags": {"a": "b"}}), False, False, "the same model"),
        (replace(shifted(LIVE, 1), parent_id=LIVE.id), False, True, "refitted from A"),
        (model_of(HOUR, BID, SITE, threshold=13), True, False, "The trees changed"),
        (model_of(HOUR, Column("price"), SITE), False, False, "the weights are the same"),
    ],
)
def test_it_tells_trees_from_weights(candidate, trees, weights, text):
    found = diff(LIVE, candidate)
    assert (found.trees_changed, found.weights_changed) == (trees, weights)
    assert text in str(found)


def test_it_measures_how_far_scores_move():
    candidate, move = model_of(HOUR, BID, SITE, threshold=13), np.tanh(0.5)
    shift = diff(LIVE, candidate, ROWS).shift
    assert (shift.mean, shift.median, shift.p99, shift.max) == pytest.approx(
        (move / 4, 0, move, move)
    )
    weighted = diff(LIVE, candidate, ROWS, sample_weight=[1, 7, 1, 1]).shift
    assert (weighted.mean, weighted.median) == pytest.approx((0.7 * move, move))
    assert diff(LIVE, candidate, ROWS, max_score_shift=move / 3).ok
    assert not diff(LIVE, candidate, ROWS, max_score_shift=move / 5).ok


@pytest.mark.parametrize("weighted", [False, True])
def test_the_interval_is_the_paired_bootstrap_s(weighted):
    source, live = click_model()
    frame, y = click_frame(8000)
    other = boosted(frame, y, n_estimators=10)
    frame, y = click_frame(4000, seed=1)
    rng = np.random.default_rng(0)
    weights = rng.exponential(size=len(y)) if weighted else np.ones(len(y))
    found = diff(live, converted(other, frame), frame, y, sample_weight=weights).quality

    before, after = (each.predict_proba(frame) for each in (source, other))
    rates = np.full(len(y), np.average(y, weights=weights))
    losses = [log_loss(y, each, sample_weight=weights) for each in (before, after, rates)]
    assert found.entropy_change == pytest.approx((losses[1] - losses[0]) / losses[2])

    extra, changes = np.log(before / after)[np.arange(len(y)), y], []
    for _ in range(2000):
        drawn = weights * np.bincount(rng.integers(len(y), size=len(y)), minlength=len(y))
        rate = np.average(y, weights=drawn)
        entropy = -rate * np.log(rate) - (1 - rate) * np.log(1 - rate)
        changes.append(np.average(extra, weights=drawn) / entropy)
    low, high = np.quantile(changes, [0.025, 0.975])
    # 2,000 draws place each end within about 1.5% of the width; this is three times that.
    assert found.interval == pytest.approx((low, high), abs=0.045 * (high - low))


def test_the_gate_stops_a_model_trained_on_a_log_that_lost_a_day_s_clicks():
    def trained(lost_day=None):
        frame, y = click_frame(20_000, seed=1)
        day = np.arange(len(y)) // 4000
        return converted(boosted(frame, np.where(day == lost_day, 0, y)), frame)

    frame, y = click_frame(20_000, seed=2)
    live = converted(boosted(*click_frame(20_000)), frame)
    limits = {"max_entropy_increase": 0.01, "max_calibration_error": 0.1}
    healthy = diff(live, trained(), frame, y, **limits)
    assert healthy.ok
    assert str(healthy).splitlines()[0].endswith("is within the limits.")

    damaged = diff(live, trained(lost_day=4), frame, y, **limits)
    assert not damaged.ok
    assert not damaged.is_breaking
    assert damaged.quality.b.calibration == pytest.approx(0.8, abs=0.04)
    assert damaged.quality.interval[0] > 0
    assert "B is worse" in str(damaged)
    assert "calibration error" in str(damaged).splitlines()[0]
    assert json.loads(json.dumps(damaged.to_dict(), allow_nan=False))["ok"] is False


def test_each_limit_stops_a_worse_model_and_lets_a_better_one_through():
    worse, y = shifted(LIVE, 2), [1, 0, 0, 1]
    for limit in ({"max_entropy_increase": 0}, {"max_calibration_error": 0.3}):
        assert not diff(LIVE, worse, ROWS, y, **limit).ok
        assert diff(worse, LIVE, ROWS, y, **limit).ok
    assert str(diff(LIVE, worse, ROWS, y)).splitlines()[0].endswith("no limits were set.")


def test_a_limit_that_the_rows_cannot_test_fails():
    for limit in ("max_entropy_increase", "max_calibration_error"):
        found = diff(LIVE, LIVE, ROWS, [0, 0, 0, 0], **{limit: 1})
        assert not found.ok
        assert found.to_dict()["checks"][0]["value"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": [0, 1]}, "need rows"),
        ({"max_score_shift": 1}, "need rows"),
        ({"X": ROWS, "max_entropy_increase": 0}, "needs labelled rows"),
        ({"max_calibration_error": 0}, "needs labelled rows"),
        ({"X": {"hour": [1]}}, "no column 'bid'"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        diff(LIVE, LIVE, **options)
