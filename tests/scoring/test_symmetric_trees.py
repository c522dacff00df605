"""Symmetric trees in the kernels that know them, against the reference evaluator."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gbdtlr_export.jit.targets import AVX2
from gbdtlr_export.model import Feature, ForestBuilder, Regression, Tree, reference
from gbdtlr_export.model.pruning import pruned
from gbdtlr_export.model.symmetry import symmetric_trees
from gbdtlr_export.scoring import Scorer, program_builder
from gbdtlr_export.scoring.planning import Plan
from gbdtlr_export.scoring.program.jobs import NEVER
from tests.support.random_models import edge_rows, random_model


def symmetric_model(depths, outputs=1, flawed=()):
    """Each level repeats a split of a random model. A `flawed` tree's last split is another."""
    model, rng = random_model(0, trees=30, terms=False), np.random.default_rng(len(depths))
    donor, builder = model.forest, ForestBuilder()
    for feature in donor.features:
        builder.add_feature(feature)
    for tree, depth in enumerate(depths):
        splits = rng.integers(donor.split_count, size=depth + 1).repeat(2 ** np.arange(depth + 1))
        nodes, inner = np.arange(len(splits)), 2**depth - 1
        members = {node: donor.members_of(splits[node]) for node in range(inner)}
        if tree in flawed:  # in nothing but one member
            splits[inner // 2 : inner] = np.diff(donor.member_offsets).argmax()
            members |= {node: [node // (inner - 1)] for node in range(inner // 2, inner)}
        left = np.where(nodes < inner, 2 * nodes + 1, -1)
        fields = (donor.feature, donor.threshold, donor.missing_left)
        own = (values[splits] for values in fields)
        builder.add_tree(Tree(left, left + 1, *own, nodes, donor.unseen_left[splits], members))
    forest = builder.build()
    regression = Regression(rng.normal(size=(forest.leaf_count + 1, outputs)))
    return replace(model, forest=forest, regression=regression, link="identity", classes=None)


@pytest.mark.parametrize(
    ("depths", "outputs", "flawed"),
    [
        ([6, 0, 3, 1, 8] * 9, 1, ()),
        ([4, 2, 5] * 7, 3, ()),
        ([4, 2, 5], 11, ()),
        ([10, 3], 3, ()),
        ([3, 4] * 9, 3, (11, 12)),
    ],
)
def test_rows_and_blocks_reach_the_right_leaves(monkeypatch, depths, outputs, flawed):
    model = symmetric_model(depths, outputs, flawed)
    assert np.flatnonzero(~symmetric_trees(model.forest)).tolist() == list(flawed)
    rows = edge_rows(model, 603)
    leaves, raw = reference.predict_leaves(model, rows), reference.predict_raw(model, rows)
    for fewest in (NEVER, 2):
        plan = Plan(False, fewest, fewest, 1, uses_symmetry=True)
        monkeypatch.setattr(program_builder, "plan_for", lambda *_, plan=plan: plan)
        scorer = Scorer(model)
        assert_array_equal(scorer.predict_encoded(rows, "leaves"), leaves)
        assert_array_equal(scorer.predict_encoded(rows, "raw"), raw)


@pytest.mark.parametrize("weightless", [0, 7, 8, 19])
def test_a_tree_without_weights_keeps_the_others_in_the_sum(monkeypatch, weightless):
    model = symmetric_model([2] * 20)
    weights = model.regression.weights.copy()
    weights[1 + 4 * weightless :][:4] = 0
    model, plan = replace(model, regression=Regression(weights)), Plan(False, NEVER, NEVER, 1, True)
    monkeypatch.setattr(program_builder, "plan_for", lambda *_: plan)
    rows = edge_rows(model, 50)
    assert_array_equal(
        Scorer(model).predict_encoded(rows, "raw"), reference.predict_raw(model, rows)
    )


def test_pruning_keeps_them_symmetric():
    model = symmetric_model([4] * 3)
    weights = model.regression.weights.copy()
    weights[1:25] = 0  # the first tree, and half of the second
    forest = pruned(replace(model, regression=Regression(weights))).forest
    assert forest.leaf_count == 2 * 16


def test_a_row_uses_their_symmetry_where_there_are_many_features():
    builder, nodes = ForestBuilder(), np.arange(127)
    features = [builder.add_feature(Feature.number(column)) for column in range(60)]
    left, depths = np.where(nodes < 63, 2 * nodes + 1, -1), np.log2(nodes + 1).astype(int)
    for tree in range(50):
        builder.add_tree(Tree(left, left + 1, np.take(features, tree + depths), 0, False, nodes))
    program, _ = program_builder.ProgramBuilder.of_forest(builder.build(), 60).program_for(AVX2)
    assert program.symmetric.count == 50
    assert not program.masks.width + len(program.nodes.fields)
