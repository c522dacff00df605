from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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
from gbdtlr_export.model.arrays import owners_of
from gbdtlr_export.model.landmarks import landmarks
from gbdtlr_export.parity.probes import Probes
from tests.support.random_models import random_model


def all_rows(probes, size=500):
    return np.vstack(list(probes.batches(size)))


def values_that_reach(model):
    """For each node, found top down, the landmarks of each column that get there."""
    forest = model.forest
    start = [
        np.append(values, [-np.inf, np.inf]) if column.kind == "numeric" else values
        for column, values in zip(model.schema.columns, landmarks(model), strict=True)
    ]
    pending = [(int(root), start) for root in forest.roots]
    while pending:
        node, values = pending.pop()
        yield node, values
        if node >= 0:
            at = forest.features[forest.feature[node]].column
            left = forest.goes_left(node, values[at])
            for child, side in ((forest.left[node], left), (forest.right[node], ~left)):
                if side.any():
                    pending.append(
                        (int(child), [*values[:at], values[at][side], *values[at + 1 :]])
                    )


@given(st.integers(0, 999))
def test_every_reachable_leaf_and_both_sides_of_every_split_are_tried(seed):
    model = random_model(seed, trees=3, leaves=25, categories=12, tables=False)
    forest, probes = model.forest, Probes(model)
    rows = all_rows(probes)
    leaves = reference.reached_leaves(forest, rows)
    reaching = dict(values_that_reach(model))
    reachable = sorted(~node for node in reaching if node < 0)
    assert np.flatnonzero(probes.reachable).tolist() == reachable == np.unique(leaves).tolist()

    for split in (node for node in reaching if node >= 0):
        feature = forest.features[index := forest.feature[split]]
        here = (leaves >= forest.spans.first[split]) & (leaves < forest.spans.end[split])
        tried, possible = rows[here.any(axis=1), feature.column], reaching[split][feature.column]
        assert np.isnan(tried).any() == np.isnan(possible).any()
        if feature.is_categorical:
            listed = forest.members[forest.feature[owners_of(forest.member_offsets)] == index]
            told_apart = {*listed, feature.size, feature.size + 1}
            assert set(feature.slots(possible)) & told_apart <= set(feature.slots(tried))
        else:
            threshold = forest.threshold[split]
            nearest = {threshold, np.nextafter(threshold, np.inf)} & set(possible)
            assert nearest <= set(tried)


def test_a_large_vocabulary_is_swept_and_still_reaches_every_leaf():
    model = random_model(1, trees=4, leaves=30, categories=700, tables=False)
    probes = Probes(model)
    rows = all_rows(probes)
    reached = np.unique(reference.reached_leaves(model.forest, rows))
    np.testing.assert_array_equal(reached, np.flatnonzero(probes.reachable))
    for column, values in zip(rows.T, landmarks(model), strict=True):
        assert np.isin(values[:-1], column).all()


def leaves_that_some_row_reaches(model):
    """By brute force over the four columns that keys read, and top down over the other one."""
    forest, marks = model.forest, landmarks(model)
    values = [np.append(marks[at], [-np.inf, np.inf]) for at in (0, 2, 4)]
    grids = np.meshgrid(values[0], marks[1], 0, marks[3], values[2], 0)
    rows = model.extend(np.column_stack([grid.ravel() for grid in grids]))
    pending = [(int(root), rows, values[1]) for root in forest.roots]
    while pending:
        node, rows, counts = pending.pop()
        if len(rows) and len(counts) and node < 0:
            yield ~node
        elif len(rows) and len(counts):
            at = forest.feature_of(node).column
            left = forest.goes_left(node, counts if at == 2 else rows[:, at])
            for child, side in ((forest.left[node], left), (forest.right[node], ~left)):
                pair = (rows, counts[side]) if at == 2 else (rows[side], counts)
                pending.append((int(child), *pair))


@pytest.mark.parametrize("seed", range(25))
def test_behind_derived_columns_just_the_reachable_leaves_are_counted_and_reached(seed):
    model = random_model(seed, trees=4, leaves=80, categories=5)
    probes = Probes(model)
    reached = reference.reached_leaves(model.forest, model.extend(all_rows(probes, 50)))
    reachable = sorted(leaves_that_some_row_reaches(model))
    assert np.flatnonzero(probes.reachable).tolist() == reachable == np.unique(reached).tolist()
    assert len(reachable) < model.forest.leaf_count


def test_every_key_of_a_small_table_is_tried():
    model = random_model(3, trees=60, leaves=3)
    rows = model.extend(all_rows(Probes(model)))
    for start, table in model.tables_in_use.items():
        assert set(rows[:, start]) == set(range(-1, table.size))


def test_trees_share_rows():
    builder = ForestBuilder()
    for column, _ in product(range(50), range(4)):
        feature = builder.add_feature(Feature.number(column))
        builder.add_tree(Tree([1, -1, -1], [2, -1, -1], feature, 0.5, True, [0, 1, 2]))
    forest, schema = builder.build(), Schema(tuple(Column(f"x{at}") for at in range(50)))
    model = Model(schema, forest, Regression.of_leaves(np.ones((400, 1))), "identity")
    assert len(next(Probes(model).batches(1000))) == 3


def test_rows_are_the_same_on_every_run():
    model = random_model(0)
    np.testing.assert_array_equal(all_rows(Probes(model)), all_rows(Probes(model)))
