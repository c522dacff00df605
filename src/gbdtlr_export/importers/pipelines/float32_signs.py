"""Signs that a `StandardScaler`, which does not record its input's type, was given float32.

They only ever lead to a request for an example. No score rests on them.
"""

from collections.abc import Sequence

import numpy as np

from gbdtlr_export.importers import float32
from gbdtlr_export.importers.pipelines.cells import cells_of, intervals_of
from gbdtlr_export.importers.pipelines.traces import Trace, applied
from gbdtlr_export.model import Forest
from gbdtlr_export.model.arrays import Array, grouped

# Chance gives float64 columns this much evidence in well under one pipeline in a thousand.
_SPARE_BITS, _MISSED_NEIGHBOURS = 16, 16
_BITS_BY_CHANCE = 3
_ROUNDING = 1e-12


def are_means_of_float32(means: Array, counts: Array, scales: Array | None) -> bool:
    """A sum of float32 values leaves a float64's last bits unused. So do those of round numbers."""
    fractions, exponents = np.frexp(means * counts)
    kept = np.arange(53, 0, -1)[:, None]
    sums = np.ldexp(np.round(np.ldexp(fractions, kept)), exponents - kept)
    spare = (sums / counts == means).sum(axis=0) - 1
    is_round = exponents - 53 + spare >= -8
    # The mean of a column that is already centered is only rounding, which has few bits too.
    is_centered = np.abs(means) <= _ROUNDING * (1 if scales is None else scales)
    telling = np.isfinite(means) & ~is_centered & ~is_round
    return bool((spare - _BITS_BY_CHANCE)[telling].sum() >= _SPARE_BITS)


def are_cuts_of_float32(forest: Forest, in_float32: Sequence[Trace]) -> bool:
    """XGBoost cuts at training values, and float32 arithmetic cannot give every float32.

    The sign is that it can give every cut, and not the cuts' neighbours.
    """
    missed = np.zeros(2, np.int64)
    by_feature = grouped(forest.feature, len(forest.features))
    for feature, splits in zip(forest.features, by_feature, strict=True):
        trace = in_float32[feature.column]
        # The outermost thresholds may only set missing values apart.
        thresholds = np.unique(forest.threshold[splits])[1:-1]
        if len(thresholds) and not trace.up_to_lookup:
            cuts = float32.rounded(np.nextafter(thresholds, np.inf))
            wanted = np.array([cuts, float32.below(cuts)])
            ends = cells_of(trace.operations, float32.below(wanted).ravel())
            possible = applied(trace.operations, intervals_of(ends).ravel())
            missed += (~np.isin(wanted, float32.rounded(possible))).sum(axis=1)
            if missed[0]:
                return False
    return bool(missed[1] >= _MISSED_NEIGHBOURS)
