"""Copied rows, rolled-up logs and groups, judged on fresh rows against the clean log's model."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import ensemble

import gbdtlr_export as gx
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.data.repeats import resolve_repeats
from tests.support.repeated_logs import COPIES, ads_on_sites, copied, few_cells, measured, rolled_up
from tests.support.training import normalized_entropy, quick, small_trees


def fitted(*data, groups=None, **options):
    return gx.GBDTLRClassifier(random_state=0, **options).fit(*data, groups=groups)


def on_fresh_rows(fit, log):
    X, y = log(30_000, 1)
    return normalized_entropy(y, fit.predict_proba(X)[:, 1])


@cache
def clean_fit(log, rows):
    return fitted(*log(rows, 0))


def assert_as_good_as_clean(fit, log, rows):
    found = on_fresh_rows(fit, log)
    assert found < 1.01 * on_fresh_rows(clean_fit(log, rows), log)
    assert fit.metrics_["normalized_entropy"] == pytest.approx(found, abs=0.03)


@pytest.mark.parametrize("kind", COPIES)
def test_copies_of_distinct_rows_give_the_clean_logs_model(kind):
    fit, clean = fitted(*copied(kind, *measured(300, 0))), clean_fit(measured, 300)
    assert (fit.to_model().id, fit.metrics_) == (clean.to_model().id, clean.metrics_)


def test_copies_do_not_reach_the_vocabularies_or_the_holdout(clicks):
    X, y = clicks[0][:600], clicks[1][:600]
    ids = [
        quick(holdout=0.5).fit(*data).to_model().id for data in ((X, y), copied("fan-out", X, y))
    ]
    assert ids[0] == ids[1]


@pytest.mark.parametrize("kind", COPIES)
def test_copies_among_natural_repeats(kind):
    assert_as_good_as_clean(fitted(*copied(kind, *ads_on_sites(6000, 0))), ads_on_sites, 6000)


def test_a_rate_that_stands_for_over_sampling_is_not_applied_twice():
    X, y = measured(300, 0)
    fit = fitted(*copied("positives five times", X, y), upstream_negative_rate=0.2)
    assert fit.predict_proba(X) == pytest.approx(clean_fit(measured, 300).predict_proba(X))


@pytest.mark.parametrize(
    ("log", "days", "unit"), [(ads_on_sites, 1, 1), (ads_on_sites, 3, 1), (few_cells, 1, 1 / 6000)]
)
def test_a_rolled_up_log_gives_what_its_impressions_do(log, days, unit):
    X, y, counts = rolled_up(*log(6000, 0), days)
    fit = fitted(X, y, counts * unit)
    assert_as_good_as_clean(fit, log, 6000)
    assert fit.metrics_["rows"] == 6000


@pytest.mark.parametrize(
    "options",
    [
        {"holdout": 0.5},
        {"negative_sample_rate": 0.3},
        {"trees": ensemble.ExtraTreesClassifier(10, max_depth=5)},  # on target statistics
        {
            "trees": ensemble.HistGradientBoostingClassifier(
                early_stopping=True, max_iter=20, max_depth=3
            )
        },
    ],
    ids=["holdout", "sampling", "statistics", "inner stopping"],
)
def test_every_division_of_a_rolled_up_log_is_fair(options):
    X, y = ads_on_sites(20_000, 0, cells=300)
    ours, clean = (
        on_fresh_rows(fitted(*data, **options), lambda *given: ads_on_sites(*given, cells=300))
        for data in (rolled_up(X, y), (X, y))
    )
    assert ours < 1.01 * clean


def test_counts_that_have_decayed_do_not_rank_backwards():
    X, y, counts = rolled_up(*ads_on_sites(30_000, 0))
    fit = fitted(X, y, counts * np.random.default_rng(0).uniform(0.9, 1, len(y)))
    found = on_fresh_rows(fit, ads_on_sites)
    assert found < 0.97
    assert fit.metrics_["normalized_entropy"] == pytest.approx(found, abs=0.03)


@pytest.mark.parametrize("log", [measured, ads_on_sites, few_cells])
@pytest.mark.parametrize("weighing", ["none", "whole", "by class", "by value", "fractions"])
def test_independent_rows_and_importance_weights_are_left_alone(log, weighing):
    X, y = log(5000, 0)
    values, random = X.to_numpy(float), np.random.default_rng(0)
    weights = {
        "none": None,
        "whole": random.integers(1, 6, len(y)) * 1.0,
        "by class": np.where(y, 1.0, 10.0),
        "by value": 1 + values[:, 0].round() % 4,
        "fractions": random.lognormal(size=len(y)),
    }[weighing]
    rows = resolve_repeats(Rows(values, y, np.arange(2), weights))
    assert (len(rows), rows.counts, rows.groups) == (5000, None, None)


def test_labels_that_follow_from_few_distinct_rows_are_not_taken_for_copies():
    values = np.random.default_rng(0).integers(4, size=(500, 3)) * 1.0
    rows = Rows(values, (values.sum(axis=1) % 2).astype(int), np.arange(2))
    assert len(resolve_repeats(rows)) == 500


def test_a_grid_that_was_loaded_twice_is_halved():
    values = np.tile(np.column_stack(np.divmod(np.arange(400.0), 20)), (2, 1))
    labels = np.tile(np.random.default_rng(0).integers(2, size=400), 2)
    assert len(resolve_repeats(Rows(values, labels, np.arange(2)))) == 400


def test_a_rolled_up_log_paces_refits_as_its_impressions_do():
    X, y = few_cells(6000, 0)
    ours, clean = (quick().fit(*data).to_model() for data in (rolled_up(X, y), (X, y)))
    squares = ours.regression.gradient_squares[0], clean.regression.gradient_squares[0]
    assert squares[0] == pytest.approx(squares[1], rel=0.02)


def visits(users, seed):
    """Six rows a user, who has traits that give them away and a taste that no trait explains."""
    random = np.random.default_rng(seed)
    user = np.arange(users).repeat(6)
    X = pd.DataFrame(random.normal(size=(users, 3))[user], columns=list("abc"))
    X["x"] = random.normal(size=len(X))
    chances = expit(X.x + random.normal(0, 3, users)[user])
    return X, (random.random(len(X)) < chances).to_numpy(int), user


def test_groups_make_the_metrics_hold_for_new_users():
    (X, y, user), (new_X, new_y, _) = visits(300, 0), visits(3000, 1)
    fit = fitted(X, y, groups=[f"user {n}" for n in user])
    found = normalized_entropy(new_y, fit.predict_proba(new_X)[:, 1])
    assert found < 0.98
    assert fit.metrics_["normalized_entropy"] == pytest.approx(found, abs=0.03)


@pytest.mark.parametrize(
    "trees",
    [
        ensemble.HistGradientBoostingClassifier(early_stopping=True, max_iter=40),
        ensemble.GradientBoostingClassifier(n_iter_no_change=5, n_estimators=60, max_depth=6),
    ],
)
def test_the_trees_own_early_stopping_keeps_groups_whole(trees):
    X, y, user = visits(300, 0)
    apart, whole = (quick(trees=trees).fit(X, y, groups=g).apply(X[:1]).size for g in (None, user))
    assert whole < apart / 2


def test_groups_by_name_are_the_columns_values_and_a_missing_one_is_alone():
    X, y, user = visits(40, 0)
    X["user"] = pd.array(np.where(user < 30, 2**60 + user, None), "Int64")
    numbers = np.where(user < 30, user, 100 + np.arange(len(user)))
    fits = [fitted(X, y, groups=g, trees=small_trees()) for g in ("user", X["user"], numbers, None)]
    assert [fit.metrics_ == fits[0].metrics_ for fit in fits] == [True, True, True, False]


def test_holdout_keeps_groups_whole():
    X, y, user = visits(101, 0)
    fit = quick(holdout=0.33).fit(X, y, groups=user)
    grown_on = fit.trees_.booster_.dump_model()["tree_info"][0]["tree_structure"]["internal_count"]
    assert grown_on in (6 * 67, 6 * 68, 6 * 69)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ("user", "not a column"),
        ([1, 2], "2 groups for 30 rows"),
        ([7] * 30, "same group"),
        (pd.Series([[1]] * 30), "not a single value"),
    ],
)
def test_bad_groups(groups, message):
    with pytest.raises(gx.InputError, match=message):
        fitted(*measured(30, 0), groups=groups)


def as_rows(X, y):
    return Rows(X.to_numpy(float), y, np.arange(2))


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(("log", "rows"), [(ads_on_sites, 100_000), (few_cells, 6000)])
def test_positives_that_were_added_at_either_end_are_dropped(log, rows, step):
    X, y = log(rows, 0)
    more_X, more_y = copied("positives resampled", X, y)
    kept = resolve_repeats(as_rows(more_X[::step], more_y[::step]))
    assert len(kept) == pytest.approx(rows, abs=3)
    assert (kept.labels[::step] == y[: len(kept)]).all()


@pytest.mark.parametrize("days", [1, 2, 7])
def test_a_log_sorted_by_label_keeps_its_last_positives(days):
    X, y = few_cells(6000, 0)
    order = np.lexsort((y, np.arange(6000) % days))
    assert len(resolve_repeats(as_rows(X.iloc[order], y[order]))) == 6000


def test_over_sampling_that_shows_but_cannot_be_undone_is_refused():
    X, y = copied("positives resampled", *ads_on_sites(100_000, 0))
    order = np.random.default_rng(0).permutation(len(y))
    X, y = X.iloc[order], y[order]
    with pytest.raises(gx.InputError, match=r"over-sampled.*upstream_negative_rate"):
        fitted(X, y)
    new_X, new_y = ads_on_sites(30_000, 1)
    chances = quick(upstream_negative_rate=0.25).fit(X, y).predict_proba(new_X)[:, 1]
    assert chances.mean() == pytest.approx(new_y.mean(), rel=0.05)
    apart = replace(as_rows(X, y), groups=np.arange(len(y)))
    assert len(resolve_repeats(apart)) == len(y)


def test_patterns_that_never_get_a_click_are_not_taken_for_over_sampling():
    ad = np.arange(600).repeat(20)
    y = np.random.default_rng(0).random(len(ad)) < 0.25 * (ad % 2)
    assert len(resolve_repeats(Rows(ad[:, None] * 1.0, y.astype(int), np.arange(2)))) == len(y)


@pytest.mark.parametrize(("log", "first"), [(measured, 0), (measured, 5800), (ads_on_sites, 4000)])
def test_validation_rows_that_are_training_rows_are_refused(log, first):
    X, y = log(8000, 0)
    held = slice(first, first + 2000)
    with pytest.raises(gx.InputError, match="also training rows"):
        gx.GBDTLRClassifier().fit(X[:6000], y[:6000], validation=(X[held], y[held]))


@pytest.mark.parametrize("log", [measured, ads_on_sites, few_cells])
def test_validation_rows_that_only_look_like_training_rows_are_taken(log):
    X, y = log(8000, 0)
    later_y = np.random.default_rng(0).permutation(y[:2000])  # the same visitors on another day
    for held in ((X[6000:], y[6000:]), (X[:2000], later_y)):
        assert quick().fit(X[:6000], y[:6000], validation=held).metrics_["rows"] == 2000


def test_one_pattern_that_is_always_clicked_is_not_taken_for_copies():
    X, y = few_cells(2000, 0)
    values = np.vstack((X.to_numpy(float), np.full((200, 2), 999)))
    assert len(resolve_repeats(Rows(values, np.append(y, [1] * 200), np.arange(2)))) == 2200
