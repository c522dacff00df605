"""Boosters on hashed rows, for which an entry that is left out, 0 and NaN all differ."""

from functools import cache

import lightgbm
import numpy as np
import xgboost
from sklearn.feature_extraction import FeatureHasher

LIBRARIES = ("lightgbm", "xgboost")


def _draw(random):
    """Sites, bids, and records of them with an empty one at the end."""
    sites, bids = random.integers(12, size=400), random.choice([None, 0, np.nan, -1, 2], 400)
    records = [
        {"site": str(site)} | ({} if bid is None else {"bid": bid})
        for site, bid in zip(sites, bids, strict=True)
    ]
    return sites, bids, [*records, {}]


@cache
def hashed_booster(library, width=256):
    """A fitted classifier and its rows. The last row is empty."""
    random = np.random.default_rng(0)
    sites, bids, records = _draw(random)
    rows = FeatureHasher(width).transform(records)
    rates = [
        0.2 * (s % 3) + 0.5 * (b is None) - 0.3 * (b != b) for s, b in zip(sites, bids, strict=True)
    ]
    labels = np.append(random.random(400) < rates, False).astype(int)
    trees = {
        "lightgbm": lightgbm.LGBMClassifier(n_estimators=4, num_leaves=8, verbose=-1, n_jobs=1),
        "xgboost": xgboost.XGBClassifier(
            n_estimators=4, max_depth=3, tree_method="exact", n_jobs=1
        ),
    }
    return trees[library].fit(rows, labels), rows


def hashed_visitor():
    """A visitor's row, and `hashed_booster`'s records hashed together with that visitor."""
    hasher, visitor = FeatureHasher(256, input_type="pair"), [("site", "4"), ("bid", 1)]
    _, _, records = _draw(np.random.default_rng(0))
    together = [[*visitor, *record.items()] for record in records]
    return hasher.transform([visitor]), hasher.transform(together)


def entries(rows):
    """Each row as a record of just what it stores, with None for NaN."""
    pairs = (zip(row.indices.tolist(), row.data.tolist(), strict=True) for row in rows)
    return [{f"x{at}": None if v != v else v for at, v in row} for row in pairs]
