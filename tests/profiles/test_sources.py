"""Whichever way a model got its profile, the rows that it will be served pass."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier

import gbdtlr_export as gx
from gbdtlr_export.profiles.binnings import Ranges
from gbdtlr_export.profiles.profile import has_profile
from tests.insight.small_models import boosted
from tests.support.training import quick


def log(rows, seed=0, first_id=0, ids=1500):
    """Ids of which many are rare, and a number that tells the label."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    X = {"id": (first_id + rng.integers(ids, size=rows)).astype(str), "x": x}
    return X, (rng.logistic(size=rows) < 3 * x - 4).astype(int)


def part(X, rows):
    return {name: values[rows] for name, values in X.items()}


def drifted(model, X):
    return gx.drift(model, X).drifted


@pytest.mark.parametrize("rows", [40, 3000])
def test_ids_that_fresh_rows_always_bring_are_no_drift(rows):
    X, y = log(rows, ids=rows // 2)
    model = quick().fit(X, y).to_model()
    assert drifted(model, X) == drifted(model, log(100_000, seed=1, ids=rows // 2)[0]) == []
    assert "id" in drifted(model, log(500, first_id=10**6)[0])


def test_ids_past_the_cap_are_no_drift(monkeypatch):
    monkeypatch.setattr("gbdtlr_export.training.data.rare_categories.MOST_CATEGORIES", 300)
    monkeypatch.setattr("gbdtlr_export.training.profiling.MOST_CATEGORIES", 300)
    model = quick().fit(*log(4000)).to_model()
    assert gx.drift(model, log(20_000, seed=1)[0], max_psi=0.02).ok


def test_the_profile_is_of_the_log_before_any_sampling():
    X, y = log(20_000, ids=50)
    kept = (y == 1) | (np.arange(len(y)) % 10 == 0)
    sampled = part(X, kept), y[kept]
    for estimator in (
        quick(negative_sample_rate=0.1).fit(X, y),
        quick(upstream_negative_rate=0.1).fit(*sampled),
    ):
        assert drifted(estimator.to_model(), X) == []
        assert "x" in drifted(estimator.to_model(), sampled[0])
    # Weights may undo a sampling or not, so either kind of traffic passes.
    weighed = quick().fit(*sampled, np.where(sampled[1], 1, 10)).to_model()
    assert drifted(weighed, X) == drifted(weighed, sampled[0]) == []
    assert "x" in drifted(weighed, X | {"x": X["x"] - 1})


def test_what_groups_times_or_validation_rows_held_out_is_no_drift():
    def days(first, count):
        """Each day half of the ids are new."""
        X, y = log(1000 * count, seed=first, ids=40)
        day = first + np.arange(len(y)) // 1000
        return X | {"id": (X["id"].astype(int) + 20 * day).astype(str)}, y, day

    (X, y, day), (following, labels, _) = days(0, 5), days(5, 1)
    assert "id" in drifted(quick().fit(X, y).to_model(), following)
    for given in ({"time": day}, {"validation": (following, labels)}):
        assert drifted(quick().fit(X, y, **given).to_model(), following) == []

    def sessions(seed):
        visitors, y = log(60, seed, ids=100)[0], log(3000, seed)[1]
        return part(visitors, np.arange(3000) // 50), y

    model = quick().fit(*sessions(0), groups=np.arange(3000) // 50).to_model()
    assert drifted(model, sessions(1)[0]) == []


def test_a_refit_renews_the_ids_and_the_score_and_keeps_the_rest():
    def day(number):
        X, y = log(3000, seed=number, first_id=100 * number, ids=300)
        return X, y | (np.arange(3000) % 10 < number)  # more clicks every day

    first = model = quick().fit(*day(0)).to_model()
    for number in (1, 2, 3):
        model = gx.refit(model, *day(number))
    X, y = day(4)
    assert "id" in drifted(first, X)
    assert drifted(model, X) == []
    assert "id" in drifted(gx.refit(model, part(X, slice(5)), y[:5]), log(500, first_id=10**6)[0])
    moved = X | {"x": X["x"] + 1}
    assert "x" in drifted(gx.refit(model, moved, y), moved)


@pytest.mark.parametrize(("ids", "rows"), [(20, 3000), (20, 60), (150, 3000)])
def test_ids_that_a_refit_drops_or_takes_back_are_no_drift(ids, rows):
    def day(seed, rows=3000):
        X, _ = log(rows, seed, ids=ids)
        return X, X["x"] > 0  # so that no tree holds on to an id

    model, (fresh, _) = quick().fit(*day(0)).to_model(), day(9)
    for seed in (1, 2):
        model = gx.refit(model, *day(seed, rows), max_ids=3)
        assert len(model.schema.columns[0].vocabulary) == 3
        assert drifted(model, fresh) == []
    for seed in (3, 4):
        model = gx.refit(model, *day(seed))
        assert drifted(model, fresh) == []
    assert "id" in drifted(model, log(500, first_id=10**6)[0])


def test_a_small_column_that_gains_a_rare_value_keeps_its_training_shares():
    model, (X, y) = quick().fit(*log(3000, ids=20)).to_model(), log(3000, seed=1, ids=5)
    X["id"][:5] = "new"
    assert "id" in drifted(gx.refit(model, X, y), X)


def test_a_refit_s_profile_does_not_depend_on_batches_and_may_be_the_first(monkeypatch):
    monkeypatch.setattr("gbdtlr_export.profiles.refits._MOST_ROWS", 500)
    X, y = log(3000)
    rows = X["x"][:, None]
    model = gx.convert(boosted(rows, y, n_estimators=3), check=False)
    whole = gx.refit(model, rows, y)
    pieces = gx.refit(model, zip(np.split(rows, 10), np.split(y, 10), strict=True))
    np.testing.assert_equal(dict(whole.sections), dict(pieces.sections))
    assert (drifted(whole, rows), drifted(whole, rows + 1)[0]) == ([], "x0")


def test_the_scores_of_a_forest_that_memorized_its_example_are_no_drift():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 6)), rng.integers(2, size=500)
    source = ExtraTreesClassifier(10, random_state=0).fit(X[:500], y)
    assert drifted(gx.convert(source, example=X[:500], check=False), X[500:]) == []


def test_an_example_that_is_short_or_does_not_score_gives_no_profile():
    X = np.random.default_rng(0).normal(size=(300, 2))
    source = boosted(X, X[:, 0] > 0, n_estimators=2)
    assert not has_profile(gx.convert(source, example=X[:5], check=False))
    assert not has_profile(gx.convert(source, example=X.astype(complex), check=False))


def test_a_wide_sparse_table_is_profiled_by_the_columns_in_use():
    def table(seed, scale=1):
        rng = np.random.default_rng(seed)
        values = rng.random((1000, 2)) * (rng.random((1000, 2)) < 0.3)
        rows, columns = values.nonzero()
        entries = scale * values[rows, columns], (rows, 7 + 12_000 * columns)
        return sparse.csr_matrix(entries, (1000, 20_000)), values.sum(axis=1) > 0.3

    X, y = table(0)
    converted = gx.convert(boosted(X, y, n_estimators=3), example=X, check=False)
    for model in (converted, gx.refit(converted, X, y), quick().fit(X, y).to_model()):
        assert drifted(model, table(1)[0]) == []
        assert {"x7", "x12007"} <= set(drifted(model, table(1, scale=100)[0]))


@pytest.mark.parametrize(
    "values", [[0.1], [0.0], [np.nan], [0.1, 0.2, 0.3], [-np.inf, 1, np.inf], [-1.7e308, 1.7e308]]
)
def test_ranges_hold_any_numbers_in_either_precision(values):
    values = np.array(values)
    ranges = Ranges.of(values, np.ones(len(values)))
    assert len(set(ranges.bins(values))) == len(values)
    assert len(set(map(ranges.name, range(ranges.size)))) == ranges.size
    if (np.abs(values) < 1).all():
        assert (ranges.bins(values.astype(np.float32)) == ranges.bins(values)).all()
