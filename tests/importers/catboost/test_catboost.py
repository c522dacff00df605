import json

import numpy as np
import pandas as pd
import pytest

import gbdtlr_export as gx
from gbdtlr_export.importers import adopt
from gbdtlr_export.importers.catboost.city_hash import hash_texts
from tests.support import ensembles
from tests.support.catboost_models import (
    CATEGORIES,
    QUIET,
    catboost,
    fitted,
    random_model,
    table,
    with_combinations,
)
from tests.support.ensembles import assert_serves
from tests.support.exactness import assert_exact

X, SIGNAL = table(400, 0)
NEW = pd.concat([X[:100], table(200, 1, users=20)[0]])  # with unseen ids and combinations


@pytest.fixture(scope="module")
def combined():
    return with_combinations()


def assert_routes(model, trees, rows):
    scorer = gx.Scorer(model)
    np.testing.assert_array_equal(scorer.predict_leaves(rows), trees.calc_leaf_indexes(rows))
    assert_exact(scorer.predict_raw(rows), catboost.CatBoost.predict(trees, rows))


@pytest.mark.parametrize("seed", range(16))
def test_random_models_have_no_leaf_that_differs(seed):
    trees, train = random_model(seed)
    model = gx.convert(trees, example=train)
    assert_routes(model, trees, pd.concat([train, table(200, seed + 99, 80)[0][train.columns]]))


def test_combinations_with_tests_inside_are_served_and_verified(combined):
    counters = adopt(combined, example=X).document.counters
    inside = {reading.kind for counter in counters for reading in counter.combination}
    assert inside == {"category", "number", "one_hot"}
    model = gx.convert(combined, example=X)
    assert_serves(model, NEW, combined.predict_proba(NEW)[:, 1], combined.calc_leaf_indexes(NEW))
    report = gx.verify(model, combined, NEW)
    assert report.ok
    assert report.leaf_coverage == 1
    assert report.leaves_reachable < model.source_leaves


def test_verify_tells_another_model_apart(combined):
    other = with_combinations(random_seed=1)
    assert gx.verify(gx.convert(combined, example=X), other).leaf_mismatches


@pytest.mark.parametrize("nan_mode", ["Min", "Max", "Forbidden"])
def test_numbers_are_compared_in_float32(nan_mode):
    rows, target = ensembles.numbers(missing=nan_mode != "Forbidden")
    trees = fitted("Regressor", rows, target, nan_mode=nan_mode)
    model = gx.convert(trees)
    edged = ensembles.near_thresholds(model, rows, (np.nan, np.inf, -np.inf, 1e39, -1e39))
    assert_serves(model, edged, trees.predict(edged), trees.calc_leaf_indexes(edged), graphs=())
    assert not model.schema.named


def test_leaf_weights_are_kept_with_the_last_split_at_the_root():
    rows, target = ensembles.numbers()
    trees = fitted("Regressor", rows, target)
    forest = gx.convert(trees).forest
    np.testing.assert_array_equal(forest.leaf_counts, trees.get_leaf_weights())
    np.testing.assert_array_equal(forest.leaf_ids, np.tile(np.arange(8), 8))


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (np.where(SIGNAL > 0, "yes", "no"), {}),
        ((SIGNAL > 0) * 1.0, {}),
        ((SIGNAL > 0) * 1, {"class_names": [1, 0]}),
        (SIGNAL, {"target_border": 0.5}),
        (SIGNAL > 0, {"loss_function": "MultiClass"}),
        (np.digitize(SIGNAL, (0, 1)) * 2, {"class_names": [4, 0, 2]}),
        (np.digitize(SIGNAL, (0, 1)), {"loss_function": "MultiClassOneVsAll"}),
    ],
)
def test_classes_and_probabilities_are_the_classifiers(labels, options):
    trees = fitted(X=X, y=labels, iterations=3, **options)
    model = gx.convert(trees, example=X, check=False)
    assert list(map(repr, model.classes)) == list(map(repr, trees.classes_.tolist()))
    expected = trees.predict_proba(NEW)
    assert_exact(gx.Scorer(model).predict(NEW), expected[:, 1] if model.outputs == 1 else expected)


@pytest.mark.parametrize(
    ("kind", "loss", "y"),
    [
        ("Regressor", "Tweedie:variance_power=1.5", np.abs(SIGNAL)),
        ("Regressor", "MultiRMSE", np.c_[SIGNAL, X["bid"]]),
        ("Regressor", "MultiQuantile:alpha=0.1,0.9", SIGNAL),
        ("Classifier", "MultiLogloss", np.c_[SIGNAL > 0, X["is_new"]]),
    ],
)
def test_other_losses(kind, loss, y):
    trees = fitted(kind, X, y, loss_function=loss, iterations=3)
    model = gx.convert(trees, example=X)
    assert model.classes is None
    assert_exact(gx.Scorer(model).predict(NEW), getattr(trees, "predict_proba", trees.predict)(NEW))


def test_a_sum_of_models_keeps_its_link():
    rows, target = ensembles.numbers()
    parts = [fitted(X=rows, y=target > 0, random_seed=seed) for seed in (0, 1)]
    both = catboost.sum_models(parts, [0.3, 0.7])
    assert_exact(gx.Scorer(gx.convert(both)).predict(rows), both.predict(rows, "Probability")[:, 1])


def test_a_sum_that_catboost_cannot_save_is_refused():
    draw = np.random.default_rng(0)
    frame = pd.DataFrame({"site": draw.choice(list("abcdefgh"), 300)})
    parts = [
        fitted(X=part, y=part.site < "d", cat_features=[0]) for part in (frame[:200], frame[99:])
    ]
    both = catboost.sum_models(parts, ctr_merge_policy="KeepAllTables")
    with pytest.raises(gx.UnsupportedError, match="another `ctr_merge_policy`"):
        gx.convert(both, example=frame)


