"""Which columns the kernels hold in their scratch space, and at which places."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from gbdtlr_export.jit.transposes import TILE
from gbdtlr_export.model import Forest, KeyedTable, table_columns
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.keyed_tables import tables_behind


@dataclass(frozen=True)
class Places:
    """The input `columns` are copied to the first places, and the `derived` ones follow.

    Attributes
    ----------
    width
        How many columns the input has.
    of_column
        The place of each column of the extended rows that has one.
    tables
        The keyed tables in use, by their position columns.
    """

    width: int
    columns: Array
    derived: Array
    of_column: Array
    tables: dict[int, KeyedTable]

    @property
    def count(self) -> int:
        return len(self.columns) + len(self.derived)


def places_of(
    forest: Forest, width: int, other_columns: Iterable[int], tables: Sequence[KeyedTable] = ()
) -> Places:
    """The columns in use, rounded out to whole runs of `TILE` if the input is that wide.

    A derived number that only splits read needs no place, since its bins are looked up instead.
    """
    features = [forest.features[index] for index in np.unique(forest.feature)]
    valued = [*(f.column for f in features if f.column < width or f.is_categorical), *other_columns]
    in_use = tables_behind([*valued, *(feature.column for feature in features)], width, tables)
    valued += [column for table in in_use.values() for column in table.columns]

    used = np.unique(np.array(valued, np.int64))
    columns, derived = used[used < width], used[used >= width]
    if width >= TILE:
        runs = np.minimum(np.unique(columns // TILE) * TILE, width - TILE)
        columns = (runs[:, None] + np.arange(TILE)).ravel()
    of_column = np.zeros(table_columns(width, tables)[-1], np.int64)
    of_column[np.append(columns, derived)] = np.arange(len(columns) + len(derived))
    return Places(width, columns, derived, of_column, in_use)
