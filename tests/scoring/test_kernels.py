"""Every kernel against the reference evaluator, which other tests hold to the libraries."""

import hashlib
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gbdtlr_export.model import (
    Column,
    Feature,
    ForestBuilder,
    Model,
    Regression,
    Schema,
    Tree,
    reference,
)
from gbdtlr_export.scoring import Router, Scorer, planning, program_builder
from gbdtlr_export.scoring.program import key_searches
from tests.support.exactness import assert_exact
from tests.support.plans import PLANS
from tests.support.random_models import edge_rows, random_booster, random_model


@pytest.fixture
def scorers(monkeypatch):
    """Makes a scorer for each kernel."""

    def each(model):
        for plan in PLANS.values():
            if plan.uses_masks and model.forest.split_count > 20_000:
                continue  # they would take gigabytes
            monkeypatch.setattr(program_builder, "plan_for", lambda *_, plan=plan: plan)
            yield Scorer(model)

    return each


def check(scorers, model, rows):
    leaves = reference.reached_leaves(model.forest, model.extend(rows))
    raw = reference.predict_raw(model, rows)
    predictions = []
    for scorer in scorers(model):
        assert_array_equal(scorer.predict_encoded(rows, "leaves"), model.forest.leaf_ids[leaves])
        assert_array_equal(scorer.predict_encoded(rows, "raw"), raw)
        predictions.append(scorer.predict_encoded(rows))
        assert_array_equal(predictions[-1], predictions[0])
    assert_exact(predictions[0], reference.apply_link(model, raw), 1e-15)


def stumps(features, thresholds, width, **model):
    builder = ForestBuilder()
    for column, threshold in zip(features, thresholds, strict=True):
        feature = builder.add_feature(Feature.number(column))
        builder.add_tree(Tree([1, -1, -1], [2, -1, -1], feature, threshold, False, [0, 1, 2]))
    weights = np.random.default_rng(0).normal(size=(2 * len(features), 1))
    schema = Schema(tuple(Column(f"x{at}") for at in range(width)))
    return Model(schema, builder.build(), Regression.of_leaves(weights), "identity", **model)


@pytest.mark.parametrize("leaves", [1, 2, 8, 16, 17, 33, 64, 65, 129, 257, 700])
@pytest.mark.parametrize("outputs", [1, 3])
def test_trees_of_every_size(scorers, leaves, outputs):
    model = random_model(leaves, trees=9, leaves=leaves, outputs=outputs, tables=outputs == 1)
    check(scorers, model, edge_rows(model, 600))


@pytest.mark.parametrize("tables", [False, True])
@pytest.mark.parametrize("categories", [1, 7, 3000])
def test_vocabularies_of_every_size(scorers, categories, tables):
    model = random_model(1, trees=40, categories=categories, tables=tables)
    check(scorers, model, edge_rows(model, 600))


@pytest.mark.parametrize("allowance", [-np.inf, 2**20], ids=["hashed", "direct"])
def test_keys_are_found_with_and_without_a_hash(scorers, monkeypatch, allowance):
    monkeypatch.setattr(key_searches, "_DIRECT_ALLOWANCE", allowance)
    model = random_model(2, trees=40, categories=300, tables=True)
    check(scorers, model, edge_rows(model, 600))


def test_trees_that_each_serve_one_class(scorers):
    model = random_booster(0, outputs=5)
    check(scorers, model, edge_rows(model, 600))


@pytest.mark.parametrize("count", [0, 1, 7, 8, 17, 31, 33, 128, 129, 511, 512, 513, 1100])
def test_batches_of_every_size(scorers, count):
    model = random_model(2)
    rows = edge_rows(model, 1100)
    for scorer in scorers(model):
        whole = scorer.predict_encoded(rows)
        assert_array_equal(scorer.predict_encoded(rows[1100 - count :]), whole[1100 - count :])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 7, 8, 21, 100])
def test_arrays_of_every_layout(scorers, dtype, width):
    rng = np.random.default_rng(width)
    model = stumps(rng.integers(width, size=9), rng.normal(size=9), width)
    rows = rng.normal(size=(531, width)).astype(dtype)
    packed = np.zeros(len(rows), [("flag", "u1"), ("row", dtype, (width,))])
    packed["row"] = rows
    layouts = [
        rows,
        np.asfortranarray(rows),
        np.asfortranarray(np.vstack((rows, rows)))[:531],
        np.repeat(rows, 2, axis=1)[:, ::2],
        np.repeat(rows, 2, axis=0)[::2],
        rows[::-1, ::-1].copy()[::-1, ::-1],
        packed["row"],
    ]
    expected = reference.predict(model, rows)[:, 0]
    for scorer in scorers(model):
        for layout in layouts:
            assert_array_equal(scorer.predict(layout), expected)
            assert scorer.predict_one(layout[3]) == expected[3]
        assert_array_equal(scorer.predict(np.broadcast_to(rows[0], rows.shape)), expected[0])


THRESHOLDS = {
    "one": [0.5],
    "around zero": [-1e-35, -5e-324, 0, 5e-324, 1e-35, 1],
    "neighbours": 1 + np.arange(40) * 2.0**-52,
    "infinite": [-np.inf, -1.7e308, -1, 1, 1e300, 1.7e308, np.inf],
    "only infinite": [-np.inf, np.inf],
    "timestamps": 1.7e9 + np.arange(200) * 0.5,
    "long tails": np.sinh(np.linspace(-60, 60, 301)),
    "subnormal": np.arange(30) * 5e-324,
    "two clusters": np.append(np.linspace(0, 1e-9, 150), np.linspace(1e9, 1e9 + 1, 150)),
    "more than 16 bits count": np.linspace(-1, 1, 70_000),
}


