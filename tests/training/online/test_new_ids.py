"""Ids and keys that `refit` meets for the first time."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.metrics import log_loss
from xgboost import XGBClassifier

import gbdtlr_export as gx
from gbdtlr_export.cli import main
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.insight import ColumnShares
from gbdtlr_export.model import KeyedTable, Part
from gbdtlr_export.parity import check_back_ends
from gbdtlr_export.training.online import renumbering
from tests.support.random_models import edge_rows, random_model
from tests.support.training import small_trees

EFFECTS = np.random.default_rng(0).normal(size=100_000)


def ad_log(ads, rows=3000, seed=0):
    """Rows that draw on these ads, each of which has an effect of its own."""
    random = np.random.default_rng(seed)
    ad, site, x = random.choice(ads, rows), random.integers(3, size=rows), random.normal(size=rows)
    y = EFFECTS[ad] + x + site - 1 + random.logistic(size=rows) > 0
    return pd.DataFrame({"x": x, "ad": ad, "site": np.array(list("abc"))[site]}), y.astype(int)


@pytest.fixture(scope="module")
def model():
    fitted = gx.GBDTLRClassifier(small_trees(), categorical=["ad"], random_state=0)
    return fitted.fit(*ad_log(range(40))).to_model()


def ads_of(model):
    return set(model.schema.columns[1].vocabulary)


def loss(model, X, y):
    return log_loss(y, gx.Scorer(model).predict(X))


def churn(model, rows, seed):
    """Rows for a random model, many with new ids that recur, and their labels."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(Encoder(model.schema).decode(edge_rows(model, rows, seed)))
    for name, new in (("site", [f"new {n}" for n in range(9)]), ("user", range(500, 509))):
        drawn = random.choice(np.array(new, object), rows)
        X[name] = pd.Series(np.where(random.random(rows) < 0.4, drawn, X[name]), dtype=object)
    X["code"] = np.where(random.random(rows) < 0.3, random.integers(50, 60, rows), X["code"])
    return X, random.choice(model.classes, rows)


def crossed_model(seed, **options):
    """A random model. For two seeds in four, no key of its first table holds an unseen id."""
    model = random_model(seed, outputs=(1, 3)[seed % 2], **options)
    if seed % 4 > 1:
        return model
    table, sizes = model.tables[0], [part.feature.size for part in model.tables[0].parts]
    keys, used = table.keys.copy(), set(map(tuple, table.keys))
    pooled = np.flatnonzero((keys == sizes).any(axis=1))
    for at, key in zip(
        pooled, (key for key in np.ndindex(*sizes) if key not in used), strict=False
    ):
        keys[at] = key
    return replace(model, tables=(replace(table, keys=keys), *model.tables[1:]))


def test_new_ads_are_learned(model):
    (X, y), tomorrow = ad_log(range(40, 80), seed=1), ad_log(range(40, 80), seed=2)
    updated, frozen = gx.refit(model, X, y), gx.refit(model, X, y, max_ids=0)
    assert (ads_of(updated), ads_of(frozen)) == (set(range(80)), set(range(40)))
    assert loss(updated, *tomorrow) < 0.9 * loss(frozen, *tomorrow)
    found = gx.diff(model, updated)
    assert (found.ok, found.trees_changed) == (True, False)


@pytest.mark.parametrize("form", ["lightgbm codes", "lightgbm categories", "xgboost codes"])
def test_a_converted_booster_learns_new_ads(form):
    def log(ads, seed):
        X, y = ad_log(ads, seed=seed)
        X = X[["x", "ad"]]
        return X.to_numpy() if "codes" in form else X.astype({"ad": "category"}), y

    X, y = log(range(40), 0)
    if form == "xgboost codes":
        booster = XGBClassifier(n_estimators=9, feature_types=["q", "c"], enable_categorical=True)
        booster.fit(X, y)
    else:
        booster = LGBMClassifier(n_estimators=20, num_leaves=6, min_data_per_group=5, verbose=-1)
        booster.fit(X, y, categorical_feature=[1] if "codes" in form else "auto")
    model, (today, tomorrow) = gx.convert(booster), (log(range(40, 80), seed) for seed in (1, 2))
    updated = gx.refit(model, *today)
    assert loss(updated, *tomorrow) < 0.92 * loss(gx.refit(model, *today, max_ids=0), *tomorrow)
    leaves = [gx.Scorer(each).predict_leaves(tomorrow[0]) for each in (model, updated)]
    np.testing.assert_array_equal(*leaves)
    for each, unseen in ((model, 1), (updated, 0)):
        assert ColumnShares(each).update(Encoder(each.schema).encode(tomorrow[0])).mean() == unseen


