"""Generated logs, and the ways in which their rows get copied or rolled up."""

import numpy as np
import pandas as pd


def measured(rows, seed):
    """No two rows are alike."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, 3)), columns=list("abc"))
    return X, (random.logistic(size=rows) < X.a - 1.5 + X.b * X.c).to_numpy(int)


def ads_on_sites(rows, seed, cells=1500):
    """Ids alone, so that separate impressions often look alike."""
    world, random = np.random.default_rng(9), np.random.default_rng(seed)
    ad, site = np.divmod(world.choice(150 * 40, cells, replace=False), 40)
    odds = world.normal(-2, 0.5, 150)[ad] + world.normal(0, 0.5, 40)[site]
    odds, traffic = odds + world.normal(0, 0.4, cells), world.lognormal(0, 1, cells)
    shown = random.choice(cells, rows, p=traffic / traffic.sum())
    X = pd.DataFrame({"ad": ad[shown], "site": site[shown]}).astype("category")
    return X, (random.logistic(size=rows) < odds[shown]).astype(int)


def few_cells(rows, seed):
    return ads_on_sites(rows, seed, cells=40)


def rolled_up(X, y, days=1):
    keys = X.assign(y=y, day=np.arange(len(y)) % days)
    counted = keys.groupby(list(keys), observed=True).size().reset_index(name="count")
    return counted[list(X)], counted["y"].to_numpy(), counted["count"].to_numpy()


COPIES = {
    "twice": lambda at, y, random: np.tile(at, 2),
    "fan-out": lambda at, y, random: at.repeat(random.integers(1, 6, len(at))),
    "positives five times": lambda at, y, random: np.append(at, at[y == 1].repeat(4)),
    "positives resampled": lambda at, y, random: np.append(
        at, random.choice(at[y == 1], 3 * y.sum())
    ),
}


def copied(kind, X, y):
    chosen = COPIES[kind](np.arange(len(y)), y, np.random.default_rng(0))
    return X.iloc[chosen], y[chosen]
