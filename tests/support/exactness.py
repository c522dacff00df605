"""What "exact" means, stated apart from the package's own comparison."""

import numpy as np

SCORER = 1e-12
ONNX = 1e-7
FLOAT32 = 1e-5


def assert_exact(actual, expected, tolerance=SCORER):
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape
    assert expected.size > 0
    differs = actual != expected
    errors = np.abs(actual[differs] - expected[differs]) / np.maximum(1, np.abs(expected[differs]))
    assert errors.max(initial=0) <= tolerance
