import logging

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression

import gbdtlr_export as gx
from gbdtlr_export.inputs.inference import infer_schema
from gbdtlr_export.training import classifier
from gbdtlr_export.training.data import folds, rare_categories
from gbdtlr_export.training.data.fit_arguments import training_rows
from gbdtlr_export.training.trees import growth
from gbdtlr_export.training.trees.defaults import default_trees
from gbdtlr_export.training.trees.libraries import library_of
from tests.support.exactness import assert_exact
from tests.support.shared import real_table
from tests.support.training import assert_served_exactly, normalized_entropy, quick, small_trees


def test_the_default_is_served_exactly(default_fit, clicks):
    assert_served_exactly(default_fit, clicks[0])
    assert gx.verify(gx.convert(default_fit), default_fit).ok


def test_the_default_beats_its_trees_and_the_published_recipe(default_fit, clicks, fresh_clicks):
    X, y = fresh_clicks
    published = quick(
        trees=small_trees(n_estimators=32, num_leaves=64),
        linear=LogisticRegression(max_iter=500),
        passthrough=False,
    ).fit(*clicks)
    ours, theirs = (fit.predict_proba(X)[:, 1] for fit in (default_fit, published))
    leaves = default_fit.apply(X[:4000])
    values = np.zeros((leaves.shape[1], leaves.max() + 1))
    for tree, leaf in {(tree, leaf) for row in leaves.tolist() for tree, leaf in enumerate(row)}:
        values[tree, leaf] = default_fit.trees_.booster_.get_leaf_output(tree, leaf)
    trees = expit(values[np.arange(len(values)), leaves].sum(axis=1))

    assert normalized_entropy(y, ours) < 0.95 < normalized_entropy(y, theirs)
    assert normalized_entropy(y[:4000], ours[:4000]) < normalized_entropy(y[:4000], trees)
    assert ours.mean() == pytest.approx(clicks[1].mean(), rel=0.05)


def test_the_final_trees_see_every_row(default_fit, clicks):
    root = default_fit.trees_.booster_.dump_model()["tree_info"][-1]["tree_structure"]
    bagged = default_fit.trees_.subsample * len(clicks[1])
    assert root["internal_count"] == pytest.approx(bagged, rel=0.05)
    assert default_fit.trees_.booster_.num_trees() < 500


def test_metrics_foretell_the_quality_on_new_rows(default_fit, fresh_clicks):
    X, y = fresh_clicks
    found = default_fit.metrics_
    assert found == default_fit.to_model().metadata["metrics"]
    assert found["rows"] == 2500
    assert found["normalized_entropy"] < min(found["trees_alone"], found["regression_alone"])
    actual = normalized_entropy(y, default_fit.predict_proba(X)[:, 1])
    assert found["normalized_entropy"] == pytest.approx(actual, abs=0.03)


def test_the_seed_decides_the_model_whatever_the_container(clicks):
    X, y = clicks[0][:300], clicks[1][:300]
    cases = ((X, 1), (X.to_dict("records"), 1), (X, 2))
    ids = [gx.GBDTLRClassifier(random_state=seed).fit(t, y).to_model().id for t, seed in cases]
    assert ids[0] == ids[1] != ids[2]


def test_noise_is_not_learned():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(6000, 10)), random.random(6000) < 0.2
    fit = gx.GBDTLRClassifier(random_state=0).fit(X[:1000], y[:1000])
    assert normalized_entropy(y[1000:], fit.predict_proba(X[1000:])[:, 1]) < 1.01


def test_a_cross_is_learned():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    y = (X[:, 0] > 0) ^ (X[:, 1] > 0)
    fit = gx.GBDTLRClassifier(small_trees(n_estimators=30), random_state=0).fit(X[:600], y[:600])
    assert fit.score(X[600:], y[600:]) > 0.95


def test_several_classes_with_text_labels():
    X, y = load_wine(return_X_y=True)
    names = np.array(["barolo", "grignolino", "barbera"])[y]
    fit = gx.GBDTLRClassifier(small_trees(), random_state=0).fit(X[::2], names[::2])
    assert fit.score(X[1::2], names[1::2]) > 0.9
    assert fit.to_model().classes == ("barbera", "barolo", "grignolino")
    assert_served_exactly(fit, X)


@pytest.mark.parametrize("y", [[0, 1], [0, 0, 0, 1], [0] * 30 + [1], [0] * 15 + [1] * 15 + [2]])
def test_tiny_tables_and_classes_of_one_row(y):
    X = {"x": np.arange(len(y)), "id": [f"row {n}" for n in range(len(y))], "none": [None] * len(y)}
    fit = gx.GBDTLRClassifier(random_state=0).fit(X, y)
    assert_served_exactly(fit, X)
    assert fit.predict_proba(X)[-1, -1] > fit.predict_proba(X)[0, -1]
    gx.to_onnx(fit.to_model())


def test_extreme_numbers_are_trained_on():
    X = np.random.default_rng(0).normal(size=(200, 3)) * [1, 1e307, 1e-310]
    X[:3, 0] = np.inf, -np.inf, 1e300
    fit = gx.GBDTLRClassifier(small_trees(), random_state=0).fit(X, X[:, 0] > 0)
    assert fit.score(X, X[:, 0] > 0) > 0.95
    assert_served_exactly(fit, X)


