"""Three ways to name a leaf: the library's id, the forest's position, and a one-hot column."""

import numpy as np

from gbdtlr_export.model import Forest
from gbdtlr_export.model.arrays import Array, offsets_of, owners_of


class LeafIndex:
    """One-hot columns go by tree and then by leaf id, as a `OneHotEncoder` would put them.

    Attributes
    ----------
    columns : (leaves,)
        The column of each position.
    """

    def __init__(self, forest: Forest) -> None:
        self._trees, self._ids = owners_of(forest.leaf_offsets), forest.leaf_ids
        self.columns = np.argsort(forest.one_hot_order)
        starts = offsets_of(np.maximum.reduceat(self._ids, forest.leaf_offsets[:-1]) + 1)
        self._starts, self._positions = starts[:-1], np.zeros(starts[-1], np.int64)
        self._positions[starts[self._trees] + self._ids] = np.arange(forest.leaf_count)

    def positions(self, leaf_ids: Array) -> Array:
        """The positions of the library's (rows, trees) leaf ids."""
        return np.asarray(self._positions[self._starts + leaf_ids])

    def pairs(self) -> list[tuple[int, int]]:
        """The tree and the leaf id of each position."""
        return list(zip(self._trees.tolist(), self._ids.tolist(), strict=True))
