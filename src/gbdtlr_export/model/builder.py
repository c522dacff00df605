"""Turning trees in any node order into a `Forest`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gbdtlr_export.model.arrays import Array, joined, offsets_of
from gbdtlr_export.model.checks import require, require_within_limit
from gbdtlr_export.model.features import Feature
from gbdtlr_export.model.forest import LEAF_VALUES, SPLIT_VALUES, Forest

_JOINED_ARRAYS = (*SPLIT_VALUES, *LEAF_VALUES, "left", "right", "members")


@dataclass(frozen=True)
class Tree:
    """One tree as a library holds it: arrays by node, leaves included, with the root first.

    A node whose `left` is negative is a leaf. Nodes that the root does not reach are dropped. A
    scalar applies to every node. Fields mean what they do in `Forest`; `feature` is what
    `ForestBuilder.add_feature` returned, and `members` maps a node to its categories in any order.
    """

    left: Any
    right: Any
    feature: Any
    threshold: Any
    missing_left: Any
    leaf_ids: Any
    unseen_left: Any = False
    members: Mapping[int, Any] = field(default_factory=dict)
    gains: Any = 0.0
    leaf_counts: Any = 0.0


class ForestBuilder:
    """Collects features and trees. Given a forest as `start`, it appends to a copy of that."""

    def __init__(self, start: Forest | None = None) -> None:
        self._features: list[Feature] = []
        self._parts: dict[str, list[Any]] = {name: [] for name in _JOINED_ARRAYS}
        self._set_sizes: list[Array] = []
        self._tree_sizes: list[int] = []
        self._splits = 0
        if start is not None:
            self._features += start.features
            self._tree_sizes += np.diff(start.split_offsets).tolist()
            self._splits = start.split_count
            self._set_sizes.append(np.diff(start.member_offsets))
            for name, parts in self._parts.items():
                parts.append(getattr(start, name))

    def add_feature(self, feature: Feature) -> int:
        self._features.append(feature)
        return len(self._features) - 1

    def add_tree(self, tree: Tree) -> Array:
        """Add a tree, and return the node numbers that its leaves had, from left to right."""
        left, right = np.asarray(tree.left, np.int64), np.asarray(tree.right, np.int64)
        require(len(left) == len(right) > 0, "a tree's children are not one pair per node")
        order = np.array(_pre_order(left.tolist(), right.tolist()))
        splits, leaves = order[left[order] >= 0], order[left[order] < 0]
        require_within_limit("trees", len(self._tree_sizes) + 1)
        require_within_limit("splits", self._splits + len(splits))

        renumbered = np.empty(len(left), np.int64)
        renumbered[splits] = self._splits + np.arange(len(splits))
        renumbered[leaves] = ~(self._splits + len(self._tree_sizes) + np.arange(len(leaves)))
        self._parts["left"].append(renumbered[left[splits]])
        self._parts["right"].append(renumbered[right[splits]])
        for names, nodes in ((SPLIT_VALUES, splits), (LEAF_VALUES, leaves)):
            for name in names:
                values = np.asarray(getattr(tree, name))
                require(values.shape in ((), left.shape), f"a tree's {name} is not one per node")
                self._parts[name].append(
                    values[nodes] if values.ndim else values.repeat(len(nodes))
                )

        set_sizes = np.zeros(len(splits), np.int64)
        for place in np.flatnonzero(np.isin(splits, list(tree.members))) if tree.members else ():
            members = np.unique(np.asarray(tree.members[int(splits[place])], np.int64))
            self._parts["members"].append(members)
            set_sizes[place] = len(members)
        self._set_sizes.append(set_sizes)
        self._tree_sizes.append(len(splits))
        self._splits += len(splits)
        return np.asarray(leaves)

    def build(self) -> Forest:
        return Forest(
            features=tuple(self._features),
            split_offsets=offsets_of(self._tree_sizes),
            member_offsets=offsets_of(joined(self._set_sizes)),
            **{name: joined(parts) for name, parts in self._parts.items()},
        )


def _pre_order(left: Sequence[int], right: Sequence[int]) -> list[int]:
    order, pending, seen = [], [0], bytearray(len(left))
    while pending:
        node = pending.pop()
        require(
            0 <= node < len(left) and not seen[node], "a child is out of range or reached twice"
        )
        seen[node] = True
        order.append(node)
        if left[node] >= 0:
            pending += (right[node], left[node])
    return order
