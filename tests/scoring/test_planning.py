"""What the planner picks for shapes like the benchmarks', on which each kernel was timed."""

import numpy as np
import pytest

from gbdtlr_export.jit.targets import AVX2, AVX512, NEON, SSE2
from gbdtlr_export.model import Column, Feature, ForestBuilder, Model, Regression, Schema, Tree
from gbdtlr_export.scoring.planning import plan_for
from gbdtlr_export.scoring.program.circuit import BLOCK
from gbdtlr_export.scoring.program.columns import places_of
from gbdtlr_export.scoring.program.splits import bin_forest
from gbdtlr_export.scoring.program.weights import build_weights

# Trees, leaves, columns, and each column's thresholds or, if negative, its categories.
SHAPES = {
    "a small booster": (32, 64, 28, 70),
    "many small trees": (1000, 6, 10, 70),
    "all categorical": (200, 31, 9, -300),
    "a large booster": (300, 255, 28, 255),
    "a deep forest": (100, 2400, 28, 9000),
}


def balanced_model(trees, leaves, width, values):
    rng, builder, nodes = np.random.default_rng(0), ForestBuilder(), np.arange(2 * leaves - 1)
    size = max(0, -values)
    for column in range(width):
        builder.add_feature(Feature.of_vocabulary(column, size) if size else Feature.number(column))
    left, right = (np.where(nodes < leaves - 1, 2 * nodes + side, -1) for side in (1, 2))
    for _ in range(trees):
        feature, threshold = (rng.integers(end, size=len(nodes)) for end in (width, abs(values)))
        members = {node: rng.integers(size, size=20) for node in range(leaves - 1) if size}
        builder.add_tree(Tree(left, right, feature, threshold, False, nodes, members=members))
    kind = "integer" if size else "numeric"
    schema = Schema(tuple(Column(f"x{at}", kind, range(size)) for at in range(width)))
    weights = Regression.of_leaves(rng.normal(size=(trees * leaves, 1)))
    return Model(schema, builder.build(), weights, "identity")


@pytest.fixture(scope="module")
def prepared():
    def prepare(model):
        places = places_of(model.forest, len(model.schema.columns), ())
        return bin_forest(model.forest, places), build_weights(model, places), len(places.columns)

    return {name: prepare(balanced_model(*shape)) for name, shape in SHAPES.items()}


@pytest.fixture(params=[AVX512, AVX2, SSE2, NEON], ids=lambda target: target.name)
def plans(request, prepared):
    return {name: plan_for(*parts, request.param) for name, parts in prepared.items()}


def test_one_row_takes_masks_unless_trees_are_large(plans):
    by_masks = [name for name, plan in plans.items() if plan.uses_masks]
    assert by_masks == ["a small booster", "many small trees", "all categorical"]


@pytest.mark.parametrize("name", ["a small booster", "many small trees", "a large booster"])
def test_a_request_takes_the_circuit_and_a_few_rows_do_not(plans, name):
    assert 8 < plans[name].fewest_for_block <= plans[name].fewest_for_circuit <= 100


def test_many_sets_need_more_rows_to_pay_for_the_circuit(plans):
    assert 64 < plans["all categorical"].fewest_for_circuit <= BLOCK


def test_a_deep_forest_walks_a_block_at_a_time(plans):
    assert 4 < plans["a deep forest"].fewest_for_block <= 64
    assert plans["a deep forest"].fewest_for_circuit > BLOCK


def test_a_thread_gets_tens_of_microseconds_of_work_or_more(plans):
    assert 1000 < plans["a small booster"].rows_for_a_thread < 10_000
    assert 30 < plans["a deep forest"].rows_for_a_thread < 500
