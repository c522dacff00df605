"""Monotone constraints hold after `refit`, to the bit, whatever the new rows say."""

from dataclasses import replace

import numpy as np
import pytest
import xgboost
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.isotonic import isotonic_regression

import gbdtlr_export as gx
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.model import reference
from gbdtlr_export.model.landmarks import landmarks
from tests.support.random_models import edge_rows, random_model
from tests.support.training import normalized_entropy, quick, small_trees

SIGNS = (1, -1, 0, 0)


def log(rows, seed, drift=0.0):
    """With drift, part of the first column's range goes against its constraint."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 4))
    X[:, 3] = random.integers(5, size=rows)
    odds = X[:, 0] - X[:, 1] + X[:, 2] * (X[:, 3] % 2)
    odds += drift * (np.sin(3 * X[:, 0]) + X[:, 2] - X[:, 1])
    X[random.random(X.shape) < 0.05] = np.nan
    return X, (random.random(rows) < 1 / (1 + np.exp(-odds))).astype(int)


def largest_fall(model, column, sign):
    """Over rows on every edge of the model, as the column passes each of its own edges."""
    values = landmarks(model)[column][:-1]
    for feature in model.forest.features:
        if feature.column == column:
            values = values[~feature.is_missing(values)]
    rows = np.repeat(edge_rows(model, 150), len(values), axis=0)
    rows[:, column] = np.tile(values, 150)
    raw = reference.predict_raw(model, rows).reshape(150, len(values), -1)
    return (-sign * np.diff(raw, axis=1)).max()


@pytest.mark.parametrize(
    "trees",
    [
        small_trees(n_estimators=20, num_leaves=12, monotone_constraints=SIGNS),
        small_trees(num_leaves=30, mc=SIGNS, monotone_constraints_method="advanced"),
        xgboost.XGBClassifier(n_estimators=10, max_depth=4, monotone_constraints=SIGNS, n_jobs=1),
        HistGradientBoostingClassifier(max_iter=10, monotonic_cst=SIGNS),
    ],
)
def test_a_booster_stays_monotone_and_learns(trees):
    model = gx.convert(trees.fit(*log(2000, 0)))
    updated = gx.refit(model, *log(8000, 1, drift=1))
    free = gx.refit(replace(model, metadata={}), *log(8000, 1, drift=1))
    assert updated.metadata["monotone"] == {"x0": 1, "x1": -1}
    assert largest_fall(free, 0, 1) > 0
    assert largest_fall(updated, 0, 1) <= 0
    assert largest_fall(updated, 1, -1) <= 0
    X, y = log(8000, 2, drift=1)
    stale, ours, best = (
        normalized_entropy(y, gx.Scorer(each).predict(X)) for each in (model, updated, free)
    )
    assert stale - ours > 0.8 * (stale - best) > 0


def test_a_booster_that_obeys_its_constraints_starts_as_it_is():
    X, y = log(2000, 0)
    trees = small_trees(num_leaves=30, mc=SIGNS, monotone_constraints_method="intermediate")
    model = gx.convert(trees.fit(X := np.nan_to_num(X), y))
    updated = gx.refit(model, X[:1], y[:1], step=1e-300)
    np.testing.assert_allclose(gx.Scorer(updated).predict(X), trees.predict_proba(X)[:, 1], 1e-12)


def test_bins_and_slopes_obey_too_however_the_rows_arrive(tmp_path):
    model = quick().fit(*log(1000, 0)).to_model()
    assert model.extra_trees
    assert model.regression.numeric_terms
    model = replace(model, metadata={"monotone": {"x0": -1, "x2": 1}})  # x0 is against the data
    X, y = log(3000, 1, drift=1)
    whole = gx.refit(model, X, y, step=0.5)
    assert largest_fall(whole, 0, -1) <= 0
    assert largest_fall(whole, 2, 1) <= 0
    gx.save(gx.refit(model, X[:700], y[:700], step=0.5), tmp_path / "first.gbdtlr")
    rest = [(X[700:701], y[700:701]), (X[701:], y[701:])]
    assert gx.refit(gx.load(tmp_path / "first.gbdtlr"), rest, step=0.5).id == whole.id


@pytest.mark.parametrize("seed", range(6))
def test_random_models_end_monotone(seed):
    model = random_model(seed, outputs=(1, 3)[seed % 2])
    coded = {f.column for f in model.forest.features if f.is_categorical}
    coded |= {term.column for term in model.regression.category_terms}
    coded |= {column for table in model.tables for column in table.columns}
    columns = [at for at in model.schema.positions("numeric") if at not in coded]
    signs = {at: (1, -1)[(at + seed) % 2] for at in columns}
    assert any(largest_fall(model, at, sign) > 0 for at, sign in signs.items())
    monotone = {model.feature_names[at]: sign for at, sign in signs.items()}
    rows = Encoder(model.schema).decode(edge_rows(model, 500))
    labels = np.random.default_rng(seed).choice(model.classes, 500)
    updated = gx.refit(replace(model, metadata={"monotone": monotone}), rows, labels, step=5)
    assert all(largest_fall(updated, at, sign) <= 0 for at, sign in signs.items())


def test_weights_that_are_pushed_together_settle_on_the_isotonic_fit():
    random = np.random.default_rng(0)
    x = random.integers(6, size=(60_000, 1))
    rates = np.array([0.1, 0.6, 0.4, 0.2, 0.9, 0.7])
    rising = small_trees(n_estimators=1, monotone_constraints=[1])
    model = gx.convert(rising.fit(x, random.random(len(x)) < (x[:, 0] + 1) / 7))
    updated = gx.refit(model, x, random.random(len(x)) < rates[x[:, 0]], step=0.5)
    found = gx.Scorer(updated).predict(np.arange(6)[:, None])
    np.testing.assert_allclose(found, isotonic_regression(rates), atol=0.04)


@pytest.mark.parametrize(
    "parameters", [{"monotone_constraints": "(1,-1)"}, {"trees__mc": "1,-1,0,0"}]
)
def test_an_older_file_s_constraints_are_read_from_its_parameters(parameters):
    model = quick().fit(*log(500, 0)).to_model()
    updated = gx.refit(replace(model, metadata={"parameters": parameters}), *log(500, 1, drift=1))
    assert updated.metadata["monotone"] == {"x0": 1, "x1": -1}
    assert largest_fall(updated, 0, 1) <= 0


@pytest.mark.parametrize("monotone", [{"price": 1}, {"x0": 2}, [1, 0, 0, 0]])
def test_constraints_that_make_no_sense_are_refused(monotone):
    model = replace(gx.convert(small_trees().fit(*log(100, 0))), metadata={"monotone": monotone})
    with pytest.raises(gx.ModelError, match="monotone constraints"):
        gx.refit(model, *log(10, 1))
