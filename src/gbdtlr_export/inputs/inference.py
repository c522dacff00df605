"""Working out a schema from training rows."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs import arrow
from gbdtlr_export.inputs.binding import typed_values
from gbdtlr_export.inputs.cells import as_list, machine_numbers
from gbdtlr_export.inputs.tables import is_sparse, open_table, pieces
from gbdtlr_export.inputs.values import whole_floats_end
from gbdtlr_export.model import Column, Kind, Schema
from gbdtlr_export.model.schema import made_up_names


def infer_schema(data: Any, categorical: Collection[str | int] | None = None) -> Schema:
    """The data's columns, each with every category that it holds, most frequent first.

    Text is categorical. So are whole numbers that are of a category type, too large for a float,
    or in a column that `categorical` gives by name or position.
    """
    table = open_table(data)
    if table.width == 0:
        raise InputError("The data has no columns. Pass at least one feature.")
    names = table.names or made_up_names(table.width)
    repeated, uses = Counter(names).most_common(1)[0]
    if uses > 1:
        raise InputError(f"The data has {uses} columns named {repeated!r}. Drop or rename them.")
    chosen = _positions(names, categorical)
    columns = []
    for at, name in enumerate(names):
        if is_sparse(table.matrix) and at not in chosen:
            columns.append(Column(name))
            continue
        cells = table.cells(at)
        column = Column(name, _kind_of(cells, at in chosen))
        if column.kind != "numeric":
            column = replace(column, vocabulary=_categories(column, cells))
        columns.append(column)
    return Schema(tuple(columns), named=table.names is not None)


def _positions(names: list[str], chosen: Collection[str | int] | None) -> set[int]:
    positions = set()
    for key in [chosen] if isinstance(chosen, str) else () if chosen is None else chosen:
        if str(key) in names:
            positions.add(names.index(str(key)))
        elif isinstance(key, Integral) and not isinstance(key, bool) and 0 <= key < len(names):
            positions.add(int(key))
        else:
            raise InputError(f"`categorical` lists {key!r}, which is not a column of the data.")
    return positions


def _kind_of(cells: Any, categorical: bool) -> Kind:
    if arrow.is_dictionary(cells):
        distinct = [v for part in pieces(cells, 0, len(cells)) for v in as_list(part.dictionary)]
        whole = all(value.is_integer() for value in distinct if isinstance(value, float))
        return _kind_of(distinct, categorical or whole)
    if arrow.is_text(cells):
        return "string"
    largest = 0
    for piece in pieces(cells, 0, len(cells)):
        stored = machine_numbers(piece)
        if stored is None:
            values = as_list(piece)
            if any(isinstance(value, str) and value for value in values):
                return "string"
            largest = max(
                [largest, *(abs(int(v)) for v in values if isinstance(v, int | np.integer))]
            )
        elif stored.dtype.kind in "iu" and stored.itemsize == 8:
            present = piece.drop_null().to_numpy() if arrow.is_arrow(piece) else stored
            largest = max(largest, int(present.max(initial=0)), -int(present.min(initial=0)))
    return "integer" if categorical or largest > whole_floats_end(np.float64) else "numeric"


def _categories(column: Column, cells: Any) -> tuple[Any, ...]:
    if arrow.is_text(cells):
        tally = cells.cast("large_string").drop_null().value_counts()
        counts = dict(zip(*(part.to_pylist() for part in tally.flatten()), strict=True))
    elif column.kind == "string":
        counts = Counter(typed_values(column, cells).tolist())
    else:
        distinct, uses = np.unique(typed_values(column, cells), return_counts=True)
        counts = dict(zip(distinct.tolist(), uses.tolist(), strict=True))
    counts.pop(column.stand_in, None)
    # Ties are broken by value, so that the order of the rows does not matter.
    return tuple(sorted(sorted(counts), key=counts.__getitem__, reverse=True))
