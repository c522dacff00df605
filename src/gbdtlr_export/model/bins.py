"""Bins: the groups of categories that a model cannot tell apart.

A vocabulary may hold a million categories where the splits make only a few dozen distinctions.
Back ends look up a value's bin once, and state each split and weight for bins, not categories.
"""

from typing import NamedTuple

import numpy as np

from gbdtlr_export.model.arrays import Array, offsets_of
from gbdtlr_export.model.features import Feature
from gbdtlr_export.model.forest import Forest

_SPLITS_AT_ONCE = 1024  # bounds memory, at one bit for each split and category


class LeftSlots(NamedTuple):
    """What some splits on one categorical feature send left: split `splits[i]` sends `slots[i]`.

    The splits are counted from 0, in the order in which they were given, and `splits` ascends.
    """

    splits: Array
    slots: Array

    @classmethod
    def of(cls, forest: Forest, feature: Feature, splits: Array) -> "LeftSlots":
        starts = forest.member_offsets[splits]
        sizes = forest.member_offsets[splits + 1] - starts
        offsets = offsets_of(sizes)
        members = forest.members[(starts - offsets[:-1]).repeat(sizes) + np.arange(offsets[-1])]
        unseen = forest.unseen_left[splits].nonzero()[0]
        missing = forest.missing_left[splits].nonzero()[0]
        last = np.array([feature.size, feature.size + 1]).repeat([len(unseen), len(missing)])
        owners = np.concatenate((np.arange(len(splits)).repeat(sizes), unseen, missing))
        order = owners.argsort(kind="stable")
        return cls(owners[order], np.concatenate((members, last))[order])


def category_bins(feature: Feature, left: LeftSlots, weights: Array | None = None) -> Array:
    """The bin of each of a categorical feature's slots: its categories, unseen, missing.

    Two slots are in one bin if each split sends them the same way and, given `weights` of shape
    (slots, outputs), they weigh the same. Bins are numbered without gaps, and the unseen slot is
    in bin 0.
    """
    bins = np.zeros(feature.size + 2, np.int64)
    if weights is not None:
        bins = _number_rows(weights + 0.0)  # adding zero turns -0.0 into 0.0
    start = 0
    while start < len(left.splits):
        first = left.splits[start]
        stop = left.splits.searchsorted(first + _SPLITS_AT_ONCE)
        _refine(bins, left.splits[start:stop] - first, left.slots[start:stop])
        start = stop
    gapless = (np.bincount(bins) > 0).cumsum()
    numbers: Array = (gapless - gapless[bins[feature.size]]) % gapless[-1]
    return numbers.take(bins)


def _refine(bins: Array, splits: Array, slots: Array) -> None:
    """Give new bins to the slots that go left, by their old bin and the splits that send them."""
    row_of = np.zeros(len(bins), np.int64)
    row_of[slots] = 1
    moved = row_of.nonzero()[0]
    row_of[moved] = np.arange(len(moved))
    # A row has a bit for each split, and then a word for the old bin.
    words = splits[-1] // 64 + 2
    rows = np.zeros((len(moved), words), np.int64)
    np.add.at(rows.ravel(), row_of[slots] * words + (splits >> 6), 1 << (splits & 63))
    rows[:, -1] = bins[moved]
    bins[moved] = bins.max() + 1 + _number_rows(rows)


def _number_rows(matrix: Array) -> Array:
    """A number for each row of a contiguous matrix, which rows with equal bytes have in common."""
    as_bytes = matrix.view(f"V{matrix.shape[1] * matrix.itemsize}").ravel()
    return np.unique(as_bytes, return_inverse=True)[1]