def test_rare_categories_train_the_weight_of_unseen_ones():
    sites = ["big", "other"] * 200 + [f"once {n}" for n in range(100)] + ["", None] * 20
    y = np.char.startswith(np.array(sites, str), "once")
    fit = gx.GBDTLRClassifier(small_trees(), random_state=0).fit({"site": sites}, y)
    assert fit.schema_.columns[0].vocabulary == ("big", "other")
    rare, new, big, blank, null = fit.predict_proba({"site": ["once 3", "new", "big", "", None]})[
        :, 1
    ]
    assert rare == new > 0.9
    assert blank == null < 0.1
    assert big < 0.1


def test_the_vocabulary_keeps_only_the_commonest(monkeypatch):
    monkeypatch.setattr(rare_categories, "MOST_CATEGORIES", 3)
    ids = np.repeat(2**62 + np.arange(6), 2 + np.arange(6))
    fit = quick(categorical=["ad"]).fit({"ad": ids}, ids % 2)
    assert fit.schema_.columns[0].vocabulary == (2**62 + 5, 2**62 + 4, 2**62 + 3)


def test_categories_seen_once_are_kept_only_where_one_sighting_tells():
    random = np.random.default_rng(0)
    telling, idle = random.integers(1500, size=(2, 2000))
    X = {"telling": telling.astype(str), "idle": idle.astype(str)}
    y = random.random(2000) < 0.1 + 0.8 * (telling % 2)
    fit = gx.GBDTLRClassifier(small_trees(), crosses=None, random_state=0).fit(X, y)
    sizes = [len(column.vocabulary) for column in fit.schema_.columns]
    assert sizes == [(np.bincount(telling) > 0).sum(), (np.bincount(idle) > 1).sum()]


def test_a_large_vocabulary_reaches_the_trees_through_a_table_and_not_as_sets():
    random = np.random.default_rng(0)
    ids = random.integers(5000, size=20_000)
    X, y = {"id": ids.astype(str)}, (random.random(20_000) < 0.1 + 0.8 * (ids % 2)).astype(int)
    schema = infer_schema(X)
    recipe = growth.Recipe(library_of(small_trees()), schema, 0, prefers_statistics=True)
    trees = recipe.grow(training_rows(schema, X, y, None))
    assert trees.view.tables[0].size > 4900
    assert trees.forest.split_count > len(trees.forest.members) == 0


def test_the_search_goes_past_the_cap_on_rounds_only_while_the_loss_falls_fast(monkeypatch):
    def few_rounds(rows):
        return default_trees(rows).set_params(n_estimators=10)

    monkeypatch.setattr(classifier, "default_trees", few_rounds)
    monkeypatch.setattr(folds, "_ENOUGH_HELD_ROWS", 1)
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 2))
    crossed, noise = (
        gx.GBDTLRClassifier(random_state=0).fit(X, odds > random.logistic(size=1500))
        for odds in (6 * X[:, 0] * X[:, 1], 0)
    )
    assert crossed.apply(X).shape[1] > 20
    assert noise.apply(X).shape[1] <= 10


def test_numbers_beyond_the_training_range_are_clipped(default_fit, clicks):
    X = clicks[0]
    far, further = (default_fit.predict_proba(X[:20].assign(bid=bid)) for bid in (1e3, 1e300))
    assert_exact(far, further)


def test_validation_rows_do_the_tuning_and_are_not_trained_on(clicks, fresh_clicks):
    X, y = fresh_clicks[0][:2000].copy(), fresh_clicks[1][:2000]
    X.loc[:50, "site"] = "only in validation"
    true, flipped = (
        gx.GBDTLRClassifier(random_state=0).fit(*clicks, validation=(X, labels))
        for labels in (y, np.random.default_rng(0).permutation(y))
    )
    assert flipped.apply(X).shape[1] < 10 < true.apply(X).shape[1]
    assert not any("only in validation" in column.vocabulary for column in true.schema_.columns)
    actual = normalized_entropy(y, true.predict_proba(X)[:, 1])
    assert true.metrics_["normalized_entropy"] == pytest.approx(actual, rel=1e-9)
    assert true.metrics_["measured_on"].startswith("validation")


def test_progress_is_logged(caplog, clicks):
    with caplog.at_level(logging.INFO, "gbdtlr_export"):
        quick().fit(*clicks)
    assert "Growing the trees on 2,500 rows" in caplog.messages


@pytest.mark.parametrize("name", ["criteo", "credit", "amazon"])
def test_real_tables(name):
    X, y = real_table(name, 6000)
    ids = list(X) if name == "amazon" else None
    trees = small_trees(n_estimators=20)
    fit = gx.GBDTLRClassifier(trees, categorical=ids, random_state=0)
    fit.fit(X[:3000], y[:3000], validation=(X[3000:4000], y[3000:4000]))
    assert normalized_entropy(y[4000:], fit.predict_proba(X[4000:])[:, 1]) < 0.98
    assert_served_exactly(fit, pd.concat([X[:500], X[-500:]]))


def test_eight_rows_grow_few_trees_and_claim_little():
    X, y = np.random.default_rng(0).normal(size=(8, 3)), np.arange(8) % 2
    fit = gx.GBDTLRClassifier(random_state=0).fit(X, y)
    assert fit.apply(X).shape[1] <= 10
    assert fit.predict_proba(X).max() < 0.8
    assert fit.metrics_ == {}


def test_a_dozen_rows_do_not_grow_hundreds_of_trees():
    X = np.random.default_rng(0).normal(size=(12, 3))
    assert gx.GBDTLRClassifier(random_state=0).fit(X, X[:, 0] > 0).apply(X).shape[1] <= 60
