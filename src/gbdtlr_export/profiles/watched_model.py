"""The part of a model that a profile is of: all of it or, if it is wide, the columns in use."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.inputs.matrices import chosen_columns
from gbdtlr_export.inputs.tables import is_sparse
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array, batch_bounds
from gbdtlr_export.model.narrowing import is_wide, narrowed

_CELLS_IN_A_BATCH, _FEWEST_ROWS_IN_A_BATCH = 1 << 18, 8


class WatchedModel:
    """A `model` with the original's scores, and where its `columns` are among the original's."""

    def __init__(self, original: Model, optional: Collection[str] = ()) -> None:
        self.model, self.columns = original, np.arange(len(original.schema.columns))
        self._encoder = self._narrow_encoder = Encoder(original.schema, optional)
        if is_wide(original):
            self.model, self.columns, _ = narrowed(original)
            self._narrow_encoder = Encoder(self.model.schema)

    def batches(self, X: Any) -> Iterator[Array]:
        """The original's input, as rows encoded for `model`."""
        table = self._encoder.bind(X)
        if is_sparse(table.matrix):
            table = self._narrow_encoder.bind(chosen_columns(table.matrix, self.columns))
        width = len(table.schema.columns)
        for start, stop in batch_bounds(table.rows, batch_rows(width)):
            rows = table.encode(start, stop)
            yield rows if width == len(self.columns) else rows[:, self.columns]


def batch_rows(width: int) -> int:
    return max(_CELLS_IN_A_BATCH // width, _FEWEST_ROWS_IN_A_BATCH)
