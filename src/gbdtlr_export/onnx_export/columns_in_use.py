"""Finding a sparse graph's few columns in data that has all of the model's."""

from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.matrices import chosen_columns
from gbdtlr_export.inputs.names import Locator
from gbdtlr_export.inputs.tables import Table, is_sparse, open_table
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Column, Schema
from gbdtlr_export.model.schema import made_up_names


class ColumnsInUse:
    """Made from the description of a sparse graph."""

    def __init__(self, description: dict[str, Any]) -> None:
        rows, columns = description["sparse"], description["columns"]
        self._width, self._named = rows["width"], rows["named"]
        self._absent_is_missing = rows["absent_is_missing"]
        self._names = [column["name"] for column in columns]
        self._positions = np.array([column["position"] for column in columns])

    def of(self, X: Any) -> Any:
        """Data that `Scorer` binds by position is cut down. In any other, names will find them."""
        if isinstance(X, list | tuple) and not X:
            return X
        table = open_table(X)
        if table.names is None:
            return self._of_matrix(table.matrix)
        if self._named or not table.ordered or table.width != self._width:
            return table
        places = self._unnamed.places(tuple(table.names), True)[self._positions].tolist()
        return Table(table.rows, len(places), self._names, lambda at: table.cells(places[at]))

    def _of_matrix(self, matrix: Any) -> Any:
        width, may_end_early = matrix.shape[1], is_sparse(matrix) and self._absent_is_missing
        if width > self._width or (width < self._width and not may_end_early):
            raise InputError(
                f"The data has {width} columns, but the model expects {self._width}. Pass them "
                "all, or only those in use by name."
            )
        if is_sparse(matrix):
            return chosen_columns(matrix, self._positions)
        return matrix[:, self._positions]

    @lazy
    def _unnamed(self) -> Locator:
        return Locator(Schema(tuple(map(Column, made_up_names(self._width))), named=False), ())
