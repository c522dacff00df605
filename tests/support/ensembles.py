"""Small training tables, and the check that a converted model gives a library's own answers."""

import numpy as np
import pandas as pd

import gbdtlr_export as gx
from gbdtlr_export.model.landmarks import landmarks
from gbdtlr_export.onnx_export import run_onnx
from tests.support.exactness import ONNX, SCORER, assert_exact


def numbers(seed=0, rows=400, missing=True):
    """An array with zeros, ties, small codes and NaN, and a target that depends on them all."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    X[rng.random(rows) < 0.3, 1] = 0
    X[:, 2] = rng.integers(12, size=rows)
    X[:, 3] = X[:, 3].round(1)
    target = X[:, 0] + 2 * (X[:, 1] == 0) + (X[:, 2] % 3 == 1) * 2 - X[:, 3] - 1.2
    if missing:
        X[rng.random(X.shape) < 0.1] = np.nan
        target += np.isnan(X[:, 0])
    return X, target + rng.normal(size=rows) / 3


def categories(seed=0, rows=500):
    """A frame whose categories are in no sorted order, and a target that depends on each column."""
    rng = np.random.default_rng(seed)
    sites, ads, sizes = ["news", "blog", "shop", "mail", "game"], [30, 2**60 + 1, 10, -7], "SML"
    frame = pd.DataFrame(
        {
            "bid price": rng.normal(size=rows),
            "site": pd.Categorical(rng.choice(sites, rows), sites),
            "size": pd.Categorical(rng.choice(list(sizes), rows), list(sizes), ordered=True),
            "ad": pd.Categorical(rng.choice(ads, rows), ads),
        }
    )
    frame.loc[rng.random(rows) < 0.1, "site"] = np.nan
    target = frame["bid price"] + 2 * frame["site"].isin(["blog", "game"]) - frame["site"].isna()
    target += frame["size"].cat.codes - 2 * frame["ad"].isin([10, 30]) + rng.normal(size=rows) / 3
    return frame, target.to_numpy()


def as_labels(target, classes=2):
    return np.searchsorted(np.quantile(target, np.arange(1, classes) / classes), target)


def as_values(frame):
    """The frame as a service would hold it: plain values, in another order of columns."""
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), object)).iloc[:, ::-1]


def near_thresholds(model, X, odd=(), seed=0):
    """`X`, then copies of it with half the cells on and beside thresholds, or odd."""
    rng, edged = np.random.default_rng(seed), np.tile(X, (3, 1))
    for column, values in zip(edged.T, landmarks(model), strict=True):
        values = values[np.abs(values) < 1e30]
        for choices, share in ((values, 0.5), (odd, 0.1 if len(odd) else 0)):
            chosen = rng.random(len(column)) < share
            column[chosen] = rng.choice(choices, chosen.sum())
    return np.vstack((X, edged))


def assert_serves(model, X, predictions, leaves=None, *, tolerance=SCORER, graphs=("leaves",)):
    """Scorer, the folded graph and the given ones all answer as the library did."""
    scorer = gx.Scorer(model)
    assert_exact(scorer.predict(X), predictions, tolerance)
    if leaves is not None:
        leaves = np.reshape(leaves, (len(predictions), -1))
        np.testing.assert_array_equal(scorer.predict_leaves(X), leaves)
    for graph in ("folded", *graphs):
        outputs = run_onnx(gx.to_onnx(model, graph=graph), X)
        expected = np.reshape(predictions, (len(predictions), -1))
        assert_exact(outputs["prediction"], expected, max(tolerance, ONNX))
        if leaves is not None and graph != "folded":
            np.testing.assert_array_equal(outputs["leaves"], leaves)
