import json
from dataclasses import replace
from functools import cache

import lightgbm
import numpy as np
import pytest

import gbdtlr_export as gx
from gbdtlr_export.errors import InputError, ModelError
from tests.insight.small_models import boosted, click_frame


@cache
def profiled():
    frame, y = click_frame(8000)
    return gx.convert(boosted(frame, y, colsample_bytree=0.3), example=frame, check=False)


@cache
def fresh():
    return click_frame(5000, seed=1)[0]


@pytest.mark.parametrize("rows", [1, 2, 7, 40, 300, 5000])
def test_fresh_rows_pass_however_few(rows):
    found = gx.drift(profiled(), fresh()[:rows], max_psi=0.2 if rows > 300 else 0)
    assert found.ok
    assert str(found).startswith("OK")
    assert ("could be chance" in str(found)) == (rows <= 300)


def test_a_scaled_column_and_a_constant_one_fail_and_come_first():
    found = gx.drift(profiled(), fresh().assign(bid=fresh()["bid"] * 100, position=1))
    assert set(found.drifted) == {"bid", "position", "the score"}
    assert {each.name for each in found.columns[:2]} == {"bid", "position"}
    assert str(found).startswith("FAILED")
    facts = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    largest = next(each["largest"] for each in facts["columns"] if each["name"] == "bid")
    assert (facts["ok"], largest["bin"][:5]) == (False, "above")
    assert largest["observed"] > 0.99


@pytest.mark.parametrize(
    ("changes", "bin"),
    [
        ({"ad_id": lambda rows: rows["ad_id"].astype(int) // 2}, "unseen"),
        ({"ad_id": lambda rows: rows["ad_id"].value_counts().index[100]}, "some rarer values"),
        ({"country": None}, "missing"),
        ({"device": "tv"}, "tv"),
        ({"age": lambda rows: rows["hour"], "hour": fresh()["age"]}, None),
    ],
)
def test_each_kind_of_break_names_its_columns(changes, bin):
    found = gx.drift(profiled(), fresh().assign(**changes)[:500])
    assert set(found.drifted) - {"the score"} == set(changes)
    assert bin in (None, found.columns[0].largest.bin)


def test_the_index_is_the_usual_one_and_the_limit_is_on_it():
    before, after = (np.repeat([0.0, 1.0], counts)[:, None] for counts in ([800, 200], [550, 450]))
    model = gx.convert(boosted(before, before[:, 0]), example=before, check=False)
    (column,) = gx.drift(model, after).columns
    assert column.psi == pytest.approx(0.25 * np.log(0.8 / 0.55 * 0.45 / 0.2), rel=0.01)
    assert [gx.drift(model, after, max_psi=limit).ok for limit in (0.28, 0.31)] == [False, True]


def test_columns_rank_by_effect_and_one_that_is_unused_or_ignored_never_fails():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    trees = lightgbm.LGBMRegressor(n_estimators=40, num_leaves=4, verbose=-1, n_jobs=1)
    model = gx.convert(trees.fit(X, X @ [0, 1, 4]), example=X, check=False)
    found = gx.drift(model, X + 0.8)
    assert [(each.name, each.status) for each in found.columns] == [
        ("x2", "drifted"),
        ("x1", "drifted"),
        ("x0", "unused"),
    ]
    assert not gx.drift(model, X + np.array([9, 0.8, 0])).ok
    assert gx.drift(model, X + np.array([9, 0.8, 0]), ignore=["x1"]).ok


def test_the_score_shows_what_no_column_does():
    X = np.random.default_rng(0).normal(size=(2000, 1)).repeat(2, axis=1)
    X += np.random.default_rng(1).normal(0, 0.5, X.shape)
    model = gx.convert(boosted(X, np.digitize(X.sum(axis=1), [-1, 1])), example=X, check=False)
    found = gx.drift(model, X * [1, -1])
    assert {each.status for each in found.columns} == {"ok"}
    assert "the score of 1" in found.drifted


def test_batches_count_as_one_table_and_the_profile_is_saved(tmp_path):
    gx.save(profiled(), tmp_path / "m.gbdtlr")
    batches = (fresh()[start:stop] for start, stop in ((0, 1), (1, 1), (1, 5000)))
    assert (
        gx.drift(gx.load(tmp_path / "m.gbdtlr"), batches).to_dict()
        == gx.drift(profiled(), fresh()).to_dict()
    )
    assert profiled().id == replace(profiled(), sections={}).id


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": iter([])}, "no rows"),
        ({"max_psi": np.nan}, "max_psi is nan"),
        ({"ignore": "day"}, "ignore 'day'"),
        ({"X": {"bid": [1]}}, "no column"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        gx.drift(**{"model": profiled(), "X": fresh()} | changes)


def test_a_model_without_a_profile_or_with_a_damaged_one_is_refused():
    with pytest.raises(InputError, match=r"no profile.*`example`"):
        gx.drift(replace(profiled(), sections={}), fresh())
    sections = profiled().sections
    for name in (name for name in sections if name.startswith("profile.")):
        for damaged in (sections[name][:-1], np.ones_like(sections[name], "u1")):
            with pytest.raises(ModelError, match="profile does not fit"):
                gx.drift(replace(profiled(), sections={**sections, name: damaged}), fresh())