@pytest.mark.parametrize("seed", range(8))
def test_routes_are_kept_and_new_ids_start_as_unseen(seed, monkeypatch):
    if seed < 4:
        monkeypatch.setattr(renumbering, "_MOST_ADDED_MEMBERS", 0)
    first = updated = crossed_model(seed, trees=10, categories=12)
    X, _ = churn(first, 1500, 99)
    for day in range(2):
        updated = gx.refit(updated, *churn(first, 800, day), step=1e-13)
    assert {"new 3"} < set(updated.schema.columns[1].vocabulary)
    assert updated.tables[0 if seed % 4 < 2 else 5].size > first.tables[0].size
    before, after = gx.Scorer(first), gx.Scorer(updated)
    np.testing.assert_allclose(after.predict_raw(X), before.predict_raw(X), atol=1e-8)
    for day in range(2):
        updated = gx.refit(updated, *churn(first, 800, day), max_ids=3)
        np.testing.assert_array_equal(
            gx.Scorer(updated).predict_leaves(X), before.predict_leaves(X)
        )
        assert not gx.diff(first, updated).trees_changed
    if seed < 2:
        assert check_back_ends(updated, X[:200]).ok


@pytest.mark.parametrize("seed", range(4))
def test_each_row_is_scored_by_the_model_of_the_rows_before(seed):
    model = first = crossed_model(seed, categories=4)
    (X, y), reports = churn(first, 310, seed), []
    cuts = [(0, 300), *((at, at + 1) for at in range(300, 310))]
    whole = gx.refit(first, [(X[a:b], y[a:b]) for a, b in cuts], report=reports.append)
    for (a, b), report in zip(cuts, reports, strict=True):
        if b - a == 1:
            chances = gx.Scorer(model).predict(X[a:b])
            wanted = log_loss(y[a:b], chances, labels=model.classes)
            assert report["log_loss"] == pytest.approx(wanted)
        model = gx.refit(model, X[a:b], y[a:b])
    assert whole.id == model.id == gx.refit(first, X, y).id
    assert len(whole.tables) == len(first.tables) + 3 - (seed < 2)


def test_a_cross_learns_keys_of_new_ids(model):
    ad, site = model.regression.category_terms[:2]
    table = KeyedTable((Part(ad), Part(site)), np.empty((0, 2), int), np.empty((1, 0)))
    regression = model.regression
    end, term = regression.term_rows[2], ad.of_vocabulary(model.extended_width, 0)
    regression = replace(
        regression,
        weights=np.insert(regression.weights, [end, end], 0, axis=0),
        category_terms=(ad, site, term),
        gradient_squares=np.insert(regression.gradient_squares, [end, end], 0, axis=0),
    )
    crossed = replace(model, tables=(table,), regression=regression)

    def log(seed):
        X, _ = ad_log(range(100, 120), 5000, seed)
        raw = 2 * EFFECTS[3 * X["ad"] + X["site"].map("abc".index)]
        return X, (raw + np.random.default_rng(seed + 9).logistic(size=len(X)) > 0).astype(int)

    updated = gx.refit(crossed, *log(1))
    assert updated.tables[0].size == 60
    assert loss(updated, *log(2)) < 0.85 * loss(gx.refit(model, *log(1)), *log(2))


def test_a_sighting_is_carried_to_the_next_refit(model, tmp_path):
    X, y = ad_log(range(40), 50)
    X.loc[7, "ad"] = 777
    gx.save(first := gx.refit(model, X, y), tmp_path / "first.gbdtlr")
    assert 777 not in ads_of(first)
    assert 777 in ads_of(gx.refit(gx.load(tmp_path / "first.gbdtlr"), X, y))
    assert 777 not in ads_of(gx.refit(first, X, y, X["ad"] != 777))


def test_stale_ids_leave_at_the_cap_however_the_rows_are_batched(model):
    days = [ad_log(range(100 * day, 100 * day + 50), 2000, day) for day in range(1, 5)]
    updated = gx.refit(model, days, max_ids=64)
    new = ads_of(updated) - ads_of(model)
    assert set(range(400, 450)) <= new
    assert len(new) <= 64
    X, y = pd.concat([X for X, _ in days]), np.concatenate([y for _, y in days])
    pieces = ((X[at : at + 333], y[at : at + 333]) for at in range(0, len(y), 333))
    assert gx.refit(model, pieces, max_ids=64).id == updated.id
    assert len(ads_of(gx.refit(updated, X[:1], y[:1], max_ids=5)) - ads_of(model)) <= 5


