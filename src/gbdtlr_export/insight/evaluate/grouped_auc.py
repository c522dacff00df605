"""The AUC within each of any number of groups, such as users or requests."""

import numpy as np

from gbdtlr_export.model.arrays import Array


def group_areas(in_class: Array, scores: Array, weights: Array | None, groups: Array) -> Array:
    """Each group's AUC, or NaN if it lacks a positive or a negative. Groups count from 0."""
    if not len(scores):
        return np.empty(0)
    levels, ranks = np.unique(scores, return_inverse=True)
    # A tie is the rows of one group that have one score. They ascend by group, then by score.
    keys, ties = np.unique(groups * len(levels) + ranks, return_inverse=True)
    owners, sizes = keys // len(levels), 1.0 if weights is None else weights
    positives, negatives = (np.bincount(ties, sizes * side) for side in (in_class, ~in_class))
    totals = np.bincount(owners, negatives)
    pairs = np.bincount(owners, positives) * totals
    # As shares of their group, so that a heavy group does not round away the light ones after it.
    shares = negatives / np.where(totals > 0, totals, 1)[owners]
    below = np.cumsum(shares) - shares
    beaten = below - below[owners.searchsorted(owners)] + shares / 2
    won = np.bincount(owners, positives * beaten) * totals
    return np.asarray(won / np.where(pairs > 0, pairs, np.nan))
