"""Consecutive trees as one tree operator, and the matrix that it reads."""

from math import inf, isfinite, nextafter
from typing import NamedTuple

import numpy as np

from gbdtlr_export.model import Forest
from gbdtlr_export.onnx_export.binned_features import opposite_to_unseen
from gbdtlr_export.onnx_export.ensemble import Ensemble, cuts_around, drop_idle_cuts
from gbdtlr_export.onnx_export.graph import Graph
from gbdtlr_export.onnx_export.interface import Inputs
from gbdtlr_export.onnx_export.orderings import Ranks


class _Test(NamedTuple):
    """A split as cuts on one column of the stage's matrix. A side is 1 for left and 0 for right."""

    column: int
    cuts: list[float]
    sides: list[int]  # up to each cut, and past the last
    missing_side: int


class Stage:
    """The nodes of some trees. The caller gives their leaves weights, with `ensemble.write`.

    ONNX Runtime runs every node more slowly if even one sends NaN down its true edge. With
    `may_negate`, such a test `x <= t` is written as `-x < -t` with its children swapped.

    Attributes
    ----------
    matrix
        The tensor that the trees read: ranks, then numbers, then numbers negated, each if needed.
    leaves, nodes
        The forest's leaves that a row can reach, and the ensemble's node for each.
    """

    def __init__(
        self,
        graph: Graph,
        forest: Forest,
        trees: range,
        inputs: Inputs,
        ranks: Ranks | None,
        may_negate: bool,
    ) -> None:
        self.trees, self.ensemble = trees, Ensemble()
        self._forest, self._inputs, self._ranks = forest, inputs, ranks
        self._may_negate = may_negate
        self._reads_numbers = self._reads_negated = False
        reached = [pair for root in forest.roots[trees].tolist() for pair in self._add_tree(root)]
        self.leaves, self.nodes = np.array(reached).T

        parts = [ranks.tensor] if ranks else []
        if self._reads_numbers:
            parts.append(inputs.matrix("numeric"))
        if self._reads_negated:
            parts.append(inputs.negated)
        self.matrix = graph.join(parts or [inputs.any_matrix()])

    def _add_tree(self, root: int) -> list[tuple[int, int]]:
        reached, pending = [], [(root, self.ensemble.add_tree())]
        while pending:
            split, node = pending.pop()
            if split < 0:
                reached.append((~split, node))
                continue
            column, cuts, sides, missing = self._test(split)
            subtrees = int(self._forest.right[split]), int(self._forest.left[split])
            if not cuts and missing == sides[0]:
                pending.append((subtrees[missing], node))
                continue
            children = self.ensemble.add_node(), self.ensemble.add_node()
            self.ensemble.split(node, column, cuts, [children[s] for s in sides], children[missing])
            pending += zip(subtrees, children, strict=True)
        return reached

    def _test(self, split: int) -> _Test:
        forest, ranks = self._forest, self._ranks
        if ranks and split in ranks.runs:
            (column, cuts), outside = ranks.runs[split], int(forest.unseen_left[split])
            sides = [(outside + run) % 2 for run in range(len(cuts), -1, -1)]
            return _Test(column, cuts, sides, outside)

        self._reads_numbers = True
        column = self._inputs.place(forest.feature_of(split).column)
        column += ranks.width if ranks else 0
        (cuts, sides), missing = _cuts_on_numbers(forest, split), int(forest.missing_left[split])
        if self._may_negate and sides[0] == missing != sides[-1] and all(map(isfinite, cuts)):
            self._reads_negated = True
            mirrored = [nextafter(-cut, -inf) for cut in reversed(cuts)]
            return _Test(column + self._inputs.number_count, mirrored, sides[::-1], missing)
        return _Test(column, cuts, sides, missing)


def _cuts_on_numbers(forest: Forest, split: int) -> tuple[list[float], list[int]]:
    feature, threshold = forest.feature_of(split), float(forest.threshold[split])
    if feature.is_categorical:
        cuts = cuts_around(feature.missing, feature.intervals[opposite_to_unseen(forest, split)])
    elif len(feature.missing):
        cuts = np.union1d(cuts_around(feature.missing), threshold)
    else:
        return [threshold], [1, 0]
    return drop_idle_cuts(cuts, forest.goes_left(split, np.append(cuts, np.inf)))
