"""QuickScorer's bit vectors, already ANDed together for each bin of each feature.

A split that sends a row right rules out the leaves on its left. Whether or not the row comes to
those splits, the first leaf of a tree that remains possible is the row's own.
"""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.jit import kernel
from gbdtlr_export.jit.memory import item, put
from gbdtlr_export.jit.packing import I64, U8, U32, Packed, aligned_zeros
from gbdtlr_export.model import Forest
from gbdtlr_export.model.arrays import Array, joined, offsets_of, owners_of
from gbdtlr_export.scoring.program.splits import BinnedForest

MASK_CHUNK = 64


@dataclass(eq=False)
class Masks(Packed):
    """For each bin of each feature, a mask of `width` bytes: the leaves that stay possible.

    A tree's leaves are bits, left to right, from byte `tree_starts[tree]` of the mask. With a width
    of zero there are no masks.
    """

    width: int
    most_leaves: int
    first_masks: I64
    tree_starts: U32
    bits: U8


def _tree_starts(forest: Forest) -> Array:
    return offsets_of((np.diff(forest.leaf_offsets) + 7) // 8)


def mask_width(forest: Forest) -> int:
    used = int(_tree_starts(forest)[-1])
    return used + -used % MASK_CHUNK


def no_masks() -> Masks:
    return Masks(0, 0, np.empty(0), np.empty(0), np.empty(0))


def build_masks(binned: BinnedForest) -> Masks:
    forest = binned.forest
    width, first_masks = mask_width(forest), offsets_of(binned.bin_counts)
    tree_starts = _tree_starts(forest)[:-1]
    most_leaves = np.diff(forest.leaf_offsets).max()
    bits = aligned_zeros(first_masks[-1] * width, np.uint8)
    masks = Masks(width, most_leaves, first_masks, tree_starts, bits)
    masks.bits.fill(255)
    shift = (8 * tree_starts - forest.leaf_offsets[:-1])[owners_of(forest.split_offsets)]
    splits = _Splits(
        binned.number_count,
        binned.feature,
        binned.cut,
        binned.zero_goes_right,
        binned.set_starts(),
        joined([bits.ravel() for bits in binned.sets]),
        first_bits=forest.spans.first + shift,
        end_bits=forest.spans.middle + shift,
    )
    rule_out_leaves.load()(masks.address, splits.address)
    return masks


@dataclass(eq=False)
class _Splits(Packed):
    """The tests of a `BinnedForest`, and the bits of the leaves to the left of each split."""

    number_count: int
    feature: I64
    cut: I64
    zero_goes_right: U8
    set_starts: I64
    sets: U8
    first_bits: I64
    end_bits: I64


@kernel(Masks.numba_type(), _Splits.numba_type())
def rule_out_leaves(masks: Masks, splits: _Splits) -> None:
    """Clear each split's left leaves from the masks of the bins that it sends right."""
    for split in range(len(splits.feature)):
        feature, cut = splits.feature[split], splits.cut[split]
        first, end = splits.first_bits[split], splits.end_bits[split]
        first_mask = masks.first_masks[feature]
        for byte in range(first >> 3, (end + 7) >> 3):
            leaves = (1 << min(end - 8 * byte, 8)) - (1 << max(first - 8 * byte, 0))
            for bin_ in range(masks.first_masks[feature + 1] - first_mask):
                if feature < splits.number_count:
                    right = bin_ > cut or (bin_ == 0 and splits.zero_goes_right[split] > 0)
                else:
                    left_bins = item(splits.sets, splits.set_starts[split] + (bin_ >> 3))
                    right = (left_bins >> (bin_ & 7)) & 1 == 0
                at = (first_mask + bin_) * masks.width + byte
                put(masks.bits, at, item(masks.bits, at) & ~(leaves * right))
