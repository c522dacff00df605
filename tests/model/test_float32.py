import numpy as np

from gbdtlr_export.model import float32


def test_thresholds_are_exact_at_their_neighbours():
    bits = np.random.default_rng(0).integers(2**32, size=20_000, dtype=np.uint32)
    ends = np.array([0, -0.0, 1e-45, -1e-45, 1, -float32.LARGEST], np.float32)
    at_most = np.append(bits.view(np.float32), ends)
    at_most = at_most[np.isfinite(at_most)]
    threshold = float32.threshold(at_most)
    assert (threshold.astype(np.float32) == at_most).all()
    assert (np.nextafter(threshold, np.inf).astype(np.float32) > at_most).all()

    first = float32.first_rounding_to(at_most)
    assert (first.astype(np.float32) == at_most).all()
    assert (float32.rounded(np.nextafter(first, -np.inf)) < at_most).all()


def test_floor_is_the_largest_float32_not_above():
    values = np.random.default_rng(0).normal(size=1000)
    floor = float32.floor(values)
    assert ((floor <= values) & (np.nextafter(floor, np.float32(np.inf)) > values)).all()
