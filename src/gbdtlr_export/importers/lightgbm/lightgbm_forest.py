"""LightGBM's trees as a `Forest`: its rules for zero, missing values and category codes."""

from functools import cache
from typing import Any

import numpy as np

from gbdtlr_export.importers.category_codes import codes_by_column
from gbdtlr_export.importers.lightgbm.category_columns import known_codes
from gbdtlr_export.importers.lightgbm.text_format import ModelText, TextTree
from gbdtlr_export.model import Feature, Forest, ForestBuilder, Tree, float32
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.checks import require
from gbdtlr_export.model.codes import code_intervals

# LightGBM reads every value no further from zero than this as zero.
LARGEST_ZERO = float(np.float32(1e-35))
_ZEROS = np.array([[-LARGEST_ZERO, LARGEST_ZERO]])
# A split's `decision_type` is two flags, and above them which values are missing.
_IS_CATEGORICAL, _DEFAULT_LEFT, _MISSING_SHIFT = 1, 2, 2
_NOTHING_IS_MISSING, _ZERO_IS_MISSING = 0, 1


def read_forest(text: ModelText, rounds_to_float32: bool) -> tuple[Forest, list[Array]]:
    """The forest, and each tree's leaf values."""
    builder = ForestBuilder()
    codes = codes_by_column(pair for tree in text.trees for pair in _sets_of(tree).values())
    codes = {at: np.union1d(found, known_codes(text.infos[at])) for at, found in codes.items()}
    if rounds_to_float32:  # after which no value is a code that float32 lacks
        codes = {column: found[float32.rounded(found) == found] for column, found in codes.items()}

    def spans(exact: Array) -> Array:
        return float32.intervals(*exact.T) if rounds_to_float32 else exact

    @cache
    def feature_of(column: int, is_set: bool, zero_is_missing: bool) -> int:
        if is_set:
            feature = Feature.of_intervals(column, spans(code_intervals(codes[column], "truncate")))
        else:
            feature = Feature.number(column, spans(_ZEROS) if zero_is_missing else ())
        return builder.add_feature(feature)

    values = []
    for tree in text.trees:
        is_set = tree.decision_type & _IS_CATEGORICAL != 0
        zeros = (tree.decision_type >> _MISSING_SHIFT == _ZERO_IS_MISSING) & ~is_set
        features = list(map(feature_of, tree.feature.tolist(), is_set.tolist(), zeros.tolist()))
        leaves = builder.add_tree(_by_node(tree, features, codes, rounds_to_float32))
        require(len(leaves) == len(tree.values), "a tree has nodes that its root does not reach")
        values.append(tree.values[leaves - len(features)])
    return builder.build(), values


def _by_node(
    tree: TextTree, features: list[int], codes: dict[int, Array], rounds_to_float32: bool
) -> Tree:
    """The tree with its splits as the first nodes, and its leaves after them."""
    splits, kinds = len(features), tree.decision_type
    is_set = kinds & _IS_CATEGORICAL != 0

    def padded(by_split: Any, filler: Any = 0) -> Array:
        return np.concatenate((by_split, np.full(splits + 1, filler)))

    beside_zero = np.where(tree.threshold < 0, np.nextafter(-LARGEST_ZERO, -1), LARGEST_ZERO)
    threshold = np.where(np.abs(tree.threshold) <= LARGEST_ZERO, beside_zero, tree.threshold)
    nan_is_zero = kinds >> _MISSING_SHIFT == _NOTHING_IS_MISSING
    missing_left = np.where(nan_is_zero, threshold > 0, kinds & _DEFAULT_LEFT != 0)
    if rounds_to_float32:
        threshold = float32.last_rounding_to(float32.floor(threshold))
    members = {
        split: np.flatnonzero(np.isin(codes[column], listed))
        for split, (column, listed) in _sets_of(tree).items()
    }
    return Tree(
        left=padded(np.where(tree.left < 0, splits + ~tree.left, tree.left), -1),
        right=padded(np.where(tree.right < 0, splits + ~tree.right, tree.right), -1),
        feature=padded(features),
        threshold=padded(np.where(is_set, 0.0, threshold)),
        missing_left=padded(missing_left & ~is_set, False),
        leaf_ids=np.arange(-splits, splits + 1),
        members=members,
        gains=padded(tree.gains),
        leaf_counts=np.append(np.zeros(splits), tree.counts),
    )


def _sets_of(tree: TextTree) -> dict[int, tuple[int, Array]]:
    """Each categorical split's column and codes. Its `threshold` is the number of its set."""
    splits = np.flatnonzero(tree.decision_type & _IS_CATEGORICAL).tolist()
    return {at: (int(tree.feature[at]), tree.sets[int(tree.threshold[at])]) for at in splits}
