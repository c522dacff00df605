"""The one way in: any container, to the encoded rows that a model reads."""

from collections.abc import Collection, Sequence
from itertools import count
from typing import Any

import numpy as np

from gbdtlr_export.inputs.binding import BoundColumns, BoundMatrix, BoundRows, BoundTable
from gbdtlr_export.inputs.compiled.fallbacks import Fallbacks
from gbdtlr_export.inputs.compiled.hash_maps import build_vocabularies
from gbdtlr_export.inputs.compiled.python_values import Reader
from gbdtlr_export.inputs.names import Locator, check_optional
from gbdtlr_export.inputs.tables import check_rows, open_table
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Column, Schema
from gbdtlr_export.model.arrays import Array


class Encoder:
    """Reads data for a schema. It builds hash maps on first use, so make one and keep it.

    Parameters
    ----------
    optional
        The columns that may be absent.
    known
        For each column, the positions of the categories to look up; the others encode as unseen.
        A model may use a small part of a large vocabulary, and that part fits in the cache.
    """

    def __init__(
        self, schema: Schema, optional: Collection[str] = (), known: Sequence[Array] = ()
    ) -> None:
        self.schema, self.optional, self._known = schema, check_optional(schema, optional), known
        self.locator = Locator(schema, self.optional)
        self.fallbacks = Fallbacks(self.locator)

    @lazy
    def reader(self) -> Reader:
        """What a kernel needs to encode a request."""
        return self.fallbacks.reader(build_vocabularies(self.schema, self._known))

    def bind(self, data: Any) -> BoundTable:
        """Match the data's columns to the schema's: by name if it has names, else by position."""
        if type(data) is dict:
            if (bound := BoundColumns.of_lists(self, data)) is not None:
                return bound
            self.fallbacks.remember(data)
        elif isinstance(data, (list, tuple)):
            check_rows(data)
            return BoundRows(self, data)
        table = open_table(data)
        if table.records:
            return BoundRows(self, table.records)
        if table.names is None:
            return BoundMatrix(self, table)
        return BoundColumns.of_table(self, table)

    def encode(self, data: Any) -> Array:
        """All the data as encoded rows, float32 only if it was a float32 array."""
        table = self.bind(data)
        return table.encode(0, table.rows)

    def decode(self, rows: Array) -> dict[str, Array]:
        """Columns of values that encode to `rows`, with a made-up value for an unseen category.

        Categorical columns are object arrays, with None where missing.
        """
        columns = {}
        for column, values in zip(self.schema.columns, rows.T, strict=True):
            if column.kind == "numeric":
                columns[column.name] = values.astype(np.float64)
            else:
                choices = np.array([*column.vocabulary, None, _unseen_value(column)], dtype=object)
                codes = np.where(np.isnan(values), -2, values).astype(np.int64)
                columns[column.name] = choices[codes]
        return columns

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy builds a reader of its own, since a reader holds addresses."""
        return Encoder, (self.schema, self.optional, self._known)


def _unseen_value(column: Column) -> Any:
    known = set(column.vocabulary)
    candidates = count(-1, -1) if column.kind == "integer" else (f"unseen-{n}" for n in count())
    return next(value for value in candidates if value not in known)
