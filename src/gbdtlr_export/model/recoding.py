"""Rewriting trees that were trained on encoded categories, so that they read the raw ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gbdtlr_export.model.arrays import Array, grouped, joined, offsets_of, owners_of
from gbdtlr_export.model.features import Feature
from gbdtlr_export.model.forest import LEAF_VALUES, SPLIT_VALUES, Forest


@dataclass(frozen=True)
class Recoding:
    """An encoding of a categorical column as numbers, such as ordinal codes or target statistics.

    Attributes
    ----------
    feature
        The categorical feature of the real column.
    shown : (feature.size + 2,)
        The number that the trees were trained on for each slot: the categories, unseen, missing.
    """

    feature: Feature
    shown: Array

    def show(self, values: Array) -> Array:
        """The numbers that the trees see for encoded values of the real column."""
        return np.take(self.shown, self.feature.slots(values))


def recode(forest: Forest, sources: Sequence[int | Recoding]) -> Forest:
    """The same trees, reading a schema's columns in place of their training matrix's.

    `sources` says, for each column that the forest reads now, where it came from: the position of
    a numeric column, or a `Recoding`. Every split on a recoded input becomes a category set.
    """
    features = []
    sets = [forest.members_of(split) for split in range(forest.split_count)]
    unseen_left, missing_left = forest.unseen_left.copy(), forest.missing_left.copy()
    by_feature = grouped(forest.feature, len(forest.features))
    for feature, splits in zip(forest.features, by_feature, strict=True):
        source = sources[feature.column]
        if not isinstance(source, Recoding):
            features.append(replace(feature, column=int(source)))
            continue
        features.append(source.feature)
        shown, slot_of = np.unique(np.asarray(source.shown, np.float64), return_inverse=True)
        for split in splits.tolist():
            left = forest.goes_left(split, shown)[slot_of]
            sets[split] = np.flatnonzero(left[:-2])
            unseen_left[split], missing_left[split] = left[-2:]
    return replace(
        forest,
        features=tuple(features),
        unseen_left=unseen_left,
        missing_left=missing_left,
        member_offsets=offsets_of([len(members) for members in sets]),
        members=joined(sets),
    )


def mirrored(forest: Forest, flags: Array) -> tuple[Forest, Array]:
    """The forest with the flagged splits' children exchanged, and the old number of each leaf."""
    at = np.flatnonzero(flags)
    first, middle, end = (bound[at] for bound in forest.spans)
    lefts, rights = middle - first, end - middle  # in leaves; a subtree has one split fewer

    def renumbered(count: int, start: Array, left: Array, right: Array) -> Array:
        """Each left run moves past the right one that follows it, which moves back."""
        steps = np.zeros(count + 1, np.int64)
        np.add.at(steps, start, right)
        np.add.at(steps, start + left, -right - left)
        np.add.at(steps, start + left + right, left)
        return np.asarray(np.arange(count) + steps[:-1].cumsum())

    new_splits = renumbered(forest.split_count, at + 1, lefts - 1, rights - 1)
    new_leaves = renumbered(forest.leaf_count, first, lefts, rights)
    splits, leaves = new_splits.argsort(), new_leaves.argsort()
    # A child `~leaf` indexes this from its end.
    new_nodes = np.append(new_splits, ~new_leaves[::-1])
    by_new_split = new_splits[owners_of(forest.member_offsets)].argsort(kind="stable")
    return replace(
        forest,
        left=new_nodes[np.where(flags, forest.right, forest.left)[splits]],
        right=new_nodes[np.where(flags, forest.left, forest.right)[splits]],
        member_offsets=offsets_of(np.diff(forest.member_offsets)[splits]),
        members=forest.members[by_new_split],
        **{name: getattr(forest, name)[splits] for name in SPLIT_VALUES},
        **{name: getattr(forest, name)[leaves] for name in LEAF_VALUES},
    ), leaves
