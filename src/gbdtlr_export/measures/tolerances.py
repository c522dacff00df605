"""How near a back end's scores must be to those that it is held against."""

import numpy as np

from gbdtlr_export.model.arrays import Array

SCORER_TOLERANCE, ONNX_TOLERANCE, FLOAT32_TOLERANCE = 1e-12, 1e-7, 1e-5


def largest_error(found: Array, expected: Array) -> float:
    """The largest `|a - b| / max(1, |b|)`. NaN, or another shape, is infinitely wrong."""
    found, expected = (np.column_stack([scores]) for scores in (found, expected))
    if found.shape != expected.shape:
        return np.inf
    with np.errstate(all="ignore"):
        errors = np.abs(found - expected) / np.maximum(1, np.abs(expected))
    errors[np.isnan(errors)] = np.inf
    return float(errors[found != expected].max(initial=0))
