"""Monotone constraints, restated as an order among weights.

If raising a constrained column can move a row from one leaf of a tree to another, the two leaves'
weights must stay in order. A column's bins are a tree like any other, and its slope keeps its sign.
Each term of the score is then monotone, and so is their sum, rounding included.
"""

from collections.abc import Iterator, Mapping
from itertools import product

import numpy as np

from gbdtlr_export.model import Forest
from gbdtlr_export.model.arrays import Array

Signs = Mapping[int, int]
"""+1 (rising) or -1 (falling), by column position."""

Order = Array
"""(pairs, 2): in each pair of places, the first one's weight may not exceed the second one's."""

NO_ORDER = np.empty((0, 2), np.int64)

_Box = dict[tuple[str, int], int]
"""The values that reach a node, as a bit set for each column that a split above it reads."""


def leaf_orders(forest: Forest, signs: Signs) -> list[Order]:
    """For each tree, every ordered pair of its leaves, counted from its left."""
    by_feature = [0 if f.is_categorical else signs.get(f.column, 0) for f in forest.features]
    by_split = np.array(by_feature, int)[forest.feature]
    return [_leaf_order(forest, tree, by_split) for tree in range(forest.tree_count)]


def bin_order(bins: int, sign: int) -> Order:
    """Each bin and the next."""
    return np.add.outer(np.arange(bins - 1), (0, 1)[::sign]) if sign else NO_ORDER


def put_in_order(weights: Array, precisions: Array, order: Order) -> Array:
    """Isotonic regression by pooling violators: the pair that is furthest out of order is tied."""
    weights, pools = weights.copy(), np.arange(len(weights))
    while (gaps := -np.diff(weights[order])).max(initial=0) > 0:
        lower, upper = pools[order[gaps.argmax()]]
        pools[pools == upper] = lower
        tied = pools == lower
        weights[tied] = weights[tied] @ precisions[tied] / precisions[tied].sum()
    return weights


def _leaf_order(forest: Forest, tree: int, signs: Array) -> Order:
    splits = np.arange(*forest.split_offsets[tree : tree + 2])
    if not signs[splits].any():
        return NO_ORDER
    first, end = forest.leaf_offsets[tree : tree + 2].tolist()
    probes = _probes(forest, splits)
    boxes, below = _boxes(forest, splits, probes), np.zeros((end - first,) * 2, bool)
    for split in splits[signs[splits] != 0].tolist():
        for pair in _facing_leaves(forest, split, boxes, probes):
            lower, upper = pair[:: signs[split]]
            below[lower - first, upper - first] = True
    for leaf in range(len(below)):  # Warshall's transitive closure
        below[below[:, leaf]] |= below[leaf]
    return np.argwhere(below)


def _probes(forest: Forest, splits: Array) -> Array:
    """A number from every range that these splits can tell apart, and NaN."""
    missing = [forest.feature_of(split).missing.ravel() for split in splits]
    edges = np.concatenate((forest.threshold[splits], *missing))
    with np.errstate(over="ignore"):
        return np.unique([-np.inf, np.nan, *edges, *np.nextafter(edges, np.inf)])


def _boxes(forest: Forest, splits: Array, probes: Array) -> dict[int, _Box]:
    """The box of each node of a tree, numbered like a child."""
    boxes: dict[int, _Box] = {splits.item(0): {}}
    for split in splits.tolist():
        feature, box = forest.feature_of(split), boxes[split]
        if feature.is_categorical:
            key, left = ("slots", forest.feature.item(split)), forest.left_slots(split)
        else:
            key, left = ("probes", feature.column), forest.goes_left(split, probes)
        for child, side in ((forest.left.item(split), left), (forest.right.item(split), ~left)):
            boxes[child] = box | {key: box.get(key, -1) & _bit_set(side)}
    return boxes


def _facing_leaves(
    forest: Forest, split: int, boxes: dict[int, _Box], probes: Array
) -> Iterator[tuple[int, int]]:
    """The left and right leaves between which a row moves when only this split's number changes."""
    feature = forest.feature_of(split)
    own, numbers = ("probes", feature.column), _bit_set(~feature.is_missing(probes))

    def children(node: int) -> tuple[int, ...]:
        return (node,) if node < 0 else (forest.left.item(node), forest.right.item(node))

    pending = [children(split)]
    while pending:
        left, right = pending.pop()
        a, b = boxes[left], boxes[right]
        others_meet = all(a[key] & b.get(key, -1) for key in a if key != own)
        if not (others_meet and a[own] & numbers and b[own] & numbers):
            continue
        if left < 0 and right < 0:
            yield ~left, ~right
        else:
            pending += product(children(left), children(right))


def _bit_set(flags: Array) -> int:
    return int.from_bytes(np.packbits(flags).tobytes(), "little")
