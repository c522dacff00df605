"""Symmetric trees, such as CatBoost's: full ones, whose splits of each depth all make one test."""

import numpy as np

from gbdtlr_export.model.arrays import Array, owners_of
from gbdtlr_export.model.forest import Forest


def symmetric_trees(forest: Forest) -> Array:
    """(trees,): whether each is symmetric. Its first splits then hold its tests, from the root."""
    tree, sizes = owners_of(forest.split_offsets), np.diff(forest.member_offsets)
    leaves = np.diff(forest.leaf_offsets)
    first = forest.split_offsets[tree] + forest.depths  # of its depth, if the tree is full
    differs = np.exp2(forest.depths.clip(max=62) + 1) > leaves[tree]
    for values in (
        forest.feature,
        forest.threshold,
        forest.missing_left,
        forest.unseen_left,
        sizes,
    ):
        differs |= values != values[first]
    owners = owners_of(forest.member_offsets)
    members = np.flatnonzero(~differs[owners])
    owners = owners[members]
    theirs = members - forest.member_offsets[owners] + forest.member_offsets[first[owners]]
    differs[owners[forest.members[members] != forest.members[theirs]]] = True
    return np.asarray(np.bincount(tree[differs], minlength=forest.tree_count) == 0)
