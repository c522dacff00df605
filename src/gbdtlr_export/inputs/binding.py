"""The caller's data, matched to a schema's columns and cut into requests for the kernels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs import arrow
from gbdtlr_export.inputs.cells import typed_values
from gbdtlr_export.inputs.compiled.request_steps import encode_request, place_lists
from gbdtlr_export.inputs.matrices import fitted_matrix
from gbdtlr_export.inputs.tables import Table, is_sparse
from gbdtlr_export.inputs.values import FLOAT_TYPES, read_value
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import MISSING, Column
from gbdtlr_export.model.arrays import Array, batch_bounds, owners_of

if TYPE_CHECKING:
    from gbdtlr_export.inputs.encoder import Encoder

# A source, its places and the number of its first row, as `request_steps` explains them.
Request = tuple[Any, Array, int]
NO_PLACES = np.empty(0, np.int64)

# Columns are read in long runs, to spread the cost of slicing; rows in runs that stay cached.
_COLUMN_RUN_CELLS, ROW_RUN_CELLS = 2**20, 2**16


class BoundTable(ABC):
    """Data with a source for each of the schema's columns. Get one from `Encoder.bind`.

    Attributes
    ----------
    run_rows
        How many rows to encode at a time, for speed in bounded memory.
    is_encoded
        Whether the data is a matrix of numbers that is its own encoding.
    matrix
        The data, if it is an array or a sparse matrix. A sparse one is in CSR form.
    """

    is_encoded = False
    matrix: Any = None

    def __init__(self, encoder: "Encoder", rows: int, run_cells: int) -> None:
        self._encoder, self.schema, self.rows = encoder, encoder.schema, rows
        self.run_rows = run_cells // len(self.schema.columns) + 1

    def __len__(self) -> int:
        return self.rows

    @abstractmethod
    def request(self, start: int, stop: int) -> Request:
        """These rows, of which there is at least one, in the form that the kernels take."""

    @abstractmethod
    def _cells(self, position: int) -> Any:
        """A column's cells. A single one stands for every row."""

    def encode(self, start: int, stop: int) -> Array:
        """These rows, encoded. The result may be a view of the caller's float array."""
        if not 0 <= start <= stop <= self.rows:
            raise IndexError(f"rows {start} to {stop} are not among the table's {self.rows}")
        rows, reader = stop - start, self._encoder.reader
        cells, encode = np.empty(len(self.schema.columns) * rows), encode_request.load()
        for done, end in batch_bounds(rows, self.run_rows):
            source, places, first = self.request(start + done, start + end)
            encode(reader.address, id(source), places, first, end - done, cells[done:], rows)
        return cells.reshape(len(self.schema.columns), rows).T

    def values(self, position: int, rows: slice = slice(None)) -> Array:
        """A column's own values, as float64, int64 or `str` objects.

        A missing value is NaN, or the column's stand-in.
        """
        column, cells = self.schema.columns[position], self._cells(position)
        if len(cells) == self.rows:
            return typed_values(column, cells[rows])
        return typed_values(column, cells).repeat(len(range(self.rows)[rows]))


class BoundRows(BoundTable):
    """A list of rows, each of which binds on its own."""

    def __init__(self, encoder: "Encoder", rows: Sequence[Any]) -> None:
        super().__init__(encoder, len(rows), ROW_RUN_CELLS)
        self._source = rows

    def request(self, start: int, stop: int) -> Request:
        return self._source, NO_PLACES, start

    def _cells(self, position: int) -> Any:
        return [row[position] for row in self._usual_rows]

    @lazy
    def _usual_rows(self) -> list[list[Any]]:
        return list(map(self._encoder.fallbacks.usual_row, self._source, range(self.rows)))


