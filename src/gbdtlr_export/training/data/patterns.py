"""Covariate patterns: the sets of rows whose features, groups and times are identical."""

import numpy as np

from gbdtlr_export.lazy import lazy
from gbdtlr_export.model.arrays import Array, owners_of
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.data.sparse_values import SparseValues

COPIES_MIX_BELOW, INDEPENDENT_ROWS_MIX_ABOVE = 0.25, 0.6
"""Bounds on `Patterns.mixing`, which is 0 for copies and near 1 for independent rows."""

_ROWS_FOR_A_DIVISOR = 30  # so many counts have no common divisor by chance


class Patterns:
    """Some rows, and in `of_row` the number of each one's pattern.

    A row is *common* if it is of the commonest class, and otherwise *rare*, as a click is.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows, self.of_row = rows, renumbered(_hashes(rows))
        self.count = int(self.of_row.max()) + 1

    def total(self, amounts: Array) -> Array:
        """Each pattern's sum of the rows' amounts."""
        return np.bincount(self.of_row, amounts)

    @lazy
    def with_label(self) -> Array:
        """A number for each row, equal for rows that have the same pattern and label."""
        return renumbered(self.of_row * len(self.rows.classes) + self.rows.labels)

    @lazy
    def is_mixed(self) -> Array:
        """Whether each pattern occurs with more than one label."""
        return np.bincount(self.of_row[firsts_of(self.with_label)]) > 1

    @lazy
    def common_class(self) -> int:
        """Found among distinct rows, so that over-sampling does not change it."""
        firsts = firsts_of(self.with_label)
        weights = None if self.rows.weights is None else self.rows.weights[firsts]
        return int(np.bincount(self.rows.labels[firsts], weights).argmax())

    @lazy
    def is_rare(self) -> Array:
        return np.not_equal(self.rows.labels, self.common_class)

    @lazy
    def is_unlikely_to_recur(self) -> Array:
        """Whether a pattern would seldom occur again, were the columns drawn independently."""
        firsts, log_expected = firsts_of(self.of_row), np.full(self.count, np.log(self.count))
        if isinstance(self.rows.values, SparseValues):
            log_expected += _sparse_log_chances(self.rows.values[firsts])
        else:
            for column in self.rows.values.T:
                log_expected += _log_shares(column[firsts], column[firsts], self.count)
        return np.asarray(log_expected < np.log(0.5))

    def mixing(self, counts: Array, among: Array | bool = True) -> float:
        """How many patterns with a rare row are mixed, over how many would be by chance.

        Each row stands for `counts` observations. A pattern of one observation says nothing.
        """
        sizes = self.total(counts)
        chosen = among & (sizes > 1) & (self.total(self.is_rare) > 0)
        rates = np.bincount(self.rows.labels, counts) / counts.sum()
        all_common = rates[self.common_class] ** sizes[chosen]
        unmixed = sum(rate ** sizes[chosen] for rate in rates)
        expected = ((1 - unmixed) / (1 - all_common)).sum()
        return float(self.is_mixed[chosen].sum() / expected) if expected else 0.0


def class_divisors(counts: Array, labels: Array) -> Array:
    """For each count, the greatest common divisor of its class; of all, if the class is small."""
    divisors = np.ones(len(counts), np.int64)
    for chosen in (np.ones(len(counts), bool), *(labels == label for label in np.unique(labels))):
        if chosen.sum() >= _ROWS_FOR_A_DIVISOR:
            divisors[chosen] = np.gcd.reduce(counts[chosen])
    return divisors


def renumbered(keys: Array) -> Array:
    """The keys as 0, 1, 2, ..., equal where they were."""
    return np.unique(keys, return_inverse=True)[1]


def firsts_of(numbers: Array) -> Array:
    """Where each of 0, 1, 2, ... first occurs."""
    return np.unique(numbers, return_index=True)[1]


def _log_shares(keys: Array, values: Array, patterns: int) -> Array:
    """For each value, the log of the share of patterns that have its key."""
    _, which, uses = np.unique(keys, return_inverse=True, return_counts=True)
    # A fraction that only one pattern has is a measurement, which does not recur.
    is_measured = (uses[which] == 1) & (np.floor(values) < values)
    return np.asarray(np.log(np.where(is_measured, 0.01, uses[which]) / patterns))


def _sparse_log_chances(values: SparseValues) -> Array:
    """For each row, the sum of `_log_shares` over all columns, with no visit to a zero."""
    matrix, count = values.matrix(), len(values)
    filled = np.bincount(matrix.indices, minlength=matrix.shape[1])
    of_zero = np.log((count - filled).clip(1) / count)
    gains = _log_shares(_entry_hashes(values), matrix.data, count) - of_zero[matrix.indices]
    return np.asarray(of_zero.sum() + np.bincount(owners_of(matrix.indptr), gains, count))


def _hashes(rows: Rows) -> Array:
    hashes = (np.zeros(len(rows)) if rows.groups is None else rows.groups).astype(np.uint64)
    if rows.times is not None:
        _mix(hashes, rows.times.astype(np.float64))
    if isinstance(rows.values, SparseValues):
        _mix(hashes, np.zeros(len(rows)))
        np.add.at(hashes, owners_of(rows.values.matrix().indptr), _entry_hashes(rows.values))
    else:
        for column in rows.values.T:
            _mix(hashes, column)
    return hashes


def _entry_hashes(values: SparseValues) -> Array:
    """A hash of each stored value and its column."""
    matrix = values.matrix()
    hashes = matrix.indices.astype(np.uint64)
    for _ in range(2):  # A row's are added up, so each must be well mixed by itself.
        _mix(hashes, matrix.data)
    return np.asarray(hashes)


def _mix(hashes: Array, values: Array) -> None:
    # The same bits for every NaN, and for both zeros.
    bits = np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)
    for part in (bits >> np.uint64(32), bits):
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= (hashes >> np.uint64(32)) ^ part
