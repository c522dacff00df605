"""A table, bound to a schema and read as encoded rows."""

from collections.abc import Collection
from itertools import count
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs import arrow
from gbdtlr_export.inputs.cells import blank_nulls, fill_numbers, read_ids, read_texts
from gbdtlr_export.inputs.names import check_width, locate
from gbdtlr_export.inputs.tables import Table, is_sparse, open_table, pieces
from gbdtlr_export.inputs.vocabulary import number_encoder_of, vocabulary_of
from gbdtlr_export.model import MISSING, Column, Schema
from gbdtlr_export.model.arrays import Array, owners_of

# Columns are read in long runs, to spread the cost of each call; a matrix in runs that stay cached.
_COLUMN_RUN_CELLS, _MATRIX_RUN_CELLS = 2**20, 2**16


class BoundTable:
    """The caller's data, with a source for each schema column. Make one with `bind`.

    `run_rows` is how many rows to encode at a time, for speed in bounded memory.
    """

    def __init__(self, schema: Schema, table: Table, optional: Collection[str]) -> None:
        self.schema, self.rows = schema, table.rows
        self._matrix = table.matrix
        cells = (
            _MATRIX_RUN_CELLS
            if isinstance(table.matrix, np.ndarray) and table.matrix.dtype != object
            else _COLUMN_RUN_CELLS
        )
        self.run_rows = cells // len(schema.columns) + 1
        if table.names is None:
            check_width(schema, table.width)
            return
        places = locate(schema, table.names, optional, ordered=table.ordered)
        self._columns = [[None] if at is None else table.cells(at) for at in places]
        if table.records:
            pairs = zip(schema.names, places, strict=True)
            _check_keys(
                table, [at for name, at in pairs if at is not None and name not in optional]
            )

    def encode(self, start: int, stop: int) -> Array:
        """These rows, encoded. The result may be a view of the caller's float array."""
        if self._matrix is None:
            columns = self._columns
        else:
            block = self._dense(self._matrix[start:stop])
            if (encoded := number_encoder_of(self.schema).encode(block)) is not None:
                return encoded
            columns, start, stop = list(block.T), 0, len(block)
        encoded = np.empty((len(columns), stop - start))
        for column, cells, out in zip(self.schema.columns, columns, encoded, strict=True):
            if len(cells) == 1 and self.rows > 1:
                _fill(column, cells, out[:1])
                out[1:] = out[:1]
                continue
            done = 0
            for piece in pieces(cells, start, stop):
                _fill(column, piece, out[done : done + len(piece)])
                done += len(piece)
        return encoded.T

    def values(self, position: int) -> Array:
        """A column's own values, as float64, int64 or `str` objects.

        A missing value is NaN, or the column's stand-in.
        """
        if self._matrix is None:
            cells = self._columns[position]
        else:
            cells = self._dense(self._matrix[:, position : position + 1])[:, 0]
        values = typed_values(self.schema.columns[position], cells)
        return values if len(values) == self.rows else values.repeat(self.rows)

    def _dense(self, block: Any) -> Array:
        if is_sparse(block) and self.schema.absent_is_missing:
            block.sum_duplicates()  # in a slice, which is a copy
            dense = np.full(block.shape, MISSING)
            dense[owners_of(block.indptr), block.indices] = block.data
            return dense
        return np.asarray(block.toarray() if is_sparse(block) else block)


def bind(schema: Schema, data: Any, optional: Collection[str] = ()) -> BoundTable:
    """Match the data's columns to the schema's: by name if it has names, otherwise by position."""
    if isinstance(data, list | tuple) and not data:
        data = np.empty((0, len(schema.columns)))
    return BoundTable(schema, open_table(data), optional)


def encode(schema: Schema, data: Any, optional: Collection[str] = ()) -> Array:
    """All the data as encoded rows, float32 only if it was a float32 array."""
    table = bind(schema, data, optional)
    return table.encode(0, table.rows)


def decode(schema: Schema, rows: Array) -> dict[str, Array]:
    """Columns of values that encode to `rows`, with a made-up value for an unseen category.

    Categorical columns are object arrays, with None where missing.
    """
    columns = {}
    for column, values in zip(schema.columns, rows.T, strict=True):
        if column.kind == "numeric":
            columns[column.name] = values.astype(np.float64)
        else:
            choices = np.array([*column.vocabulary, None, _unseen_value(column)], dtype=object)
            columns[column.name] = choices[np.where(np.isnan(values), -2, values).astype(np.int64)]
    return columns


def typed_values(column: Column, cells: Any) -> Array:
    """See `BoundTable.values`."""
    dtype = {"numeric": np.float64, "integer": np.int64, "string": object}[column.kind]
    values, done = np.empty(len(cells), dtype), 0
    for piece in map(arrow.plain, pieces(cells, 0, len(cells))):
        out = values[done : (done := done + len(piece))]
        if column.kind == "numeric":
            fill_numbers(column, piece, out)
        elif column.kind == "integer":
            out[:] = read_ids(column, piece)
        else:
            out[:] = [column.stand_in if t is None else t for t in read_texts(column, piece)]
    return values


def _fill(column: Column, cells: Any, out: Array) -> None:
    if arrow.is_dictionary(cells):
        if 0 < len(cells.dictionary) < len(cells):
            distinct = np.empty(len(cells.dictionary))
            _fill(column, cells.dictionary, distinct)
            indices: Any = arrow.stored_numbers(cells.indices)
            distinct.take(indices, out=out, mode="clip")
            blank_nulls(cells, out)
            return
        cells = arrow.plain(cells)
    if column.kind == "numeric":
        fill_numbers(column, cells, out)
    else:
        vocabulary_of(column).fill(column, cells, out)


def _check_keys(table: Table, needed: list[int]) -> None:
    offered = table.names or []
    for row, record in enumerate(table.records):
        if len(record) < table.width:
            keys = set(map(str, record))
            for name in (offered[at] for at in needed if offered[at] not in keys):
                raise InputError(f"Row {row} has no {name!r}. Give None for a missing value.")


def _unseen_value(column: Column) -> Any:
    known = vocabulary_of(column).codes
    candidates = count(-1, -1) if column.kind == "integer" else (f"unseen-{n}" for n in count())
    return next(value for value in candidates if value not in known)
