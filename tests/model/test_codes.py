"""The intervals of a library's codes, and the direct look-up of codes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gbdtlr_export.model import Feature
from gbdtlr_export.model.codes import code_intervals

ROUNDINGS = {"truncate": np.trunc, "floor32": lambda x: np.floor(x.astype(np.float32))}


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
