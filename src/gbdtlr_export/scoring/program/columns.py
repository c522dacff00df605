"""Which input columns the kernels copy into their scratch space, and to which places."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gbdtlr_export.jit.transposes import TILE
from gbdtlr_export.model import Forest
from gbdtlr_export.model.arrays import Array


@dataclass(frozen=True)
class Places:
    """`columns[place]` is the column copied to a place, and `of_column` is the reverse."""

    columns: Array
    of_column: Array


def places_of(forest: Forest, width: int, other_columns: Iterable[int]) -> Places:
    """The columns in use, rounded out to whole runs of `TILE` if the input is that wide."""
    used = [*(forest.features[index].column for index in np.unique(forest.feature)), *other_columns]
    columns = np.unique(np.array(used, np.int64))
    if width >= TILE:
        starts = np.minimum(np.unique(columns // TILE) * TILE, width - TILE)
        columns = (starts[:, None] + np.arange(TILE)).ravel()
    of_column = np.zeros(width, np.int64)
    of_column[columns] = np.arange(len(columns))
    return Places(columns, of_column)
