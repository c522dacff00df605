"""A model's input, cut down to the columns in use if the model is wide."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from gbdtlr_export.inputs.binding import BoundTable
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.inputs.matrices import chosen_columns
from gbdtlr_export.inputs.tables import is_sparse
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array, batch_bounds
from gbdtlr_export.model.narrowing import is_wide, narrowed

_CELLS_IN_A_BATCH, _FEWEST_ROWS_IN_A_BATCH = 1 << 18, 8


class NarrowEncoder:
    """Reads the original's input for `model`, which has the same scores and only these `columns`.

    Unless the original is wide, `model` is the original and nothing is copied.
    """

    def __init__(self, original: Model, optional: Collection[str] = ()) -> None:
        self.model, self.columns = original, np.arange(len(original.schema.columns))
        self._encoder = self._narrow_encoder = Encoder(original.schema, optional)
        if is_wide(original):
            self.model, self.columns, _ = narrowed(original)
            self._narrow_encoder = Encoder(self.model.schema)

    def bind(self, X: Any) -> BoundTable:
        """A sparse matrix is narrowed here, before it is made dense; other rows by `narrowed`."""
        table = self._encoder.bind(X)
        if is_sparse(table.matrix) and self._narrow_encoder is not self._encoder:
            return self._narrow_encoder.bind(chosen_columns(table.matrix, self.columns))
        return table

    def narrowed(self, rows: Array) -> Array:
        """Rows that are encoded for either model, as `model` reads them."""
        return rows if rows.shape[1] == len(self.columns) else rows[:, self.columns]

    def encode(self, X: Any) -> Array:
        table = self.bind(X)
        return self.narrowed(table.encode(0, table.rows))

    def batches(self, X: Any) -> Iterator[Array]:
        table = self.bind(X)
        for start, stop in batch_bounds(table.rows, batch_rows(len(table.schema.columns))):
            yield self.narrowed(table.encode(start, stop))


def batch_rows(width: int) -> int:
    return max(_CELLS_IN_A_BATCH // width, _FEWEST_ROWS_IN_A_BATCH)
