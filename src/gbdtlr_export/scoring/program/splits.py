"""A forest's splits as tests on small integers: each value is put in a *bin*, once for a row.

A number's bin is its rank among its feature's thresholds. Categories that no split tells apart
share a bin. The features that splits use are renumbered here: the input's numbers, then
derived numbers, then categorical ones.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Feature, Forest
from gbdtlr_export.model.arrays import Array, grouped, offsets_of
from gbdtlr_export.model.bins import LeftSlots, category_bins
from gbdtlr_export.model.checks import require_within_limit
from gbdtlr_export.model.symmetry import symmetric_trees
from gbdtlr_export.scoring.program.columns import Places
from gbdtlr_export.scoring.program.lookups import Lookups, build_lookups
from gbdtlr_export.scoring.program.thresholds import LARGEST_FIRST_BIN, Thresholds, build_thresholds

FROM_ALL, FROM_NONE, FROM_PREVIOUS = range(3)


class SetRecipe(NamedTuple):
    """How to make the bins that go right at each test of a feature, taking them in `order`.

    Each starts from whichever is `nearest`: all bins, none, or those of the test before it. The
    last makes nested sets, which ordered categories give, as cheap as thresholds. `changes` has a
    row of bits for each: the bins to add or remove.
    """

    order: Array
    nearest: Array
    changes: Array


class KeyedNumber(NamedTuple):
    """A feature that reads a derived number, and so can be binned for each key in advance."""

    feature: Feature
    thresholds: Array
    missing_bin: int

    def bins(self, values: Array) -> Array:
        ranks = 1 + self.thresholds.searchsorted(values)
        return np.where(self.feature.is_missing(values), self.missing_bin, ranks)


@dataclass(frozen=True)
class BinnedForest:
    """A forest, how values get their bins, and what each split asks of a bin.

    Attributes
    ----------
    bin_counts : (features,)
    feature, cut : (splits,)
        A number goes right if its bin exceeds `cut`. For a category, `cut` picks a row of `sets`.
    zero_goes_right : (splits,)
        Whether a split on a number also sends bin 0, for missing values, to the right.
    sets
        For each categorical feature, a row of bits for each distinct test: the bins that go left.
    """

    forest: Forest
    numbers: Thresholds
    keyed_numbers: list[KeyedNumber]
    categories: Lookups
    bin_counts: Array
    feature: Array
    cut: Array
    zero_goes_right: Array
    sets: list[Array]

    @property
    def number_count(self) -> int:
        return len(self.bin_counts) - len(self.sets)

    @lazy
    def set_recipes(self) -> list[SetRecipe]:
        return list(map(_recipe, self.sets, self.bin_counts[self.number_count :]))

    @lazy
    def symmetric_depths(self) -> Array:
        """(trees,): the levels of each symmetric tree, and -1 for any other."""
        levels = np.log2(np.diff(self.forest.leaf_offsets)).astype(np.int64)
        return np.where(symmetric_trees(self.forest), levels, -1)

    @property
    def leading_symmetric(self) -> int:
        """How many trees come before the first that is not symmetric."""
        return int(np.append(self.symmetric_depths, -1).argmin())

    def set_starts(self) -> Array:
        """(splits,): the byte at which a categorical split's bits start, were `sets` joined."""
        which = (self.feature - self.number_count).clip(0)
        widths = np.array([*(bits.shape[1] for bits in self.sets), 0])
        return np.asarray(
            offsets_of([bits.size for bits in self.sets])[which] + self.cut * widths[which]
        )


def bin_forest(forest: Forest, places: Places) -> BinnedForest:
    def group_of(index: int) -> int:
        feature = forest.features[index]
        return 2 if feature.is_categorical else int(feature.column >= places.width)

    used = sorted(np.unique(forest.feature).tolist(), key=group_of)
    renumbered = np.zeros(len(forest.features), np.int64)
    renumbered[used] = np.arange(len(used))
    feature_of = renumbered[forest.feature]

    features = [forest.features[index] for index in used]
    cut = np.empty(forest.split_count, np.int64)
    zero_goes_right = np.zeros(forest.split_count, bool)
    thresholds, missing_bins, bins_of_slots, sets, counts = [], [], [], [], []
    for feature, splits in zip(features, grouped(feature_of, len(used)), strict=True):
        if feature.is_categorical:
            bin_of_slot, left_sets = _bin_categories(forest, feature, splits)
            as_bytes = left_sets.view(f"V{left_sets.shape[1]}").ravel()
            _, firsts, cut[splits] = np.unique(as_bytes, return_index=True, return_inverse=True)
            bins_of_slots.append(bin_of_slot)
            sets.append(left_sets[firsts])
            counts.append(bin_of_slot.max() + 1)
        else:
            distinct, ranks = np.unique(forest.threshold[splits], return_inverse=True)
            cut[splits] = ranks + 1
            missing_right = ~forest.missing_left[splits]
            missing_bins.append(_bin_for_missing(ranks + 1, missing_right))
            zero_goes_right[splits] = missing_right & (missing_bins[-1] == 0)
            thresholds.append(distinct)
            counts.append(len(distinct) + 2)
    given = list(map(group_of, used)).count(0)
    numbers = build_thresholds(features[:given], thresholds[:given], missing_bins[:given], places)
    keyed = list(map(KeyedNumber, features, thresholds, missing_bins))[given:]
    categories = build_lookups(features[len(thresholds) :], bins_of_slots, places)
    bin_counts = np.array(counts, np.int64)
    return BinnedForest(
        forest, numbers, keyed, categories, bin_counts, feature_of, cut, zero_goes_right, sets
    )


def _bin_for_missing(cuts: Array, missing_right: Array) -> int:
    """A bin that every split sends the way of a missing value, as LightGBM's zero is; or else 0."""
    bin_ = int(cuts[missing_right].max(initial=0)) + 1
    return bin_ if bin_ <= cuts[~missing_right].min(initial=LARGEST_FIRST_BIN) else 0


def _recipe(left_sets: Array, bin_count: int) -> SetRecipe:
    order = np.argsort(np.bitwise_count(left_sets).sum(axis=1), kind="stable")
    left = left_sets[order]
    every_bin = np.packbits(np.ones(bin_count, bool), bitorder="little")
    previous = np.vstack((np.zeros_like(every_bin), left[:-1]))
    changes = np.stack((left, left ^ every_bin, left ^ previous))
    nearest = np.bitwise_count(changes).sum(axis=2).argmin(axis=0)
    return SetRecipe(order, nearest, changes[nearest, np.arange(len(order))])


def _bin_categories(forest: Forest, feature: Feature, splits: Array) -> tuple[Array, Array]:
    """The bin of each slot, and for each split the bins that go left, as a row of bits."""
    left = LeftSlots.of(forest, feature, splits)
    bin_of_slot = category_bins(feature, left)
    bin_count = bin_of_slot.max() + 1
    require_within_limit("splits times categories on one feature", len(splits) * bin_count)
    # One slot stands for each bin, so that each bit is added once.
    standing = np.empty(bin_count, np.int64)
    standing[bin_of_slot] = np.arange(len(bin_of_slot))
    stands = standing[bin_of_slot] == np.arange(len(bin_of_slot))
    kept = np.flatnonzero(stands[left.slots])
    bins = bin_of_slot[left.slots[kept]]
    sets = np.zeros((len(splits), (bin_count + 7) // 8), np.uint8)
    places = left.splits[kept] * sets.shape[1] + (bins >> 3)
    np.add.at(sets.ravel(), places, (1 << (bins & 7)).astype(np.uint8))
    return bin_of_slot, sets
