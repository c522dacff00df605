import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit

from gbdtlr_export.errors import InputError
from gbdtlr_export.insight import diff, evaluate, summarize
from gbdtlr_export.model import Column, Regression
from gbdtlr_export.scoring import Scorer
from tests.insight.small_models import ladder
from tests.support.random_models import calibrated, random_model

TRUE = ladder((Column("x"),), *((0, cut, False, False) for cut in (4, 3, 2, 1)))
LIMITS = {
    "max_entropy_increase": 0.02,
    "max_calibration_error": 0.1,
    "max_score_shift": 0.05,
    "max_grouped_auc_decrease": 0.05,
}


def log(rows, seed=0):
    """Rows, labels that `TRUE` predicts as well as can be, and its scores."""
    rng = np.random.default_rng(seed)
    X = {"x": rng.integers(6, size=rows), "user": np.arange(rows) // 10}
    scores = Scorer(TRUE).predict(X)
    return X, rng.random(rows) < scores, scores


@pytest.mark.parametrize("limit", LIMITS)
def test_a_slice_that_got_worse_fails_though_the_whole_passes(limit):
    X, y, scores = log(40_000)
    is_tv = np.arange(len(y)) < 800
    # On television the candidate sees the column mirrored and too low.
    X |= {"x": np.where(is_tv, (5 - X["x"]) // 2, X["x"]), "device": np.where(is_tv, "tv", "pc")}
    options = {"group": "user", limit: LIMITS[limit]}
    assert diff(scores, TRUE, X, y, **options).ok

    found = diff(scores, TRUE, X, y, by="device", **options)
    assert [(each.value, each.ok) for each in found.slices] == [("pc", True), ("tv", False)]
    assert not found.ok
    assert str(found).splitlines()[0].endswith("where device = tv.")
    alone = diff(scores[:800], TRUE, {k: v[:800] for k, v in X.items()}, y[:800], **options)
    assert found.slices[1].checks[0].value == pytest.approx(alone.checks[0].value)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["slices"][1]["ok"] is False


def test_the_noise_of_tiny_slices_fails_nothing_and_is_announced():
    X, y, scores = log(8000)
    rng = np.random.default_rng(1)
    live = expit(logit(scores) + rng.normal(0, 0.2, len(y)))
    by = rng.geometric(0.05, len(y))
    weights = np.where(by == 50, 0, 1)
    found = diff(live, TRUE, X, y, sample_weight=weights, by=by, group="user", **LIMITS)
    excused = [each for each in found.slices if each.is_excused]
    assert found.ok
    assert len(excused) > 50
    assert f"too few rows to tell in {len(excused)} of" in str(found).splitlines()[0]


def test_a_slice_that_should_have_had_positives_and_has_none_fails():
    X, y, _ = log(4000)
    by = np.repeat(["tiny", "lost", "rest"], [3, 97, 3900])
    found = diff(TRUE, TRUE, X, y & (by == "rest"), by=by, max_calibration_error=0.1)
    assert {each.value: each.ok for each in found.slices} == {"lost": 0, "rest": 1, "tiny": 1}


def test_a_column_of_scores_stands_for_the_model_that_gave_them():
    X, y, scores = log(2000)
    worse = replace(TRUE, regression=Regression.of_leaves(np.array([[1, 0, 0.5, -1, 0]]).T))
    expected = diff(TRUE, worse, X, y, group="user", **LIMITS)
    for baseline in ("live", scores.tolist(), np.column_stack((1 - scores, scores))):
        found = diff(baseline, worse, X | {"live": scores}, y, group="user", **LIMITS)
        assert (found.quality, found.shift) == (expected.quality, expected.shift)
        assert (found.checks, found.a_id) == (expected.checks, None)
    areas = [evaluate(each, X, y, group="user").overall.grouped_auc for each in (TRUE, worse)]
    assert found.quality.grouped_auc_change == pytest.approx(areas[1] - areas[0])
    assert found.quality.grouped_auc_interval[1] < 0

    ranks = diff(100 * scores, worse, X, y, group="user", max_grouped_auc_decrease=0.05)
    assert ranks.checks == expected.checks[-1:]
    assert (ranks.shift, ranks.to_dict()["quality"]["a"]["log_loss"]) == (None, None)
    assert len(ranks.plot().axes[1].collections) == 1

    roc, calibration = found.plot().axes
    assert [text.get_text()[-1] for text in roc.get_legend().texts] == ["A", "B"]
    assert len(calibration.collections) == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"a": "live.gbdtlr"}, "no column 'live.gbdtlr'.*loaded first"),
        ({"a": [0.5]}, r"shape \(1, 1\)"),
        ({"a": [0.5, None]}, "missing or infinite in 1 row"),
        ({"a": ["a", "b"]}, "not a number"),
        ({"a": [2, 3], "max_entropy_increase": 0}, "only rank"),
        ({"a": "live", "X": None, "y": None}, "Expected a Model"),
        ({"max_grouped_auc_decrease": 0}, "needs groups"),
        ({"max_score_shift": np.nan}, "score shift is NaN"),
        ({"y": None, "group": "x"}, "needs labelled rows"),
        ({"X": None, "y": None, "by": "x"}, "need rows"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        diff(**{"a": TRUE, "b": TRUE, "X": {"x": [0, 5]}, "y": [1, 0]} | changes)


def test_a_calibration_shows_and_breaks_callers_only_as_a_change_of_link():
    model = calibrated(random_model(0))
    plain = replace(model, calibration=None, link="sigmoid")
    first, *rest = model.calibration.calibrators
    moved = replace(
        model.calibration, calibrators=(replace(first, divisor=first.divisor + 1), *rest)
    )
    for a, b, ok, text in (
        (plain, model, False, f"calibration changed from none to {model.calibration.method}"),
        (model, replace(model, calibration=moved), True, "calibration's curves changed"),
    ):
        found = diff(a, b)
        assert (found.ok, found.weights_changed, found.trees_changed) == (ok, True, False)
        assert text in str(found)
    assert not diff(model, model).changes
    assert summarize(model).to_dict()["calibration"]["method"] in str(summarize(model))


def test_inspect_gives_the_columns_before_the_parameters():
    text = str(summarize(replace(TRUE, metadata={"parameters": {"depth": 3}})))
    assert text.index("Columns, in order") < text.index("parameters.depth")
