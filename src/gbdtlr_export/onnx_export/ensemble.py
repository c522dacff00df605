"""Writing `TreeEnsembleRegressor` with `BRANCH_LEQ` nodes only.

Every other kind of node gives wrong answers in some ONNX Runtime release. A test with several
cuts becomes several nodes with children in common. ONNX Runtime accepts that on two conditions: a
node is the false child of at most one parent, and a depth-first walk that takes false edges first
reaches it from that parent before any other.
"""

from collections.abc import Sequence
from math import inf

import numpy as np
from onnx import numpy_helper

from gbdtlr_export.model.arrays import Array
from gbdtlr_export.onnx_export.graph import Graph

_LONGEST_CHAIN = 32  # cuts that are tried one after another; more are bisected first
_LEAF = -1


class Ensemble:
    """Trees under construction. Nodes are numbered through all trees, and start as leaves."""

    def __init__(self) -> None:
        self._roots: list[int] = []
        # For each node: column, threshold, true child, false child, whether NaN counts as true.
        self._nodes: list[tuple[int, float, int, int, bool]] = []

    def add_tree(self) -> int:
        """Start a tree, which holds the nodes that are added from now on. Returns its root."""
        self._roots.append(len(self._nodes))
        return self.add_node()

    def add_node(self) -> int:
        self._nodes.append((_LEAF, 0.0, 0, 0, False))
        return len(self._nodes) - 1

    def split(
        self, node: int, column: int, cuts: Sequence[float], children: Sequence[int], missing: int
    ) -> None:
        """Send values up to `cuts[i]` to `children[i]`, greater ones to the last, NaN to `missing`.

        The cuts ascend. A child may be listed many times, but belongs to this split alone.
        """
        if not cuts or (missing != children[-1] and missing not in children[:-1][-1:]):
            # Only NaN passes a cut at infinity.
            last = missing if missing != children[-1] else self.add_node()
            cuts, children = [*cuts, inf], [*children, last]
        while len(cuts) > _LONGEST_CHAIN:
            half = len(cuts) // 2
            low, high = self.add_node(), self.add_node()
            self._nodes[node] = (column, cuts[half], low, high, False)
            # No value reaches the spare leaf. Without it a child would get two false edges.
            spare = self.add_node()
            self.split(low, column, cuts[: half + 1], [*children[: half + 1], spare], spare)
            node, cuts, children = high, cuts[half + 1 :], children[half + 1 :]
        for cut, child in zip(cuts[:-1], children, strict=False):
            onward = self.add_node()
            self._nodes[node] = (column, cut, child, onward, False)
            node = onward
        self._nodes[node] = (column, cuts[-1], children[-2], children[-1], missing == children[-2])

    def write(
        self, graph: Graph, matrix: str, width: int, leaves: Array, targets: Array, weights: Array
    ) -> str:
        """Add the operator. Reaching `leaves[i]` adds `weights[i]` to output `targets[i]`.

        It reads a float64 matrix and sums in float64, but returns (rows, width) float32.
        """
        column, threshold, true, false, nan_is_true = np.array(self._nodes).T
        roots = np.array(self._roots)
        tree = np.repeat(np.arange(len(roots)), np.diff(roots, append=len(column)))
        first, is_leaf = roots[tree], column == _LEAF

        unweighed = np.setdiff1d(np.flatnonzero(is_leaf), leaves)  # every leaf must have a weight
        order = np.argsort(np.append(leaves, unweighed), kind="stable")
        leaves = np.append(leaves, unweighed)[order]
        targets, weights = (
            np.pad(array, (0, len(unweighed)))[order] for array in (targets, weights)
        )
        return graph.apply(
            "TreeEnsembleRegressor",
            matrix,
            n_targets=width,
            nodes_treeids=tree,
            nodes_nodeids=np.arange(len(tree)) - first,
            nodes_modes=[b"LEAF" if leaf else b"BRANCH_LEQ" for leaf in is_leaf.tolist()],
            nodes_featureids=np.where(is_leaf, 0, column),
            nodes_values_as_tensor=numpy_helper.from_array(threshold),
            nodes_truenodeids=np.where(is_leaf, 0, true - first),
            nodes_falsenodeids=np.where(is_leaf, 0, false - first),
            nodes_missing_value_tracks_true=nan_is_true,
            target_treeids=tree[leaves],
            target_nodeids=leaves - first[leaves],
            target_ids=targets,
            target_weights_as_tensor=numpy_helper.from_array(weights.astype(np.float64)),
        )


def drop_idle_cuts(cuts: Array, outcomes: Array) -> tuple[list[float], list[int]]:
    """Drop each cut that has the same outcome on both sides."""
    changes = outcomes[:-1] != outcomes[1:]
    return cuts[changes].tolist(), outcomes[np.append(changes, True)].tolist()


def cuts_around(*intervals: Array) -> Array:
    """The ascending cuts that set each of these closed (any, 2) intervals apart."""
    low, high = np.vstack(intervals).T
    with np.errstate(over="ignore"):
        return np.unique([np.nextafter(low, -inf), high])
