"""Finding the leaves that encoded rows reach, with no need of a model."""

import numpy as np

from gbdtlr_export.model import Forest
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.engine import Engine
from gbdtlr_export.scoring.program.jobs import LEAVES


class Router:
    """Routes rows of `width` columns through a forest: extended rows, if it reads derived ones."""

    def __init__(self, forest: Forest, width: int) -> None:
        self._engine, self._trees = Engine.of_forest(forest, width), forest.tree_count
        self._positions = np.arange(forest.leaf_count, dtype=np.int32)

    def positions(self, rows: Array) -> Array:
        """(rows, trees): the leaves reached, in the forest's own numbering."""
        leaves = np.empty((len(rows), self._trees), np.int32)
        self._engine.fill(rows, LEAVES, leaves, self._positions)
        return leaves
