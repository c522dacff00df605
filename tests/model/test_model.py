from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gbdtlr_export.errors import ModelError
from gbdtlr_export.model import (
    Column,
    Feature,
    ForestBuilder,
    Model,
    NumericTerm,
    Recoding,
    Regression,
    Schema,
    Tree,
    checks,
    recode,
    reference,
)
from gbdtlr_export.model.pruning import pruned
from tests.support.random_models import edge_rows, random_model

nan = np.nan
SCHEMA = Schema((Column("hour"), Column("site", "string", ("a", "b"))))


def small_model():
    """hour <= 18 ? leaf 7 : (site in {b} ? leaf 8 : leaf 9), its nodes given out of order."""
    builder = ForestBuilder()
    hour, site = map(builder.add_feature, (Feature.number(0), Feature.of_vocabulary(1, 2)))
    tree = Tree(
        left=[4, 3, -1, -1, -1],
        right=[1, 2, -1, -1, -1],
        feature=[hour, site, 0, 0, 0],
        threshold=18,
        missing_left=False,
        unseen_left=True,
        members={1: [1]},
        leaf_ids=[0, 0, 9, 8, 7],
    )
    assert builder.add_tree(tree).tolist() == [4, 3, 2]
    weights = [[0.5], [1], [2], [3], [10], [20], [30], [40], [100], [200]]
    terms = (Feature.of_vocabulary(1, 2),), (NumericTerm(0, 0, 20, center=10, scale=4),)
    return Model(SCHEMA, builder.build(), Regression(weights, *terms), "identity")


def test_the_reference_evaluator_by_hand():
    rows = np.array([[18, 1], [np.nextafter(18, 19), 1], [np.inf, 0], [nan, -1], [nan, nan]])
    assert reference.predict_leaves(small_model(), rows).ravel().tolist() == [7, 8, 9, 8, 9]
    expected = [1 + 20 + 200, 2 + 20 + 200, 3 + 10 + 250, 2 + 30 + 200, 3 + 40 + 200]
    assert reference.predict(small_model(), rows).ravel() - 0.5 == pytest.approx(expected)


def test_the_id_follows_predictions_only():
    model = small_model()
    forest = replace(model.forest, gains=[5, 6], threshold=[18, 3], unseen_left=[True, True])
    assert replace(model, forest=forest, metadata={"tags": {"a": "b"}}).id == model.id
    others = [
        replace(model, forest=replace(forest, threshold=[np.nextafter(18, 0), 0])),
        replace(model, schema=Schema((Column("hour"), Column("site", "string", ("ab", ""))))),
        replace(model, link_scale=2),
        replace(model, link="exp"),
    ]
    assert len({model.id, *(other.id for other in others)}) == 5


def test_a_model_does_not_change_with_its_sources():
    weights = np.ones((2, 1))
    regression = Regression(weights)
    weights[0] = 2
    assert regression.bias == 1
    with pytest.raises(ValueError, match="read-only"):
        small_model().forest.threshold[0] = 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"right": [0, -3]}, "cycle"),
        ({"right": [2, -3]}, "out of range"),
        ({"right": [1, -2]}, "pre-order"),
        ({"left": [-1, -9]}, "pre-order"),
        ({"feature": [0, 2]}, "feature that is not there"),
        ({"feature": [0, 2**32 + 1]}, "out of range"),
        ({"members": [2]}, "category that is not there"),
        ({"threshold": [nan, 0]}, "NaN"),
        ({"leaf_ids": [7, 7, 9]}, "repeated"),
        ({"split_offsets": [0, 1]}, "do not cover"),
        ({"features": (Feature.number(1), Feature.of_vocabulary(1, 2))}, "does not suit"),
    ],
)
def test_a_malformed_forest_is_refused(change, message):
    model = small_model()
    with pytest.raises(ModelError, match=message):
        replace(model, forest=replace(model.forest, **change))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Regression([[1e200]]), "too large"),
        (lambda: NumericTerm(0, 0, 1, scale=5e-324), "too wide"),
        (lambda: Column("a", "string", ("\ud800",)), "not valid Unicode"),
        (lambda: Column("a", "integer", (1, 1)), "twice"),
        (lambda: replace(small_model(), classes=(0, "a")), "class labels"),
        (lambda: replace(small_model(), metadata={"tags": {"a": 1}}), "not text"),
        (lambda: replace(small_model(), regression=Regression([[0]])), "do not match"),
    ],
)
def test_other_malformed_parts_are_refused(make, message):
    with pytest.raises(ModelError, match=message):
        make()


@pytest.mark.parametrize("what", ["columns", "features", "trees", "splits", "weights", "outputs"])
def test_limits_are_named(monkeypatch, what):
    monkeypatch.setitem(checks.LIMITS, what, 2)
    with pytest.raises(ModelError, match=f"{what}; the limit is 2"):
        random_model(0, outputs=3)


def test_recoding_turns_a_threshold_on_codes_into_a_set():
    builder = ForestBuilder()
    feature = builder.add_feature(Feature.number(0))
    builder.add_tree(Tree([1, -1, -1], [2, -1, -1], feature, 0.5, False, [0, 1, 2]))
    shown = Recoding(Feature.of_vocabulary(0, 3), np.array([0.9, 0.1, 0.5, 0.2, nan]))
    rows = np.array([[0, 1, 2, -1, nan]]).T
    assert reference.reached_leaves(recode(builder.build(), [shown]), rows).T.tolist() == [
        [1, 0, 0, 0, 1]
    ]


@pytest.mark.parametrize("seed", range(5))
def test_pruning_shrinks_a_sparse_model_and_keeps_its_scores(seed):
    model = random_model(seed, trees=20)
    kept = np.random.default_rng(seed).random(model.regression.weights.shape) < 0.1
    model = replace(
        model, regression=replace(model.regression, weights=model.regression.weights * kept)
    )
    smaller, rows = pruned(model), edge_rows(model)
    assert smaller.forest.tree_count < 20
    assert smaller.forest.split_count < model.forest.split_count
    assert_array_equal(reference.predict_raw(smaller, rows), reference.predict_raw(model, rows))