def test_the_hash_is_catboosts_at_every_length(tmp_path):
    random = np.random.default_rng(0)
    texts = ["".join(random.choice(list("abcdé"), size)) for size in range(1, 200)]
    texts += ["x" * size for size in range(200)]
    frame = pd.DataFrame({"text": texts})
    trees = fitted(X=frame, y=np.arange(len(texts)) % 2, cat_features=[0], iterations=1)
    trees.save_model(tmp_path / "m.json", "json", pool=catboost.Pool(frame, cat_features=[0]))
    listed = json.loads((tmp_path / "m.json").read_text())["features_info"]["cat_features_hash"]
    theirs = {entry["value"]: entry["hash"] for entry in listed}
    assert hash_texts(texts).view(np.uint32).tolist() == [theirs[text] for text in texts]


def test_categories_with_one_hash_are_one_category():
    texts = np.array([f"id{n}" for n in range(300_000)])
    hashes = hash_texts(texts.tolist())
    distinct, uses = np.unique(hashes, return_counts=True)
    one, other = texts[hashes == distinct[uses > 1][0]]
    # Each is trained with one device only, and must be scored with the other's too.
    twins = np.where(X["device"] == "tv", one, other)
    train = X.assign(site=np.where(X["site"] == "a", twins, X["site"]))
    for most in (1, 20):
        trees = with_combinations(
            X=train, y=(SIGNAL > 0) ^ (X["site"] == "a"), one_hot_max_size=most
        )
        swapped = train.replace({one: other, other: one})
        assert_routes(gx.convert(trees, example=train), trees, swapped)


def test_a_missing_category_is_the_empty_string(combined):
    scorer = gx.Scorer(gx.convert(combined, example=X))
    gaps = NEW.assign(site=None, user=None)
    assert_exact(scorer.predict(gaps), combined.predict_proba(NEW.assign(site="", user=""))[:, 1])


def test_unsigned_ids_are_hashed_as_they_were_written():
    train = X.assign(user=X["user"].astype(np.uint64))
    trees = fitted(X=train, y=(X["user"] < 0) ^ (SIGNAL > 2))
    model = gx.convert(trees, example=train)
    assert_routes(model, trees, train)
    assert gx.verify(model, trees, exported=[]).ok


def test_a_number_among_text_is_its_digits():
    train = X.assign(site=X["site"].astype(object).replace("a", -1))
    trees = fitted(X=train, y=X["site"].isin(["a", "1"]))
    model = gx.convert(trees, example=train)
    assert_routes(model, trees, train)
    assert_routes(model, trees, train.assign(site=train["site"].replace({-1: "-1", "1": 1})))


def test_the_example_may_be_in_another_form(combined):
    as_text = X.astype({"user": str, "device": str}).assign(is_new=np.where(X["is_new"], "1", "0"))
    assert_routes(gx.convert(combined, example=as_text), combined, as_text)
    shuffled = X.assign(label=SIGNAL).iloc[::-1, ::-1].to_dict("list")
    assert gx.convert(combined, example=shuffled).id == gx.convert(combined, example=X).id


def test_an_array_of_objects_binds_by_position():
    rows = X.to_numpy(object)
    trees = fitted(X=rows, y=SIGNAL > 0, cat_features=[1, 3, 5, 6])
    model = gx.convert(trees, example=rows)
    assert_routes(model, trees, NEW.to_numpy(object))
    assert gx.verify(model, trees, exported=[]).ok


def test_an_example_that_falls_short_is_refused(combined):
    with pytest.raises(gx.InputError, match="only hashes of the categories of 'site', 'user'"):
        gx.convert(combined)
    # Every category is there, but not every combination.
    some = pd.concat([X.drop_duplicates(name) for name in CATEGORIES])
    with pytest.raises(gx.InputError, match=r"lacks \d+ .* of 'site' with 'user'"):
        gx.convert(combined, example=some)
    one_hot = fitted(X=X, y=X["device"] == "tv", one_hot_max_size=20, depth=1)
    with pytest.raises(gx.InputError, match=r"lacks 1 .*: 1 of 'device'"):
        gx.convert(one_hot, example=X[X["device"] != "tv"])


def test_whatever_example_is_accepted_gives_catboosts_leaves():
    trees = fitted(X=X, y=X["user"] == 0, depth=1, iterations=2, simple_ctr="Borders:Prior=0")
    few = X[X["user"] == 0]  # No split tells the other users from one that was never seen.
    assert_routes(gx.convert(trees, example=few), trees, NEW)


def test_refusals_name_their_cause():
    def refuses(match, trees):
        with pytest.raises(gx.UnsupportedError, match=match):
            gx.convert(trees, example=X)

    words = X.assign(site=np.where(SIGNAL > 0, "good day", "bad day"))
    refuses(
        r"text features \('site'\)",
        fitted(X=words, y=SIGNAL > 0, cat_features=[3, 5, 6], text_features=["site"]),
    )
    vectors = pd.DataFrame({"bid": X["bid"], "taste": list(np.c_[SIGNAL, X["noise"]])})
    refuses(
        r"embedding features \('taste'\)",
        fitted(X=vectors, y=SIGNAL > 0, embedding_features=["taste"]),
    )
    uncertain = fitted("Regressor", X, SIGNAL, loss_function="RMSEWithUncertainty")
    refuses("RMSEWithUncertainty", uncertain)
    refuses("no training row had", fitted(X=X, y=np.digitize(SIGNAL, (0, 1)), classes_count=5))
    with pytest.raises(gx.InputError, match="not a fitted"):
        gx.convert(catboost.CatBoostClassifier(**QUIET))
