"""Finding the leaves that encoded rows reach, with no need of a model."""

import numpy as np

from gbdtlr_export.model import Column, Forest, Model, Regression, Schema
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.engine import Engine


class Router:
    """Routes rows of `width` columns through a forest."""

    def __init__(self, forest: Forest, width: int) -> None:
        sizes = {f.column: f.size for f in forest.features if f.rule == "vocabulary"}
        columns = [
            Column(f"x{at}", "integer", tuple(range(sizes[at])))
            if at in sizes
            else Column(f"x{at}")
            for at in range(width)
        ]
        weights = Regression.of_leaves(np.ones((forest.leaf_count, 1)))
        self._forest = forest
        self._engine = Engine(Model(Schema(tuple(columns)), forest, weights, "identity"))

    def positions(self, rows: Array) -> Array:
        """(rows, trees): the leaves reached, in the forest's own numbering."""
        leaves = np.empty((len(rows), self._forest.tree_count), np.int32)
        self._engine.fill_leaves(np.arange(self._forest.leaf_count, dtype=np.int32), rows, leaves)
        return leaves
