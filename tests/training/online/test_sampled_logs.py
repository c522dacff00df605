"""`refit`, `evaluate` and `diff` on logs that kept only some of their negatives."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from sklearn import metrics

import gbdtlr_export as gx
from tests.support.training import normalized_entropy, quick, small_trees

RATE = 0.1
ASKS = r"share of 0\.1 .*upstream_negative_rate"


def log(rows, seed, rate=1.0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 3))
    y = random.random(rows) < 1 / (1 + np.exp(3 - X[:, 0] - X[:, 1] * X[:, 2]))
    X[(X[:, 0] > 1) & (random.random(rows) < 0.5), 2] = np.nan
    kept = y | (random.random(rows) < rate)
    return X[kept], y[kept].astype(int)


FULL, SAMPLED, TRAFFIC = log(20_000, 0), log(20_000, 1, RATE), log(100_000, 2)


def calibration(model):
    return gx.Scorer(model).predict(TRAFFIC[0]).mean() / TRAFFIC[1].mean()


@pytest.fixture(scope="module")
def live():
    return quick(upstream_negative_rate=RATE).fit(*log(30_000, 3, RATE)).to_model()


@pytest.fixture(scope="module")
def plain():
    return quick(negative_sample_rate=0.5).fit(*log(5000, 4)).to_model()


def test_a_model_of_sampled_logs_asks_which_log_this_is(live, plain):
    for call in (
        lambda: gx.refit(live, *SAMPLED),
        lambda: gx.evaluate(live, *SAMPLED),
        lambda: gx.diff(live, plain, *SAMPLED),
        lambda: gx.diff(plain, live, *SAMPLED),
        lambda: gx.diff(plain, live, SAMPLED[0], max_score_shift=0.1),
    ):
        with pytest.raises(gx.InputError, match=ASKS):
            call()
    assert gx.diff(live, plain).ok
    assert gx.diff(live, plain, FULL[0], upstream_negative_rate=1).shift.rows == len(FULL[0])
    with pytest.raises(gx.InputError, match="needs labelled rows"):
        gx.diff(live, plain, SAMPLED[0], upstream_negative_rate=RATE)


def test_a_rate_given_as_a_numpy_number_is_not_forgotten(live):
    older = replace(live, metadata={"parameters": {"passthrough": True}})
    for model in (older, quick(upstream_negative_rate=np.float32(RATE)).fit(*SAMPLED).to_model()):
        with pytest.raises(gx.InputError, match="Say what share"):
            gx.evaluate(model, *SAMPLED)


def test_the_trainer_s_own_sampling_says_nothing_about_logs(plain):
    assert gx.evaluate(gx.refit(plain, *FULL), *TRAFFIC).overall.calibration == pytest.approx(
        1, abs=0.15
    )


def test_no_chain_of_refits_forgets_a_sampled_log(plain):
    old = replace(plain, metadata={"parameters": {"refit_negative_rate": RATE}})
    for model in (old, gx.refit(plain, *SAMPLED, upstream_negative_rate=RATE)):
        for _ in range(2):
            with pytest.raises(gx.InputError, match=ASKS):
                gx.refit(model, *SAMPLED)
            model = gx.refit(model, *FULL, upstream_negative_rate=1)
            assert calibration(model) == pytest.approx(1, abs=0.15)


def test_the_gate_passes_the_right_model_and_fails_the_wrong_one(live):
    right = gx.refit(live, *SAMPLED, upstream_negative_rate=RATE)
    wrong = gx.refit(live, *SAMPLED, upstream_negative_rate=1)
    assert calibration(right) == pytest.approx(1, abs=0.1)
    assert calibration(wrong) > 3
    limits = {"max_entropy_increase": 0.01, "max_calibration_error": 0.15}
    for rate in (RATE, 1):
        rows = log(30_000, 5, rate)
        assert gx.diff(live, right, *rows, upstream_negative_rate=rate, **limits).ok
        assert not gx.diff(live, wrong, *rows, upstream_negative_rate=rate, **limits).ok


@pytest.mark.parametrize("trained_on", [FULL, log(20_000, 6, RATE)])
def test_a_booster_ends_calibrated_whichever_log_grew_it(trained_on):
    booster = gx.convert(small_trees(n_estimators=40).fit(*trained_on))
    # With so small a step, only the right start gives the right rate.
    options = {"upstream_negative_rate": RATE, "step": 1e-6}
    updated = gx.refit(booster, *SAMPLED, **options)
    assert calibration(updated) == pytest.approx(1, abs=0.1)
    assert updated.metadata["metrics"]["calibration"] == pytest.approx(1, abs=0.1)
    batches = zip(*(np.array_split(part, 7) for part in SAMPLED), strict=True)
    assert gx.refit(booster, batches, **options).id == updated.id
    with pytest.raises(gx.InputError, match="too few to tell"):
        gx.refit(booster, SAMPLED[0][:2], SAMPLED[1][:2], **options)


def test_reports_on_a_sample_are_those_of_the_log_that_it_stands_for(live, plain):
    X, y = SAMPLED
    weights, groups = np.arange(len(y)) % 3 + 1.0, X[:, 1] > 0
    copies = np.arange(len(y)).repeat(np.where(y, 1, 10))
    options = {"sample_weight": weights, "upstream_negative_rate": RATE}
    in_full = {"sample_weight": weights[copies], "upstream_negative_rate": 1}
    found = gx.evaluate(live, X, y, by=groups, **options)
    expected = gx.evaluate(live, X[copies], y[copies], by=groups[copies], **in_full)
    for value in (False, True):
        assert astuple(found.groups[value])[1:] == pytest.approx(
            astuple(expected.groups[value])[1:]
        )
    scores = gx.Scorer(live).predict(X[copies])
    loss = metrics.log_loss(y[copies], scores, sample_weight=weights[copies])
    assert (found.overall.rows, found.overall.log_loss) == (len(y), pytest.approx(loss))
    missing = found.to_dict()["columns"]["x2"]["missing"]
    assert missing == pytest.approx(np.isnan(X[copies, 2]).mean())
    curves = [each.plot().axes[1].lines[0].get_xydata() for each in (found, expected)]
    np.testing.assert_allclose(*curves)
    assert "of the full log" in str(found)
    assert "of the full log" not in str(expected)

    shift = gx.diff(live, plain, X, y, **options).shift
    in_full = gx.diff(live, plain, X[copies], y[copies], **in_full).shift
    assert astuple(shift)[1:] == pytest.approx(astuple(in_full)[1:])


def test_the_interval_of_a_sample_covers_the_change_in_the_full_log(live, plain):
    X, y = log(400_000, 7)
    before, after = (normalized_entropy(y, gx.Scorer(m).predict(X)) for m in (live, plain))
    intervals = np.array(
        [
            gx.diff(live, plain, *log(6000, s, RATE), upstream_negative_rate=RATE).quality.interval
            for s in range(10, 110)
        ]
    )
    covers = (intervals[:, 0] < after - before) & (after - before < intervals[:, 1])
    assert 0.88 <= covers.mean() < 1


@pytest.mark.parametrize("rate", [0, -1, 1.5, np.nan, "0.1"])
@pytest.mark.parametrize("call", [gx.refit, gx.evaluate, lambda m, *a, **k: gx.diff(m, m, *a, **k)])
def test_a_rate_is_a_share(call, rate, live):
    with pytest.raises(gx.InputError, match="share of negatives kept"):
        call(live, *SAMPLED, upstream_negative_rate=rate)
