"""The trees' monotone constraints hold in the finished model, or the fit is refused."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.isotonic import isotonic_regression
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

import gbdtlr_export as gx
from gbdtlr_export.training.linear.leaf_order import bin_order, put_in_order
from tests.support.training import normalized_entropy, small_trees

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(3000, 4)), columns=["up", "free", "down", "against"])
# The truth breaks every constraint somewhere, and the last one everywhere.
ODDS = X.up + np.sin(4 * X.up) - X.down * (1 + X.free) - X.against
Y = (RANDOM.logistic(size=3000) < ODDS).to_numpy(int)
X = X.mask(RANDOM.random(X.shape) < 0.05)
SIGNS, NAMED = (1, 0, -1, 1), {"up": 1, "down": -1, "against": 1}
TREES = {
    "lightgbm": small_trees(n_estimators=20, monotone_constraints=list(SIGNS)),
    "alias": small_trees(mc="1,0,-1,1", monotone_constraints_method="advanced", num_leaves=15),
    "xgboost": XGBClassifier(n_estimators=8, max_depth=3, n_jobs=1, monotone_constraints=NAMED),
    "xgboost text": XGBClassifier(n_estimators=4, n_jobs=1, monotone_constraints="(1,0,-1,1)"),
    "histogram": ensemble.HistGradientBoostingClassifier(max_iter=8, monotonic_cst=NAMED),
    "forest": ensemble.RandomForestClassifier(4, max_depth=5, monotonic_cst=SIGNS, random_state=0),
}


def assert_monotone(model, rows):
    assert model.metadata["monotone"] == NAMED
    scorer, values = gx.Scorer(model), np.linspace(-4, 4, 150)
    grid = rows[2000:2060].loc[lambda some: some.index.repeat(len(values))]
    for column, sign in NAMED.items():
        raw = scorer.predict_raw(grid.assign(**{column: np.tile(values, 60)})).reshape(60, -1)
        assert (sign * np.diff(raw) >= 0).all()
    return scorer


@pytest.mark.parametrize(
    ("monotone", "trees"),
    [
        (NAMED, None),
        ([0, 0, *SIGNS], TREES["xgboost"]),
        ({4: -1, "against": 1}, small_trees(monotone_constraints={"up": 1})),
    ],
)
def test_the_monotone_parameter_holds_beside_crosses(monotone, trees):
    rows, ids = X.copy(), np.random.default_rng(1).integers(40, size=(2, 3000)).astype(str)
    rows.insert(0, "user", ids[0])
    rows.insert(0, "item", ids[1])
    options = {"monotone": monotone, "crosses": [("user", "item")], "random_state": 0}
    fit = gx.GBDTLRClassifier(trees, **options).fit(rows[:600], Y[:600])
    scorer = assert_monotone(gx.convert(fit), rows)
    assert np.ptp(scorer.predict(rows[:1].loc[[0, 0]].assign(up=[-2, 2]))) > 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": {"side": 1}}, "'side', which is not a column"),
        ({"monotone": {"up": 2}}, "Give -1, 0 or 1"),
        ({"monotone": [1]}, "each of the 4 columns"),
        ({"monotone": {"up": -1}, "trees": TREES["lightgbm"]}, "say the opposite"),
        ({"monotone": {"up": 1}, "trees": FrozenEstimator(small_trees().fit(X, Y))}, "frozen"),
        ({"monotone": {"up": 1}, "linear": LogisticRegression()}, "your own `linear`"),
    ],
)
def test_a_monotone_parameter_that_cannot_hold_is_refused(options, message):
    with pytest.raises(gx.InputError, match=message):
        gx.GBDTLRClassifier(**options).fit(X[:200], Y[:200])


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("name", TREES)
def test_constraints_hold_in_the_finished_model(name, frozen):
    rows = X.fillna(0) if name == "forest" else X  # which takes no gaps under constraints
    trees = clone(TREES[name])
    if frozen:
        trees = FrozenEstimator(trees.fit(rows[1000:2000], Y[1000:2000]))
    fit = gx.GBDTLRClassifier(trees, random_state=0).fit(rows[:1000], Y[:1000])
    scorer = assert_monotone(gx.convert(fit), rows)
    alone = clone(TREES[name]).fit(rows[:1000], Y[:1000]).predict_proba(rows[2000:])[:, 1]
    ours = scorer.predict(rows[2000:])
    assert normalized_entropy(Y[2000:], ours) < 1.01 * normalized_entropy(Y[2000:], alone)


def test_a_model_without_constraints_claims_none():
    trees = small_trees(monotone_constraints=[0] * 4)
    fit = gx.GBDTLRClassifier(trees, LogisticRegression()).fit(X[:200], Y[:200])
    assert "monotone" not in fit.to_model().metadata


@pytest.mark.parametrize("sign", [1, -1])
def test_ordering_bins_is_isotonic_regression(sign):
    weights, precisions = np.random.default_rng(1).lognormal(size=(2, 30))
    expected = isotonic_regression(weights, sample_weight=precisions, increasing=sign > 0)
    np.testing.assert_allclose(put_in_order(weights, precisions, bin_order(30, sign)), expected)


@pytest.mark.parametrize(
    ("options", "table", "labels", "message"),
    [
        ({"linear": LogisticRegression()}, X, Y, "your own `linear`"),
        ({}, X, np.arange(3000) % 3, "3 classes"),
        ({}, X.assign(up=np.where(Y, "a", "b")), Y, "'up' cannot hold: categories have no order"),
        ({}, X.iloc[:, :3], Y, "each of the 3 columns"),
        ({"trees": TREES["xgboost"]}, X.add_suffix("_"), Y, "'against', which is no column"),
    ],
)
def test_constraints_that_cannot_hold_are_refused(options, table, labels, message):
    with pytest.raises(gx.InputError, match=message):
        gx.GBDTLRClassifier(**{"trees": TREES["lightgbm"]} | options).fit(table, labels)
