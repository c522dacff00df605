"""Telling a rolled-up log, whose weights are counts, from rows with importance weights."""

import numpy as np
from scipy.special import bdtrc

from gbdtlr_export.measures.metrics import ratio
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.patterns import (
    COPIES_MIX_BELOW,
    Patterns,
    class_divisors,
    firsts_of,
)


def observation_counts(patterns: Patterns, weights: Array) -> Array | None:
    """The weights as counts of independent observations, or None if that is not what they are."""
    counts = _as_multiples(weights, patterns.rows.labels)
    if counts is None or patterns.mixing(counts) < COPIES_MIX_BELOW:
        return None
    is_rolled_up = has_a_row_per_label(patterns, weights) or _grow_with_traffic(patterns, counts)
    return counts if is_rolled_up else None


def has_a_row_per_label(patterns: Patterns, weights: Array) -> bool:
    """Whether patterns have their labels more evenly than independent rows would.

    A log rolled up by day has several rows of each label in a pattern, but hardly ever more of a
    rare class than of the commonest. Independent rows often do.
    """
    if patterns.with_label.max() + 1 == len(weights):
        return bool(patterns.is_mixed.any())
    if not _vary(patterns, weights):
        return False
    labels = patterns.rows.labels
    first, second = np.argsort(-np.bincount(labels, weights))[:2]
    common, rare = patterns.total(labels == first), patterns.total(labels == second)
    is_repeated = common + rare > 1
    rare, sizes = rare[is_repeated], (common + rare)[is_repeated].astype(np.int64)
    expected = bdtrc(sizes // 2, sizes, ratio(rare.sum(), sizes.sum())).sum()  # the binomial tail
    return bool((2 * rare > sizes).sum() < min(expected / 2, expected - 3 * np.sqrt(expected)))


def _grow_with_traffic(patterns: Patterns, counts: Array) -> bool:
    """Whether the counts are those of a sparse log that was rolled up by, say, day.

    There a busy pattern has both more rows and larger counts, which vary from row to row, and the
    rare class has the smaller counts. Importance weights do not show all three signs.
    """
    is_rare = patterns.is_rare
    sizes, common = patterns.total(~is_rare)[patterns.of_row[~is_rare]], counts[~is_rare]
    if not (_vary(patterns, counts) and np.ptp(sizes) and counts[is_rare].mean() < common.mean()):
        return False
    return bool(np.corrcoef(sizes, np.log(common))[0, 1] > max(0.1, 4 / np.sqrt(len(sizes))))


def _vary(patterns: Patterns, weights: Array) -> bool:
    """Whether rows that are otherwise identical often differ in weight, as counts would."""
    firsts = firsts_of(patterns.with_label)
    differing = (weights != weights[firsts][patterns.with_label]).sum()
    return bool(differing > (len(weights) - len(firsts)) / 4)


def _as_multiples(weights: Array, labels: Array) -> Array | None:
    """The weights as whole numbers, if each class's are multiples of one unit."""
    if (weights % 1).any():
        weights = weights.copy()
        for label in np.unique(labels):
            distinct = np.unique(weights[labels == label])
            weights[labels == label] /= np.diff(distinct, prepend=0).min()
    if weights.sum() > 2**53 or not np.allclose(weights, weights.round(), rtol=0, atol=1e-3):
        return None
    counts = weights.round().astype(np.int64)
    return np.asarray(counts // class_divisors(counts, labels))
