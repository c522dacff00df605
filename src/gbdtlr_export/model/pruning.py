"""Dropping what cannot change a score, for back ends that need not report leaves."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from gbdtlr_export.model.arrays import Array, offsets_of, owners_of
from gbdtlr_export.model.features import Feature
from gbdtlr_export.model.forest import SPLIT_VALUES, Forest
from gbdtlr_export.model.model import Model
from gbdtlr_export.model.regression import BoostedLeaves, Regression
from gbdtlr_export.model.symmetry import symmetric_trees


def pruned(model: Model) -> Model:
    """A model with the same scores, to the bit, but other leaves and another id.

    A subtree whose leaves weigh the same becomes one leaf; trees and terms that weigh zero go.
    A symmetric tree is faster whole, so it stays so unless all its leaves weigh the same.
    """
    forest, regression = model.forest, model.regression
    weights = regression.stored_leaves
    # A split matters if the weight changes between any two neighbouring leaves below it.
    changes = offsets_of((weights[1:] != weights[:-1]).any(axis=1))
    splits = changes[forest.spans.end - 1] > changes[forest.spans.first]
    tree = owners_of(forest.split_offsets)
    splits |= symmetric_trees(forest)[tree] & splits[forest.split_offsets[tree]]
    trees = np.logical_or.reduceat(weights.any(axis=1), forest.leaf_offsets[:-1])
    trees[0] |= not trees.any()  # a forest needs a tree
    rows = regression.term_rows - regression.term_rows[0]
    term_weights = regression.weights[regression.term_rows[0] :]
    terms = np.diff(offsets_of(term_weights.any(axis=1))[rows]) > 0
    if splits.all() and trees.all() and terms.all():
        return model

    smaller, leaves = _part_of(forest, trees, splits)
    if boosted := regression.boosted:
        kept_leaves = BoostedLeaves(boosted.values[leaves], boosted.outputs[leaves])
        kept = replace(regression, boosted=kept_leaves)
    else:
        categories = len(regression.category_terms)
        kept = Regression(
            np.vstack((regression.bias, weights[leaves], term_weights[terms[owners_of(rows)]])),
            tuple(regression.category_terms[at] for at in np.flatnonzero(terms[:categories])),
            tuple(regression.numeric_terms[at] for at in np.flatnonzero(terms[categories:])),
        )
    if calibration := model.calibration:
        counts = np.diff(offsets_of(trees)[calibration.tree_offsets]).tolist()
        pairs = zip(calibration.calibrators, counts, strict=True)
        calibration = replace(calibration, calibrators=tuple(replace(c, trees=n) for c, n in pairs))
    return replace(model, forest=smaller, regression=kept, extra_trees=0, calibration=calibration)


def noticed_categories(model: Model) -> list[Array]:
    """For each column, the vocabulary positions that the model tells apart from an unseen value."""
    forest, regression = model.forest, model.regression
    none = np.empty(0, np.int64)  # one for all numeric columns, of which there may be a million
    if model.schema.is_numeric:
        return [none] * len(model.schema.columns)
    starts = offsets_of([len(column.vocabulary) for column in model.schema.columns])
    flags = np.zeros(starts[-1], bool)
    noticed = [
        flags[start:end] if start < end else none for start, end in pairwise(starts.tolist())
    ]

    def reads_vocabulary(feature: Feature) -> bool:
        return feature.rule == "vocabulary" and feature.column < len(noticed)

    for table in model.tables:
        for at, part in enumerate(table.parts):
            if reads_vocabulary(part.feature):
                digits = table.distinctions(at)
                noticed[part.feature.column] |= digits[:-2] != digits[-2]
    for term, weights in zip(regression.category_terms, regression.category_weights, strict=True):
        if reads_vocabulary(term):
            noticed[term.column] |= (weights[:-2] != weights[-2]).any(axis=1)
    # By split, the column whose vocabulary it reads; otherwise -1.
    columns = np.array([f.column if reads_vocabulary(f) else -1 for f in forest.features], int)
    columns, sizes = columns[forest.feature], np.diff(forest.member_offsets)
    # Where unseen values go right, a split's members differ from them.
    is_right = (columns >= 0) & ~forest.unseen_left
    flags[(starts[columns].repeat(sizes) + forest.members)[is_right.repeat(sizes)]] = True
    # Where they go left, so does any category that is not a member of every such split.
    for column in set(columns[forest.unseen_left].tolist()) - {-1}:
        if noticed[column].all():
            continue
        is_left = (columns == column) & forest.unseen_left
        uses = np.bincount(forest.members[is_left.repeat(sizes)], minlength=len(noticed[column]))
        noticed[column] |= uses < is_left.sum()
    return [np.flatnonzero(own) if len(own) else none for own in noticed]


def _part_of(forest: Forest, trees: Array, splits: Array) -> tuple[Forest, Array]:
    """The forest of the flagged trees and splits, and the old number of each of its leaves.

    A subtree whose splits are not flagged is replaced by its leftmost leaf.
    """
    leaves = np.union1d(forest.leaf_offsets[:-1][trees], forest.spans.middle[splits])
    renumbered = offsets_of(splits)

    def children(child: Array, first_leaf: Array) -> Array:
        is_split = (child >= 0) & splits[child.clip(0)]
        leaf = np.searchsorted(leaves, first_leaf)
        return np.where(is_split, renumbered[child.clip(0)], ~leaf)[splits]

    return Forest(
        features=forest.features,
        split_offsets=offsets_of(np.diff(renumbered[forest.split_offsets])[trees]),
        member_offsets=offsets_of(np.diff(forest.member_offsets)[splits]),
        members=forest.members[splits[owners_of(forest.member_offsets)]],
        left=children(forest.left, forest.spans.first),
        right=children(forest.right, forest.spans.middle),
        leaf_ids=forest.leaf_ids[leaves],
        leaf_counts=forest.leaf_counts[leaves],
        **{name: getattr(forest, name)[splits] for name in SPLIT_VALUES},
    ), leaves