@pytest.mark.parametrize("repeats", [1, 2])
def test_row_ids_do_not_crowd_out_real_ones(repeats, model):
    X, y = ad_log(range(40, 90), 200_000)
    is_real = np.arange(len(y)) % 20 == 0
    X["ad"] = np.where(is_real, X["ad"], 10**6 + np.arange(len(y)) // repeats)
    updated = gx.refit(model, X, y, max_ids=2000)
    assert set(range(40, 90)) <= ads_of(updated)
    assert len(ads_of(updated)) <= (90 if repeats == 1 else 2040)
    assert len(pickle.dumps(updated.sections)) < 2_000_000


def test_ids_that_predict_nothing_do_little_harm(model):
    (X, y), (later, truth) = ad_log([0], 30_000, 1), ad_log([0], 10_000, 2)
    for seed, rows in enumerate((X, later)):
        rows["ad"] = np.random.default_rng(seed).integers(1000, 4000, len(rows))
    frozen = loss(gx.refit(model, X, y, max_ids=0), later, truth)
    assert loss(gx.refit(model, X, y), later, truth) < 1.01 * frozen


def test_missing_and_unusable_values_are_not_learned(model):
    X, y = ad_log(range(40), 10)
    X["site"] = pd.Series(["", None, "x" * 1001, "\ud800", "点击"] * 2, dtype=object)
    X["ad"] = pd.Series([None, -(2**63), 2**64 - 1, 0, 1] * 2, dtype=object)
    updated = gx.refit(model, X.to_dict("list"), y)
    assert updated.schema.columns[2].vocabulary[3:] == ("点击",)
    assert ads_of(updated) - ads_of(model) == {-1}


def test_a_category_that_would_become_the_stand_in_stays():
    X, y = ad_log(range(40), 300)
    sites = X["site"].replace("a", "").astype("category")
    model = gx.convert(small_trees().fit(X.assign(site=sites, ad=0), X["x"] > 0))
    updated = gx.refit(model, X.assign(site=X["ad"].astype(str)), y > 0, max_ids=2)
    assert updated.schema.columns[2].stand_in == model.schema.columns[2].stand_in == "?"
    assert len(updated.schema.columns[2].vocabulary) == 3


@pytest.mark.parametrize("value", [-1, pd.Interval(0, 1)])
def test_a_column_of_text_goes_on_taking_numbers_and_intervals(value):
    X, y = ad_log(range(40), 300)
    X["site"] = pd.Series([value, *X["site"][1:]], dtype=object)
    model = gx.GBDTLRClassifier(small_trees(), random_state=0).fit(X, y).to_model()
    updated = gx.refit(model, X.assign(site=X["ad"].astype(str)), y, max_ids=2)
    assert 0 < gx.Scorer(updated).predict(X[:1])[0] < 1


def test_bad_caps_and_sightings_are_refused(model):
    X, y = ad_log(range(50), 100)
    for cap in (-1, 1.5, 10**9):
        with pytest.raises(gx.InputError, match="max_ids"):
            gx.refit(model, X, y, max_ids=cap)
    updated = gx.refit(model, X, y)
    for name, values in updated.sections.items():
        if not name.startswith("refit."):
            continue
        for spoiled in (values[1:], np.full_like(values, -1) if name == "refit.entries" else None):
            sections = {**updated.sections, name: spoiled}
            sections = {key: each for key, each in sections.items() if each is not None}
            with pytest.raises(gx.ModelError, match="last refit"):
                gx.refit(replace(updated, sections=sections), X, y)


def test_the_command_line_says_what_was_learned(model, tmp_path, capsys):
    X, y = ad_log(range(30, 50))
    X.assign(click=y).to_csv(data := tmp_path / "day.csv", index=False)
    gx.save(model, path := tmp_path / "model.gbdtlr")
    told = []
    for flags in (["--max-ids", "0"], [], []):
        out = tmp_path / f"{len(told)}.gbdtlr"
        assert (
            main(["refit", str(path), str(data), "--label", "click", "--out", str(out), *flags])
            == 0
        )
        told.append(capsys.readouterr().err)
        path = out
    assert ["'ad' gained 10 and lost 0" in text for text in told] == [False, True, False]
    assert [f"{(X['ad'] >= 40).mean():.1%}" in text for text in told] == [True, True, False]
