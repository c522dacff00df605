"""Bins and code look-ups, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gbdtlr_export.model import UNSEEN, Feature, bins, reference
from gbdtlr_export.model.codes import code_intervals
from gbdtlr_export.model.pruning import noticed_categories
from tests.support.random_models import edge_rows, random_model

ROUNDINGS = {"truncate": np.trunc, "floor32": lambda x: np.floor(x.astype(np.float32))}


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
        assert found[feature.size] == bins.UNSEEN_BIN


@pytest.mark.parametrize("seed", range(6))
def test_a_category_that_is_not_noticed_scores_as_an_unseen_one(seed):
    model = random_model(seed, trees=2, leaves=6, terms=seed == 0)
    rows = edge_rows(model)
    narrowed, noticed = rows.copy(), noticed_categories(model)
    for column in (1, 3):
        is_kept = np.isin(rows[:, column], noticed[column]) | np.isnan(rows[:, column])
        narrowed[~is_kept, column] = UNSEEN
    assert np.array_equal(narrowed, rows, equal_nan=True) == (seed == 0)
    assert_array_equal(reference.predict_raw(model, narrowed), reference.predict_raw(model, rows))


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_a_codes_interval_holds_just_the_values_that_round_to_it(rounding):
    codes = np.array([0, 1, 2, 3, 4, 255, 2**23 - 1, 2**23, 2**23 + 1, 2**24 - 2, 2**24 - 1])
    low, high = code_intervals(codes, rounding).T
    to_code = ROUNDINGS[rounding]
    assert_array_equal([to_code(low), to_code(high)], [codes, codes])
    assert (to_code(np.nextafter(low, -np.inf)) < codes).all()
    assert (to_code(np.nextafter(high, np.inf)) > codes).all()
    assert Feature.of_intervals(0, code_intervals(codes, rounding)).rounding == rounding


def test_other_features_have_no_rounding():
    truncated = code_intervals(np.arange(3), "truncate")
    features = [
        Feature.number(0),
        Feature.of_vocabulary(0, 3),
        Feature.of_intervals(0, []),
        Feature.of_intervals(0, [1, 1, 2, 2]),
        Feature.of_intervals(0, [-np.inf, 0, 1e300, np.inf]),
        Feature.of_intervals(0, [0.5, 1.25]),
        Feature.of_intervals(0, truncated, missing=[1, 1]),
    ]
    assert [feature.rounding for feature in features] == [None] * len(features)


@pytest.mark.parametrize(
    ("feature", "slots", "is_complete"),
    [
        (Feature.of_vocabulary(0, 0), [], True),
        (Feature.of_vocabulary(0, 5), [0, 1, 2, 3, 4], True),
        (Feature.of_vocabulary(0, 6), [0, 1, 2, 3, 4], False),
        (Feature.of_intervals(0, [-3, -3]), [1], True),
        (Feature.of_intervals(0, [0.5, 1.5, 2, 2], missing=[3, 3]), [2, 0, 1, 3], True),
        (Feature.of_intervals(0, [3, np.inf]), [1, 1, 1, 0, 0], False),
    ],
)
def test_the_direct_lookup_covers_the_known_codes_up_to_a_limit(feature, slots, is_complete):
    found = feature.code_slots(4)
    assert (found.slots.tolist(), found.is_complete) == (slots, is_complete)