@pytest.mark.parametrize("missing_from", [0, 0.4, 1, None], ids="missing goes left from {}".format)
@pytest.mark.parametrize("name", THRESHOLDS)
def test_a_number_finds_its_place_among_any_thresholds(scorers, name, missing_from):
    thresholds, rng = np.asarray(THRESHOLDS[name], float), np.random.default_rng(0)
    rank = np.arange(len(thresholds)) / len(thresholds)
    missing_left = rng.random(len(rank)) < 0.5 if missing_from is None else rank >= missing_from
    builder = ForestBuilder()
    feature = builder.add_feature(Feature.number(0))
    for part in np.array_split(np.arange(len(thresholds)), len(thresholds) // 40_000 + 1):
        builder.add_tree(search_tree(feature, thresholds[part], missing_left[part]))
    forest = builder.build()
    tried = rng.permutation(thresholds)[:300]
    with np.errstate(over="ignore"):
        values = [tried, np.nextafter(tried, np.inf), np.nextafter(tried, -np.inf)]
    rows = np.concatenate([*values, [np.nan, -np.nan, np.inf, -np.inf, -0.0, 1e308]])[:, None]
    regression = Regression.of_leaves(rng.normal(size=(forest.leaf_count, 1)))
    check(scorers, Model(Schema((Column("x"),)), forest, regression, "identity"), rows)


def search_tree(feature, thresholds, missing_left):
    """A balanced tree, numbered like a heap, with a leaf between each two thresholds."""
    count, nodes = len(thresholds), np.arange(2 * len(thresholds) + 1)
    depth = np.frexp(nodes[:count] + 1)[1] - 1
    rank = np.argsort(np.argsort((2 * (nodes[:count] + 1 - 2**depth) + 1) / 2.0**depth))
    left, right = (np.where(nodes < count, 2 * nodes + side, -1) for side in (1, 2))
    tests = (np.resize(values[rank], len(nodes)) for values in (thresholds, missing_left))
    return Tree(left, right, feature, *tests, nodes)


def test_a_router_needs_only_a_forest():
    model = random_model(6, trees=20)
    rows = model.extend(edge_rows(model))
    found = Router(model.forest, rows.shape[1]).positions(rows)
    assert_array_equal(found, reference.reached_leaves(model.forest, rows))


def test_codes_too_sparse_for_a_direct_table(scorers):
    builder = ForestBuilder()
    feature = builder.add_feature(Feature.of_intervals(0, [[-7, -7], [3, 3.5], [2e9, np.inf]]))
    builder.add_tree(
        Tree([1, -1, -1], [2, -1, -1], feature, 0, False, [0, 1, 2], members={0: [0, 2]})
    )
    regression = Regression.of_leaves(np.array([[1.0], [2.0]]))
    model = Model(Schema((Column("code"),)), builder.build(), regression, "identity")
    check(scorers, model, edge_rows(model))


def test_weights_of_zero_are_dropped_without_a_trace(scorers):
    model = random_model(3, trees=30, outputs=2)
    weights = model.regression.weights.copy()
    weights[np.random.default_rng(0).random(len(weights)) < 0.8] = 0
    weights[model.regression.term_rows[1] : model.regression.term_rows[2]] = weights[-2:][0] = 0
    for sparse in (weights, weights * [1, 0], weights * 0):
        thinned = replace(model, regression=replace(model.regression, weights=sparse))
        check(scorers, thinned, edge_rows(model))


@pytest.mark.parametrize(
    ("link", "outputs"), [("sigmoid", 1), ("sigmoid", 3), ("exp", 1), ("softmax", 4)]
)
@pytest.mark.parametrize("scale", [0.3, 30, 1000, 1e90])
def test_links_over_their_whole_range(link, outputs, scale):
    model = replace(random_model(4, outputs=outputs, link=link), link_scale=scale)
    rows = edge_rows(model, 2000)
    expected = reference.predict(model, rows)
    np.testing.assert_allclose(
        Scorer(model).predict_encoded(rows), expected, rtol=1e-15, atol=1e-320
    )


def test_past_the_caps_the_walk_takes_over(monkeypatch):
    monkeypatch.setattr(planning, "MASK_BYTES", 0)
    monkeypatch.setattr(planning, "BLOCK_SCRATCH_BYTES", 0)
    monkeypatch.delattr(program_builder, "build_masks")
    monkeypatch.delattr(program_builder, "build_circuit")
    model = random_model(5)
    rows = edge_rows(model)
    assert_exact(Scorer(model).predict_encoded(rows), reference.predict(model, rows))


def test_the_bits_are_the_same_on_every_processor():
    """CI runs this for several instruction sets. The tests above show that the values are right."""
    model = stumps(range(5), np.linspace(-1, 1, 5), 5, link_scale=0.7)
    weights = np.linspace(-9, 9, 11 * 3).reshape(11, 3) / [1, 3, -7]
    rows = np.linspace(-2, 2, 1000 * 5).reshape(5, 1000).T * [1, -1, 1, -1, 1] * 7 % 3 - 1.5
    hashed = hashlib.sha256()
    for link in ("sigmoid", "softmax", "exp"):
        scorer = Scorer(replace(model, regression=Regression(weights), link=link))
        hashed.update(scorer.predict(rows).tobytes() + scorer.predict_one(rows[7]).tobytes())
    assert hashed.hexdigest()[:16] == "3db749a155c00222"
