"""Crosses are found where they pay, and only there, and are served exactly."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from xgboost import XGBClassifier

import gbdtlr_export as gx
from gbdtlr_export.model import Feature
from gbdtlr_export.training.data import crosses
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.trees.target_statistics import TargetStatistics
from tests.support.id_logs import pairs
from tests.support.training import assert_served_exactly, normalized_entropy, small_trees

X, Y = pairs(4000)
FRESH = pairs(20_000, seed=1)
PAIR = [("user", "item")]


pytestmark = pytest.mark.usefixtures("hurried")


@pytest.fixture(scope="module")
def found(hurried):
    return gx.GBDTLRClassifier(random_state=0).fit(X, Y)


def on_fresh_rows(fit):
    return normalized_entropy(FRESH[1], fit.predict_proba(FRESH[0])[:, 1])


def cross_tables(fit):
    return [table for table in fit.to_model().tables if len(table.columns) > 1]


def test_the_default_finds_the_planted_cross_first(found):
    without = gx.GBDTLRClassifier(crosses=None, random_state=0).fit(X, Y)
    assert (found.crosses_[:1], without.crosses_) == (PAIR, [])
    assert on_fresh_rows(found) < 0.95 * on_fresh_rows(without)
    assert found.metrics_["normalized_entropy"] == pytest.approx(on_fresh_rows(found), abs=0.04)


def test_a_cross_feeds_both_the_trees_and_the_regression(found):
    model = found.to_model()
    table = cross_tables(found)[0]
    position = model.table_columns[model.tables.index(table)]
    split_on = {model.forest.features[at].column for at in model.forest.feature}
    weighed = [term.column for term in model.regression.category_terms]
    assert table.names == ("rate", "count")
    assert position + 1 in split_on
    assert np.ptp(model.regression.category_weights[weighed.index(position)]) > 0.1


def test_verify_holds_the_tables_against_the_librarys_own_leaves(found):
    model = gx.convert(found)
    assert_served_exactly(found, FRESH[0][:500])
    assert gx.verify(model, found, FRESH[0][:500]).ok
    spoiled = [replace(table, numbers=np.roll(table.numbers, 1, axis=0)) for table in model.tables]
    assert not gx.verify(replace(model, tables=tuple(spoiled)), found, FRESH[0][:500]).ok


@pytest.mark.parametrize("repeats", ["none", "a few copies", "groups"])
def test_labels_that_only_memory_could_predict_give_no_cross(repeats):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.integers(300, size=(3000, 3)).astype(str), columns=list("abc"))
    rows, y, groups = rows.assign(x=random.random(3000)), random.integers(2, size=3000), None
    if repeats != "none":
        again = np.arange(3000 if repeats == "groups" else 3050) % (
            3000 - 2000 * (repeats == "groups")
        )
        rows, y = rows.iloc[again], y[again]
    if repeats == "groups":
        rows, groups = rows.assign(x=random.random(3000)), again
    fit = gx.GBDTLRClassifier(random_state=0).fit(rows, y, groups=groups)
    assert fit.crosses_ == []
    assert fit.metrics_["normalized_entropy"] > 0.99


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
def test_a_rows_statistics_hold_no_trace_of_its_own_or_its_groups_labels(grouped, timed):
    random = np.random.default_rng(0)
    keys, labels = random.integers(20, size=600), random.integers(2, size=600)
    groups = np.arange(600) // 3 if grouped else None
    times = random.integers(50, size=600) if timed else None
    labels[:6] = 1, 1, 1, 0, 0, 0
    keys[:6] = 0, 0, 0, 1, 1, 1
    # Swapped with those of another key, so that the overall rate stays.
    moved = [0, 1, 2] if grouped else [0]
    swapped = labels.copy()
    swapped[moved], swapped[np.add(moved, 3)] = 0, 1
    before, after = (
        TargetStatistics(
            Rows(keys[:, None], y, np.arange(2), None, groups, None, times), 0, with_counts=True
        ).of(keys, 20)
        for y in (labels, swapped)
    )
    assert after[0][0, 0] < before[0][0, 0]
    assert (before[1][:, moved] == after[1][:, moved]).all()


def test_a_tables_numbers_are_each_keys_smoothed_rate_and_count(found):
    table, (users, items) = cross_tables(found)[0], found.schema_.columns[:2]
    tally = pd.Series(Y).groupby([X.user, X.item]).agg(["sum", "size"])
    keys = [(users.vocabulary[user], items.vocabulary[item]) for user, item in table.keys]
    clicks, counts = tally.loc[keys].to_numpy().T
    expected = np.column_stack([(clicks + 2 * Y.mean()) / (counts + 2), counts])
    np.testing.assert_allclose(table.numbers, [*expected, [Y.mean(), 0]], rtol=1e-6)


def test_the_rarest_keys_are_pooled_to_stay_under_the_cap(monkeypatch):
    monkeypatch.setattr(crosses, "MOST_KEYS", 500)
    named = [(a, b) for a in X for b in X if a < b]
    fit = gx.GBDTLRClassifier(small_trees(), crosses=named, random_state=0).fit(X, Y)
    sizes = [table.size for table in cross_tables(fit)]
    assert len(sizes) == len(named)
    assert max(sizes) <= 100 < sum(sizes) <= 500
    assert_served_exactly(fit, FRESH[0][:200])


def test_keys_too_wide_for_one_integer_stay_distinct():
    features = [Feature.of_vocabulary(at, 2**16 - 2) for at in range(5)]
    digits = [np.array([1, 2, 1]), *[np.zeros(3, int)] * 4]
    first, second, third = crosses.key_codes(features, digits)
    assert first == third != second


@pytest.mark.parametrize(
    "options",
    [
        {"trees": small_trees(), "passthrough": False},
        {"trees": small_trees(), "linear": LogisticRegression(max_iter=300)},
        {"trees": small_trees(), "holdout": 0.5},
        {"trees": small_trees(), "negative_sample_rate": 0.7},
        {"trees": XGBClassifier(n_estimators=10, n_jobs=1, enable_categorical=True, max_depth=3)},
        {"trees": HistGradientBoostingClassifier(max_iter=10, max_depth=3)},
    ],
)
def test_named_crosses_serve_your_own_parts(options):
    fit = gx.GBDTLRClassifier(crosses=[("item", 0)], random_state=0, **options).fit(X, Y)
    assert fit.crosses_ == PAIR
    assert on_fresh_rows(fit) < 0.97
    assert_served_exactly(fit, FRESH[0][:200])


def test_found_crosses_leave_your_own_trees_their_columns():
    fit = gx.GBDTLRClassifier(small_trees(), random_state=0).fit(X, Y)
    assert (fit.crosses_[:1], fit.trees_.n_features_in_) == (PAIR, X.shape[1])


def test_the_regression_of_frozen_trees_finds_crosses():
    codes = X.apply(lambda column: column.str[1:].astype(int))
    trees = FrozenEstimator(small_trees().fit(codes[:500], Y[:500]))
    fit = gx.GBDTLRClassifier(trees, categorical=list(X), random_state=0).fit(codes[500:], Y[500:])
    assert fit.crosses_ == PAIR
    assert_served_exactly(fit, codes[:200])


def test_crosses_of_ids_in_a_sparse_matrix():
    codes = X.apply(lambda column: column.str[1:].astype(int)).to_numpy()
    matrix = sparse.hstack(
        [sparse.random(4000, 60, 0.02, random_state=0), codes[:, :2]], format="csr"
    )
    fit = gx.GBDTLRClassifier(categorical=[60, 61], random_state=0).fit(matrix, Y)
    assert len(fit.crosses_) == 1
    assert_served_exactly(fit, matrix[:200])


def test_a_rolled_up_log_finds_what_its_impressions_do(found):
    rolled = X[["user", "item"]].assign(y=Y).value_counts().reset_index()
    fit = gx.GBDTLRClassifier(random_state=0).fit(
        rolled[["user", "item"]], rolled.y, rolled["count"]
    )
    assert fit.crosses_ == PAIR
    assert on_fresh_rows(fit) == pytest.approx(on_fresh_rows(found), rel=0.02)


def test_several_classes_have_a_rate_each():
    y, fresh = (labels * (1 + (rows.page < "p3")) for rows, labels in ((X, Y), FRESH))
    with_crosses, without = (
        gx.GBDTLRClassifier(crosses=given, random_state=0).fit(X, y) for given in ("auto", None)
    )
    assert PAIR[0] in with_crosses.crosses_
    assert len(cross_tables(with_crosses)[0].names) == 4
    losses = [log_loss(fresh, fit.predict_proba(FRESH[0])) for fit in (with_crosses, without)]
    assert losses[0] < 0.97 * losses[1]
    assert_served_exactly(with_crosses, FRESH[0][:200])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("all", "Give 'auto', None, or a list"),
        (("user", "item"), "list of tuples"),
        ([("user", "user")], "two or more different"),
        ([("user", "town")], "'town', which is not a column"),
        ([("user", "price")], "numeric column 'price'"),
    ],
)
def test_a_cross_that_cannot_be_made_is_refused(given, message):
    with pytest.raises(gx.InputError, match=message):
        gx.GBDTLRClassifier(crosses=given).fit(X[:50].assign(price=1.5), Y[:50])
