"""The trees, as flat arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbdtlr_export.lazy import lazy
from gbdtlr_export.model.arrays import Array, are_offsets, freeze, owners_of
from gbdtlr_export.model.checks import LARGEST_FACTOR, require, require_within_limit
from gbdtlr_export.model.features import Feature

ROUTING_ARRAYS = {
    "split_offsets": "<i8",
    "feature": "<i4",
    "threshold": "<f8",
    "missing_left": "bool",
    "unseen_left": "bool",
    "member_offsets": "<i8",
    "members": "<i4",
    "left": "<i4",
    "right": "<i4",
    "leaf_ids": "<i4",
}
STATISTIC_ARRAYS = {"gains": "<f8", "leaf_counts": "<f8"}
# Arrays by split and by leaf that hold no node numbers, and so can be copied when nodes move.
SPLIT_VALUES = ("feature", "threshold", "missing_left", "unseen_left", "gains")
LEAF_VALUES = ("leaf_ids", "leaf_counts")


class Spans(NamedTuple):
    """For each split: leaves `first:middle` lie to its left, and `middle:end` to its right."""

    first: Array
    middle: Array
    end: Array


@dataclass(frozen=True, eq=False)
class Forest:
    """Binary trees, numbered through the whole forest: splits in pre-order, leaves left to right.

    A missing value goes left if `missing_left`. Otherwise a number goes left if it is at most
    `threshold`, a category if it is among the split's members, an unseen one if `unseen_left`.

    Attributes
    ----------
    split_offsets : (trees + 1,)
        Tree `t` has the splits `split_offsets[t]:split_offsets[t + 1]`, and one leaf more.
    feature, threshold, missing_left, unseen_left : (splits,)
    member_offsets : (splits + 1,)
        Split `s` has the ascending categories `members[member_offsets[s]:member_offsets[s + 1]]`.
    left, right : (splits,)
        Each child's split number or, if negative, `~leaf` for its leaf number.
    leaf_ids : (leaves,)
        Each leaf's number in the training library.
    gains : (splits,)
    leaf_counts : (leaves,)
        The training library's split gains, and the training rows in each leaf: their count, or
        their sum of weights or of hessians. They are zero if unknown, and affect no score.
    """

    features: tuple[Feature, ...]
    split_offsets: Array
    feature: Array
    threshold: Array
    missing_left: Array
    unseen_left: Array
    member_offsets: Array
    members: Array
    left: Array
    right: Array
    leaf_ids: Array
    gains: Array
    leaf_counts: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "features", tuple(self.features))
        for name, dtype in (ROUTING_ARRAYS | STATISTIC_ARRAYS).items():
            freeze(self, name, dtype)
            require(getattr(self, name).ndim == 1, f"{name} is not a flat array")
        require_within_limit("features", len(self.features))
        require_within_limit("trees", self.tree_count)
        require_within_limit("splits", self.split_count)
        self._check_lengths()
        self._check_splits()
        self._check_shape()
        self._check_leaves()

    @property
    def tree_count(self) -> int:
        return len(self.split_offsets) - 1

    @property
    def split_count(self) -> int:
        return len(self.feature)

    @property
    def leaf_count(self) -> int:
        return self.split_count + self.tree_count

    @lazy
    def leaf_offsets(self) -> Array:
        """Tree `t` has the leaves `leaf_offsets[t]:leaf_offsets[t + 1]`."""
        return self.split_offsets + np.arange(self.tree_count + 1)

    @lazy
    def one_hot_order(self) -> Array:
        """The leaves by tree and then by leaf id, as a `OneHotEncoder` puts their columns."""
        return np.lexsort((self.leaf_ids, owners_of(self.leaf_offsets)))

    @lazy
    def roots(self) -> Array:
        """Each tree's root: a split, or `~leaf` for a tree that is a single leaf."""
        has_splits = np.diff(self.split_offsets) > 0
        return np.where(has_splits, self.split_offsets[:-1], ~self.leaf_offsets[:-1])

    @lazy
    def spans(self) -> Spans:
        first = _outermost_leaves(self.left)
        middle = np.where(self.right < 0, ~self.right, first[np.maximum(self.right, 0)])
        return Spans(first, middle, _outermost_leaves(self.right) + 1)

    @lazy
    def depths(self) -> Array:
        """How many splits lie above each split."""
        splits = np.arange(self.split_count)
        # In pre-order, a split's ancestors are the earlier splits whose subtrees have not ended.
        past_subtree = splits + self.spans.end - self.spans.first - 1
        return splits - np.cumsum(np.bincount(past_subtree, minlength=self.split_count))[splits]

    @lazy
    def split_columns(self) -> Array:
        """The column of the extended rows that each split reads."""
        return np.array([feature.column for feature in self.features], np.int64)[self.feature]

    def feature_of(self, split: int) -> Feature:
        return self.features[int(self.feature[split])]

    def members_of(self, split: int) -> Array:
        return self.members[self.member_offsets[split] : self.member_offsets[split + 1]]

    def left_slots(self, split: int) -> Array:
        """Which slots of a categorical split's feature go left."""
        left = np.zeros(self.feature_of(split).size + 2, bool)
        left[self.members_of(split)] = True
        left[-2:] = self.unseen_left[split], self.missing_left[split]
        return left

    def goes_left(self, split: int, values: Array) -> Array:
        """Which of these encoded float64 values of the split's column go left."""
        feature = self.feature_of(split)
        if feature.is_categorical:
            return np.asarray(self.left_slots(split)[feature.slots(values)])
        left: Array = values <= self.threshold[split]
        return np.where(feature.is_missing(values), self.missing_left[split], left)

    def _check_lengths(self) -> None:
        require(are_offsets(self.split_offsets, self.split_count), "trees do not cover the splits")
        require(self.tree_count > 0, "it has no trees")
        for name in (*SPLIT_VALUES, "left", "right"):
            require(len(getattr(self, name)) == self.split_count, f"{name} is not one per split")
        for name in LEAF_VALUES:
            require(len(getattr(self, name)) == self.leaf_count, f"{name} is not one per leaf")
        require(len(self.member_offsets) == self.split_count + 1, "sets are not one per split")
        require(
            are_offsets(self.member_offsets, len(self.members)), "sets do not cover the members"
        )

    def _check_splits(self) -> None:
        in_range = (self.feature >= 0) & (self.feature < len(self.features))
        require(in_range.all(), "a split reads a feature that is not there")
        self._blank_unused_fields()
        require(not np.isnan(self.threshold).any(), "a threshold is NaN")
        owners = owners_of(self.member_offsets)
        sizes = np.array([feature.size for feature in self.features], dtype=np.int64)
        known = (self.members >= 0) & (self.members < sizes[self.feature[owners]])
        require(known.all(), "a set holds a category that is not there")
        ascending = (np.diff(self.members) > 0) | (np.diff(owners) > 0)
        require(ascending.all(), "a set's categories are not ascending")

    def _blank_unused_fields(self) -> None:
        """Zero what a split's kind ignores, so that models that route alike have the same id."""
        is_set = np.array([feature.is_categorical for feature in self.features], bool)[self.feature]
        # Adding zero turns -0.0 into 0.0.
        object.__setattr__(self, "threshold", np.where(is_set, 0.0, self.threshold + 0.0))
        object.__setattr__(self, "unseen_left", self.unseen_left & is_set)
        self.threshold.flags.writeable = self.unseen_left.flags.writeable = False

    def _check_leaves(self) -> None:
        keys = np.sort((owners_of(self.leaf_offsets) << 32) + self.leaf_ids)
        distinct = (self.leaf_ids >= 0).all() and (keys[1:] > keys[:-1]).all()
        require(distinct, "a tree's leaf ids are negative or repeated")
        finite = np.isfinite(self.gains).all()
        counted = (self.leaf_counts >= 0) & (self.leaf_counts <= LARGEST_FACTOR)
        require(finite and counted.all(), "a gain or a leaf count is out of range")

    def _check_shape(self) -> None:
        splits = np.arange(self.split_count)
        for child in (self.left, self.right):
            onward = ((child > splits) & (child < self.split_count)) | (child < 0)
            require(onward.all(), "a child is out of range or closes a cycle")
        # If each split's two children cover its leaves without a gap, and each root covers its
        # tree's leaves, then no node can have two parents, have none, or be out of order.
        first, middle, end = self.spans
        left_end = np.where(self.left < 0, ~self.left.astype(np.int64) + 1, end[self.left.clip(0)])
        grown = np.flatnonzero(self.roots >= 0)
        require(
            (left_end == middle).all()
            and ((self.left < 0) | (self.left == splits + 1)).all()
            and ((self.right < 0) | (self.right == splits + middle - first)).all()
            and (first[self.roots[grown]] == self.leaf_offsets[grown]).all()
            and (end[self.roots[grown]] == self.leaf_offsets[grown + 1]).all(),
            "its nodes do not form trees in pre-order",
        )


def _outermost_leaves(child: Array) -> Array:
    """The leaf that each split reaches by always taking this child."""
    reached = child.astype(np.int64)
    while len(pending := np.flatnonzero(reached >= 0)):
        reached[pending] = reached[reached[pending]]  # pointer jumping
    return ~reached
