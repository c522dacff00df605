"""A made-up click log for demos, examples and tests."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gbdtlr_export.errors import InputError
from gbdtlr_export.model.arrays import Array

__all__ = ["ID_COLUMNS", "click_log"]

ID_COLUMNS = ("ad_id",)
"""The integer columns that are categories: pass them as `categorical=`."""

_DEVICES = ("phone", "desktop", "tablet", "tv")
_COUNTRIES = ("US", "IN", "BR", "DE", "JP", "FR", "中国", "MX", "NG", "Türkiye")
_TOPICS = ("games", "fashion", "travel", "finance", "food", "sport")
_SITES = 200
_LIVE_ADS = 300
_NEW_ADS_A_DAY = 30


@dataclass(frozen=True)
class _Impressions:
    """Rows as they really are: no value is missing, and categories are indices."""

    hour: Array
    position: Array
    bid: Array
    age: Array
    past_clicks: Array
    device: Array
    country: Array
    site: Array
    ad: Array

    @property
    def topic(self) -> Array:
        return self.ad % len(_TOPICS)


def click_log(rows: int, seed: int = 0, *, day: int = 0) -> tuple[pa.Table, Array]:
    """Draw ad impressions, and whether each was clicked (about one in seven is).

    The columns are the numbers `hour`, `position`, `bid`, `age` and `past_clicks`, the strings
    `device`, `country`, `site` and `topic`, and the 64-bit `ad_id`. `age`, `past_clicks` and
    `country` have missing values. Clicks depend on crosses, such as games on a phone at night.

    Parameters
    ----------
    seed
        Chooses the rows. Every seed draws from the same world, so one can test on another.
    day
        Moves the world on: each day replaces a tenth of the ads, and tastes drift.

    Returns
    -------
    An Arrow table of `rows` rows, and (rows,) labels that are 0 or 1.
    """
    if min(rows, seed, day) < 0:
        raise InputError(f"rows, seed and day cannot be negative: got {rows}, {seed} and {day}.")
    random = np.random.default_rng([seed, day])
    shown = _draw_impressions(random, rows, day)
    clicked = random.logistic(size=rows) < _log_odds(shown, day)
    site_names = [f"{value >> 32:08x}" for value in _scrambled(np.arange(_SITES)).tolist()]
    table = pa.table(
        {
            "hour": shown.hour,
            "position": shown.position,
            "bid": shown.bid,
            "age": pa.array(shown.age, mask=random.random(rows) < 0.2),
            "past_clicks": pa.array(shown.past_clicks, mask=random.random(rows) < 0.1),
            "device": pa.array(_DEVICES).take(shown.device),
            "country": pa.array(_COUNTRIES).take(
                pa.array(shown.country, mask=random.random(rows) < 0.05)
            ),
            "site": pa.array(site_names).take(shown.site),
            "topic": pa.array(_TOPICS).take(shown.topic),
            "ad_id": (_scrambled(shown.ad) >> np.uint64(1)).astype(np.int64),
        }
    )
    return table, clicked.astype(np.int64)


def _draw_impressions(random: np.random.Generator, rows: int, day: int) -> _Impressions:
    def long_tailed(count: int) -> Array:
        shares = 1 / np.arange(1, count + 1)
        return random.choice(count, rows, p=shares / shares.sum())

    newest_ad = _LIVE_ADS - 1 + day * _NEW_ADS_A_DAY
    return _Impressions(
        hour=np.floor(random.normal(15, 6, rows)).astype(np.int64) % 24,
        position=1 + long_tailed(8),
        bid=random.lognormal(0, 0.7, rows).round(2),
        age=(18 + random.gamma(2.5, 8, rows)).round(),
        past_clicks=random.negative_binomial(1, 0.25, rows),
        device=long_tailed(len(_DEVICES)),
        country=long_tailed(len(_COUNTRIES)),
        site=long_tailed(_SITES),
        ad=newest_ad - random.integers(_LIVE_ADS, size=rows),
    )


def _log_odds(shown: _Impressions, day: int) -> Array:
    def taste(stream: int, spread: float, index: Array) -> Array:
        """An effect per category, which turns from one random draw toward another by the day."""
        size = (index.max(initial=0) + 1, 2)
        draws = np.random.default_rng([2014, stream]).normal(0, spread, size)
        effects: Array = draws @ [np.cos(day / 8), np.sin(day / 8)]
        return np.take(effects, index)

    def is_about(topic: str) -> Array:
        return np.equal(shown.topic, _TOPICS.index(topic))

    on_phone = shown.device == _DEVICES.index("phone")
    log_odds: Array = (
        -2.2
        - 0.5 * np.log(shown.position)
        + 0.4 * np.log1p(shown.past_clicks)
        + taste(0, 0.5, shown.site)
        + taste(1, 0.5, shown.ad)
        + taste(2, 0.4, shown.country * len(_TOPICS) + shown.topic)
        + 1.5 * (is_about("games") & on_phone & (shown.hour > 18))
        + 1.2 * (is_about("finance") & (shown.age > 40) & ~on_phone)
        + 0.9 * ((shown.bid > 1.5) & (shown.position <= 2))
        - 1.0 * (on_phone & (shown.position > 3))
    )
    return log_odds


def _scrambled(numbers: Array) -> Array:
    """Distinct uint64 values that look like hashes: multiplying by an odd number is one-to-one."""
    return (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
