"""From the library's leaf ids to the forest's own numbering, which is called a leaf's position."""

import numpy as np

from gbdtlr_export.model import Forest
from gbdtlr_export.model.arrays import Array, offsets_of, owners_of


class LeafIndex:
    def __init__(self, forest: Forest) -> None:
        self._trees, self._ids = owners_of(forest.leaf_offsets), forest.leaf_ids
        starts = offsets_of(np.maximum.reduceat(self._ids, forest.leaf_offsets[:-1]) + 1)
        self._starts, self._positions = starts[:-1], np.zeros(starts[-1], np.int64)
        self._positions[starts[self._trees] + self._ids] = np.arange(forest.leaf_count)

    def positions(self, leaf_ids: Array) -> Array:
        """The positions of the library's (rows, trees) leaf ids."""
        return np.asarray(self._positions[self._starts + leaf_ids])

    def pairs(self) -> list[tuple[int, int]]:
        """The tree and the leaf id of each position."""
        return list(zip(self._trees.tolist(), self._ids.tolist(), strict=True))
