import numpy as np
import pyarrow as pa
import pytest

from gbdtlr_export.errors import InputError
from gbdtlr_export.synthetic import click_log


def test_a_seed_decides_the_rows():
    (first, clicks), (again, same_clicks) = click_log(500, seed=3), click_log(500, seed=3)
    assert first.equals(again)
    assert np.array_equal(clicks, same_clicks)
    assert not first.equals(click_log(500, seed=4)[0])


def test_it_has_every_kind_of_column():
    table, clicks = click_log(20_000)
    assert set(table.schema.types) == {pa.int64(), pa.float64(), pa.string()}
    assert [name for name in table.column_names if table[name].null_count] == [
        "age",
        "past_clicks",
        "country",
    ]
    ids = set(table["ad_id"].to_pylist())
    assert len(ids) == 300
    assert any(int(float(value)) != value for value in ids)
    assert 0.13 < clicks.mean() < 0.2


def test_clicks_depend_on_a_cross():
    table, clicks = click_log(100_000)
    games, phone = np.array(table["topic"]) == "games", np.array(table["device"]) == "phone"
    night = np.array(table["hour"]) > 18

    def lift_at_night(rows):
        return clicks[rows & night].mean() / clicks[rows & ~night].mean()

    assert lift_at_night(games & phone) > 2
    assert lift_at_night(games & ~phone) < 1.2
    assert lift_at_night(~games & phone) < 1.2


def test_each_day_brings_new_ads():
    def ads(day):
        return set(click_log(10_000, day=day)[0]["ad_id"].to_pylist())

    assert len(ads(1) - ads(0)) == 30
    assert len(ads(5) - ads(0)) == 150


def test_sizes_at_the_edge():
    assert click_log(0)[0].shape == (0, 10)
    with pytest.raises(InputError, match="negative"):
        click_log(-1)
