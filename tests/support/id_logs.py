"""Generated logs of ids, in which much of the signal is in pairs of them."""

import numpy as np
import pandas as pd


def visits(rows, seed=0):
    """Ten columns of ids as text, and clicks. Every seed draws from the same world.

    A user comes back to a few items, and has a liking for each that neither the user's nor the
    item's own effect explains. Smaller effects belong to item x hour and genre x device.
    """
    world, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    users, items, regulars = max(rows // 80, 20), max(rows // 40, 40), 20

    def long_tailed(source, count, size):
        shares = 1 / (np.arange(count) + 1 + count / 100)
        return source.choice(count, size, p=shares / shares.sum())

    def effect(spread, *ids):
        key = np.ravel_multi_index([values for values, _ in ids], [size for _, size in ids])
        return world.normal(0, spread, np.prod([size for _, size in ids]))[key]

    user = long_tailed(random, users, rows)
    usual = long_tailed(world, items, (users, regulars))[user, long_tailed(random, regulars, rows)]
    item = np.where(random.random(rows) < 0.8, usual, long_tailed(random, items, rows))
    city = long_tailed(world, 200, users)[user]
    ids = {
        "user": (user, users),
        "item": (item, items),
        "genre": (item % 25, 25),
        "city": (city, 200),
        "country": (city % 40, 40),
        "device": (long_tailed(random, 4, rows), 4),
        "hour": (random.integers(8, size=rows), 8),
        "weekday": (random.integers(7, size=rows), 7),
        "weather": (long_tailed(random, 9, rows), 9),
        "page": (long_tailed(random, 60, rows), 60),
    }
    planted = {
        ("user",): 0.6,
        ("item",): 0.6,
        ("page",): 0.3,
        ("user", "item"): 1.5,
        ("item", "hour"): 0.5,
        ("genre", "device"): 0.4,
    }
    log_odds = sum(effect(spread, *map(ids.get, names)) for names, spread in planted.items())
    frame = pd.DataFrame({name: values for name, (values, _) in ids.items()})
    texts = frame.astype(str).apply(lambda column: column.name[0] + column)
    return texts, (log_odds - 1.5 > random.logistic(size=rows)).astype(np.int64)


def pairs(rows, seed=0):
    """A small log of four ids, whose clicks depend on user x item alone."""
    world, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    ids = {"user": 40, "item": 35, "page": 6, "hour": 24}
    frame = pd.DataFrame({name: random.integers(size, size=rows) for name, size in ids.items()})
    log_odds = world.normal(0, 2.5, (40, 35))[frame.user, frame.item]
    texts = frame.astype(str).apply(lambda column: column.name[0] + column)
    return texts, (log_odds > random.logistic(size=rows)).astype(np.int64)
