"""Sample weights, and negatives that were thinned out."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import gbdtlr_export as gx
from tests.support.exactness import assert_exact
from tests.support.training import assert_served_exactly, normalized_entropy, quick


@pytest.mark.parametrize("options", [{"linear": LogisticRegression(C=0.003)}, {"linear": None}])
def test_down_sampling_stays_calibrated(options, fresh_clicks):
    X, y = fresh_clicks
    fit = quick(negative_sample_rate=0.1, **options).fit(X, y)
    root = fit.trees_.booster_.dump_model()["tree_info"][0]["tree_structure"]
    assert root["internal_count"] == y.sum() + np.ceil(0.1 * (y == 0).sum())
    assert fit.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.05)
    assert_served_exactly(fit, X[:200])


def test_upstream_sampling_moves_only_the_bias(clicks):
    plain, sampled = (quick(upstream_negative_rate=rate).fit(*clicks) for rate in (1, 0.25))
    X = clicks[0][:100]
    assert_exact(sampled.decision_function(X), plain.decision_function(X) + np.log(0.25))


def test_metrics_are_those_of_the_log_before_sampling(clicks, fresh_clicks):
    X, y = fresh_clicks[0][:3000], fresh_clicks[1][:3000]
    fit = quick(linear=None, negative_sample_rate=0.2).fit(*clicks, validation=(X, y))
    chances = fit.predict_proba(X)[:, 1]
    assert fit.metrics_["normalized_entropy"] == pytest.approx(normalized_entropy(y, chances))
    assert fit.metrics_["calibration"] == pytest.approx(chances.mean() / y.mean())


def test_weights_count_like_rows(clicks):
    X, y = clicks
    weights = np.where(y, 3.0, 1.0)
    chances = quick(linear=None).fit(X, y, weights).predict_proba(X)[:, 1]
    assert np.average(chances, weights=weights) == pytest.approx(
        np.average(y, weights=weights), rel=0.05
    )


def test_the_defaults_ignore_the_unit_of_weights_and_rows_that_have_none(clicks):
    X, y = clicks[0][:400].drop(columns=["site", "ad_id", "country"]), clicks[1][:400]
    weights = np.where(np.arange(400) < 300, 2.0**-30, 0)
    weighed = gx.GBDTLRClassifier(random_state=0).fit(X, y, weights)
    plain = gx.GBDTLRClassifier(random_state=0).fit(X[:300], y[:300])
    assert_exact(weighed.predict_proba(X), plain.predict_proba(X), 1e-6)