class BoundMatrix(BoundTable):
    """A dense or sparse matrix, which binds by position."""

    def __init__(self, encoder: "Encoder", table: Table) -> None:
        self.matrix = matrix = fitted_matrix(encoder.schema, table.matrix)
        super().__init__(
            encoder, table.rows, _COLUMN_RUN_CELLS if is_sparse(matrix) else ROW_RUN_CELLS
        )
        self.is_encoded = self.schema.is_numeric and matrix.dtype.kind in "fiub"

    def request(self, start: int, stop: int) -> Request:
        return self._dense_rows(start, stop), self._encoder.locator.in_order, 0

    def encode(self, start: int, stop: int) -> Array:
        if not self.is_encoded:
            return super().encode(start, stop)
        rows = self._dense_rows(start, stop)
        return rows if rows.dtype in FLOAT_TYPES else rows.astype(np.float64)

    def _cells(self, position: int) -> Any:
        return self._dense(self.matrix[:, position : position + 1])[:, 0]

    def _dense_rows(self, start: int, stop: int) -> Array:
        return self._dense(self.matrix if stop - start == self.rows else self.matrix[start:stop])

    def _dense(self, block: Any) -> Array:
        if type(block) is np.ndarray:
            return block
        if not self.schema.absent_is_missing:
            return np.asarray(block.toarray())
        if not block.has_canonical_format:
            block = block.copy()
            block.sum_duplicates()
        dense = np.full(block.shape, MISSING)
        dense[owners_of(block.indptr), block.indices] = block.data
        return dense


class BoundColumns(BoundTable):
    """Columns that have names.

    `cells` gives the one at a place. `whole`, unless it is None, is a source that has them all.
    """

    def __init__(
        self, encoder: "Encoder", rows: int, cells: Callable[[int], Any], places: Array, whole: Any
    ) -> None:
        super().__init__(encoder, rows, _COLUMN_RUN_CELLS)
        self._cells_at, self._places, self._whole = cells, places, whole
        if whole is None:
            self._cells(0)  # fetches the columns now, or several threads would each do so

    @classmethod
    def of_table(cls, encoder: "Encoder", table: Table) -> "BoundColumns":
        places = encoder.locator.places(tuple(table.names or ()), table.ordered)
        # Exporting the whole table saves a step for each column, but costs for the unused ones.
        is_small = 0 < table.rows * table.width <= _COLUMN_RUN_CELLS
        whole = None
        if table.stream is not None and is_small and table.width <= 16 + 4 * len(places):
            whole = arrow.export_table(table.stream, table.rows, table.cells)
        return cls(encoder, table.rows, table.cells, places, whole)

    @classmethod
    def of_lists(cls, encoder: "Encoder", mapping: dict[Any, Any]) -> "BoundColumns | None":
        """A dict of lists, arrays and scalars, matched by compiled code; None if it is unusual."""
        places, mapping = encoder.locator.in_order.copy(), mapping.copy()
        rows = place_lists.load()(encoder.reader.address, id(mapping), places)
        if rows < 0:
            return None
        values = list(mapping.values())

        def cells(at: int) -> Any:
            return values[at] if type(values[at]) in (list, np.ndarray) else [values[at]]

        return cls(encoder, rows, cells, places, values)

    def request(self, start: int, stop: int) -> Request:
        if self._whole is not None and stop - start == self.rows:
            return self._whole, self._places, 0
        pairs = zip(self.schema.columns, self._columns, strict=True)
        runs = [self._run_of(column, cells, start, stop) for column, cells in pairs]
        return runs, self._encoder.locator.in_order, 0

    def _run_of(self, column: Column, cells: Any, start: int, stop: int) -> Any:
        if len(cells) < self.rows:
            return read_value(column, cells[0])
        if stop - start < self.rows:
            cells = cells[start:stop]
        if type(cells) in (list, np.ndarray):
            return cells
        return arrow.export(cells) or typed_values(column, cells)

    def _cells(self, position: int) -> Any:
        return self._columns[position]

    @lazy
    def _columns(self) -> list[Any]:
        columns = [[None] if at < 0 else self._cells_at(at) for at in self._places.tolist()]
        for name, cells in zip(self.schema.names, columns, strict=True):
            # The kernels check no length.
            if len(cells) != self.rows and not (type(cells) is list and len(cells) == 1):
                raise InputError(f"Column {name!r} has {len(cells)} values for {self.rows} rows.")
        return columns
