"""Bins, against their definition."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gbdtlr_export.model import UNSEEN, bins, reference
from gbdtlr_export.model.pruning import noticed_categories
from tests.support.random_models import edge_rows, random_model


@pytest.mark.parametrize("splits_at_once", [1, 3, 1024])
@pytest.mark.parametrize("split_count", [0, 1, 4, 100])
@pytest.mark.parametrize("weighed", [False, True])
def test_slots_are_in_one_bin_just_if_nothing_tells_them_apart(
    monkeypatch, splits_at_once, split_count, weighed
):
    monkeypatch.setattr(bins, "_SPLITS_AT_ONCE", splits_at_once)
    forest, rng = random_model(0, trees=100).forest, np.random.default_rng(0)
    for index in (1, 4, 5, 6):
        feature = forest.features[index]
        splits = rng.permutation(np.flatnonzero(forest.feature == index))[:split_count]
        weights = rng.choice([0.0, -0.0, 1.5], (feature.size + 2, 2)) * weighed
        left = bins.LeftSlots.of(forest, feature, splits)
        found = bins.category_bins(feature, left, weights if weighed else None)

        traits = np.column_stack([weights, *map(forest.left_slots, splits)])
        assert_array_equal(found[:, None] == found, (traits[:, None] == traits).all(axis=2))
        assert set(found) == set(range(found.max() + 1))
        assert found[feature.size] == 0


@pytest.mark.parametrize("seed", range(6))
def test_a_category_that_is_not_noticed_scores_as_an_unseen_one(seed):
    model = random_model(seed, trees=2, leaves=6, terms=seed == 0, tables=False)
    rows = edge_rows(model)
    narrowed, noticed = rows.copy(), noticed_categories(model)
    for column in (1, 3):
        is_kept = np.isin(rows[:, column], noticed[column]) | np.isnan(rows[:, column])
        narrowed[~is_kept, column] = UNSEEN
    assert np.array_equal(narrowed, rows, equal_nan=True) == (seed == 0)
    assert_array_equal(reference.predict_raw(model, narrowed), reference.predict_raw(model, rows))


@pytest.mark.parametrize("seed", range(6))
def test_the_noticed_categories_are_those_outside_the_unseen_bin(seed):
    model = random_model(seed, trees=2, leaves=6, terms=False, tables=False)
    forest, expected = model.forest, [set() for _ in model.schema.columns]
    for split in range(forest.split_count):
        if (feature := forest.feature_of(split)).rule == "vocabulary":
            left = forest.left_slots(split)
            expected[feature.column] |= set(np.flatnonzero(left[:-2] != left[-2]))
    assert list(map(set, noticed_categories(model))) == expected
