"""XGBoost's trees as a `Forest`: its rules for float32, missing values and category codes."""

from collections.abc import Collection
from functools import cache

import numpy as np

from gbdtlr_export.importers.xgboost.document import Document, DocumentTree
from gbdtlr_export.model import Feature, Forest, ForestBuilder, Tree, float32
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.codes import code_intervals


def read_forest(
    document: Document, missing: float, unstored_zeros: Collection[int]
) -> tuple[Forest, list[Array]]:
    """The forest, and each tree's leaf values."""
    builder, codes = ForestBuilder(), document.listed_codes

    @cache
    def feature_of(column: int, is_set: bool) -> int:
        absent = _missing_intervals(missing, zero_too=column in unstored_zeros)
        if not is_set:
            return builder.add_feature(Feature.number(column, absent))
        spans = code_intervals(codes[column], "floor32")
        return builder.add_feature(Feature.of_intervals(column, spans, absent))

    values = []
    for tree, weight in zip(document.trees, document.tree_weights, strict=True):
        splits = np.flatnonzero(tree.left >= 0).tolist()
        features = np.zeros(len(tree.left), np.int64)
        are_sets = (node in tree.sets for node in splits)
        features[splits] = list(map(feature_of, tree.feature[splits].tolist(), are_sets))
        leaves = builder.add_tree(_normalized(tree, features, codes))
        values.append(tree.values[leaves].astype(np.float64) * float(weight))
    return builder.build(), values


def _missing_intervals(missing: float, *, zero_too: bool) -> Array:
    """XGBoost compares a value with `missing` after rounding both."""
    rounded = float32.rounded([] if np.isnan(missing) else [missing])
    spans = float32.intervals(rounded, rounded)
    if zero_too and 0 not in rounded:
        spans = np.vstack((spans, (0.0, 0.0)))
    return np.sort(spans, axis=0)


def _normalized(tree: DocumentTree, features: Array, codes: dict[int, Array]) -> Tree:
    """XGBoost sends listed categories right, and numbers left if below the condition."""
    is_set = np.zeros(len(tree.left), bool)
    is_set[list(tree.sets)] = True
    at_most = float32.below(tree.condition)
    nothing_left = (at_most == -np.inf) & ~is_set
    swapped = (is_set | nothing_left) & (tree.left >= 0)
    threshold = np.where(nothing_left, np.inf, float32.threshold(at_most))
    return Tree(
        left=np.where(swapped, tree.right, tree.left),
        right=np.where(swapped, tree.left, tree.right),
        feature=features,
        threshold=np.where(is_set, 0.0, threshold),
        missing_left=tree.default_left != swapped,
        leaf_ids=np.arange(len(tree.left)),
        members={at: np.searchsorted(codes[tree.feature[at]], s) for at, s in tree.sets.items()},
        gains=tree.gains,
        leaf_counts=tree.hessians,
    )
