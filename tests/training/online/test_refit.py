import dataclasses

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss

import gbdtlr_export as gx
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.synthetic import click_log
from tests.support.training import normalized_entropy, quick, small_trees


@pytest.fixture(scope="module")
def model(default_fit):
    return default_fit.to_model()


def quality(model, X, y):
    return normalized_entropy(y, gx.Scorer(model).predict(X))


def forgetful(model):
    regression = dataclasses.replace(model.regression, gradient_squares=None)
    return dataclasses.replace(model, regression=regression)


@pytest.mark.parametrize("prepare", [lambda model: model, forgetful])
def test_it_follows_drift_and_does_no_harm_without(prepare, model, fresh_clicks):
    updated = gx.refit(prepare(model), *click_log(10_000, seed=2, day=8))
    tomorrow = click_log(10_000, seed=3, day=9)
    assert quality(updated, *tomorrow) < 0.99 * quality(model, *tomorrow)
    steady = gx.refit(prepare(model), *click_log(10_000, seed=2))
    assert quality(steady, *fresh_clicks) < quality(model, *fresh_clicks)


def test_each_weight_takes_its_own_step():
    X, y = np.array([[0.0], [1.0]] * 30), np.array([0, 1] * 30)
    model = quick(trees=small_trees(n_estimators=1), passthrough=False).fit(X, y).to_model()
    error = gx.Scorer(model).predict_one([0.0]) - 1
    updated = gx.refit(model, [[0.0]], [1], step=0.2).regression
    before, applies = model.regression, np.array([[1], [1], [0]])  # the bias and the left leaf
    expected = before.weights - applies * 0.2 * error / (1 + np.sqrt(before.gradient_squares))
    np.testing.assert_allclose(updated.weights, expected, rtol=1e-12)
    np.testing.assert_allclose(
        updated.gradient_squares, before.gradient_squares + applies * error**2
    )
    errors = gx.Scorer(model).predict(X) - y
    assert before.gradient_squares[0, 0] == pytest.approx(errors @ errors)


def test_batching_saving_and_resuming_change_nothing(model, fresh_clicks, tmp_path):
    X, y = fresh_clicks[0][:900], fresh_clicks[1][:900]
    whole = gx.refit(model, X, y)
    stream = ((X[a:b], y[a:b]) for a, b in ((0, 1), (1, 1), (1, 500), (500, 900)))
    gx.save(first := gx.refit(model, X[:400], y[:400]), tmp_path / "first.gbdtlr")
    second = gx.refit(gx.load(tmp_path / "first.gbdtlr"), X[400:], y[400:])
    assert whole.id == gx.refit(model, stream).id == second.id != model.id
    assert (first.parent_id, second.parent_id) == (model.id, first.id)
    assert gx.refit(model, X, y, max_ids=0).forest is model.forest


def test_the_loss_is_the_one_before_each_update(model, fresh_clicks):
    X, y = fresh_clicks[0][:600], fresh_clicks[1][:600]
    reports = []
    updated = gx.refit(model, [(X[:1], y[:1]), (X[1:], y[1:])], report=reports.append, step=1e-12)
    chances = gx.Scorer(model).predict(X)
    assert reports[0]["log_loss"] == pytest.approx(log_loss(y[:1], chances[:1], labels=[0, 1]))
    assert reports[0]["normalized_entropy"] is None
    assert [report["rows"] for report in reports] == [1, 599]
    metrics = updated.metadata["metrics"]
    assert metrics["normalized_entropy"] == pytest.approx(normalized_entropy(y, chances))
    assert metrics["calibration"] == pytest.approx(chances.mean() / y.mean())
    bold = gx.refit(model, X[:1], y[:1], step=100).metadata["metrics"]
    assert bold["log_loss"] == reports[0]["log_loss"]


def test_a_down_sampled_log_leaves_it_calibrated(model, fresh_clicks):
    X, y = fresh_clicks
    kept = (y == 1) | (np.arange(len(y)) % 5 == 0)
    by_rate = gx.refit(model, X[kept], y[kept], upstream_negative_rate=0.2)
    by_weight = gx.refit(model, X[kept], y[kept], np.where(y[kept], 1e6, 5e6))
    for updated in (by_rate, by_weight):
        assert gx.Scorer(updated).predict(X).mean() == pytest.approx(y.mean(), rel=0.08)
    assert gx.Scorer(gx.refit(model, X[kept], y[kept])).predict(X).mean() > 2 * y.mean()


def test_rows_without_weight_change_nothing(model, fresh_clicks):
    X, y = fresh_clicks[0][:200], fresh_clicks[1][:200]
    assert gx.refit(model, X, y, np.arange(200) >= 100).id == gx.refit(model, X[100:], y[100:]).id


def test_a_bare_booster_of_several_classes():
    X, y = load_iris(return_X_y=True)
    model = gx.convert(small_trees().fit(X, np.array(["a", "b", "c"])[y]))
    order = np.random.default_rng(0).integers(len(y), size=5000)
    moved = np.array(["b", "c", "a"])[y]
    updated = gx.refit(model, X[order], moved[order], step=0.3)
    assert (np.array(model.classes)[gx.Scorer(updated).predict(X).argmax(1)] == moved).mean() > 0.9


def test_bad_input(model, clicks):
    X, y = clicks[0][:5], clicks[1][:5]
    forest = gx.convert(RandomForestClassifier(2).fit([[0], [1]], [0, 1]))
    cases = [
        ((model, X), {}, "labels are missing"),
        ((model, []), {}, "no rows"),
        ((model, X, y + 5), {}, "not among"),
        ((model, X, y), {"step": 0}, "positive number"),
        ((model, X, y), {"upstream_negative_rate": 2}, "share of negatives"),
        ((forest, [[0]], [0]), {}, "no logistic regression"),
        ((quick(), X, y), {}, "Expected a Model"),
    ]
    for arguments, options, message in cases:
        with pytest.raises(gx.GbdtlrError, match=message):
            gx.refit(*arguments, **options)


def test_a_stream_is_read_and_encoded_once(model):
    table, y = click_log(300, seed=4)
    seen = []
    assert (
        gx.refit(model, table.to_reader(), y, on_encoded=seen.append).id
        == gx.refit(model, table, y).id
    )
    np.testing.assert_array_equal(np.vstack(seen), Encoder(model.schema).encode(table))


@pytest.mark.parametrize("days", [1, 4])
@pytest.mark.parametrize("batch", [4000, 50])
def test_rows_sorted_by_label_are_refused_however_they_are_batched(days, batch, model):
    X, y = click_log(4000, seed=2)
    order = np.lexsort((y, np.arange(4000) % days))
    with pytest.raises(gx.InputError, match="sorted by label"):
        gx.refit(model, ((X.take(at), y[at]) for at in order.reshape(-1, batch)))
