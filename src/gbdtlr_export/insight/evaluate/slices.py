"""Dividing rows by the value of a column: into a few slices, or into any number of groups."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.model import Schema
from gbdtlr_export.model.arrays import Array, grouped

if TYPE_CHECKING:
    from gbdtlr_export.inputs.tables import Table

_MOST_SLICES = 1000


def slice_rows(schema: Schema, table: "Table", by: Any) -> dict[Any, Array]:
    """The rows of each value, ascending, with None for missing last.

    `by` is a column's name or a value per row.
    """
    distinct, codes = _coded(schema, table, by, "by")
    if len(distinct) > _MOST_SLICES:
        raise InputError(
            f"The rows fall into {len(distinct):,} slices; the limit is {_MOST_SLICES:,}. Slice by "
            "a column with fewer values, or bin this one. For grouped AUC, see `group` (--group)."
        )
    keys = [*distinct.to_pylist(), None]
    ordered = [*sorted({key for key in keys if key is not None}), None]
    place = {key: at for at, key in enumerate(ordered)}
    slices = np.array([place[key] for key in keys], np.uint16)[codes]  # 16 bits sort by radix
    parts = zip(ordered, grouped(slices, len(ordered)), strict=True)
    return {key: rows for key, rows in parts if len(rows)}


def slice_name(by: str | None, value: Any) -> str:
    return f"{by} {'is missing' if value is None else f'= {value}'}"


def by_name(by: Any) -> str | None:
    """What a report calls the values that `by` gave."""
    return by if by is None or isinstance(by, str) else "slice"


def group_numbers(schema: Schema, table: "Table", group: Any) -> Array | None:
    """A number for each row, from a column's name or a value per row. A missing one is alone."""
    if group is None:
        return None
    distinct, codes = _coded(schema, table, group, "group")
    return np.where(codes < 0, len(distinct) + np.cumsum(codes < 0), codes)


def named_cells(schema: Schema, table: "Table", name: str, purpose: str) -> Any:
    names = table.names or schema.names[: table.width]
    if name not in names:
        raise InputError(f"The data has no column {name!r} {purpose}. Name one that it has.")
    return table.cells(names.index(name))


def _coded(schema: Schema, table: "Table", given: Any, argument: str) -> tuple[Any, Array]:
    """The distinct values as an Arrow array, and each row's position in it, or -1 if missing."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from gbdtlr_export.inputs import arrow
    from gbdtlr_export.inputs.cells import as_list
    from gbdtlr_export.inputs.tables import cells_of

    is_name = isinstance(given, str)
    cells = named_cells(schema, table, given, "to group by") if is_name else cells_of(given)
    if arrow.holds_intervals(cells):
        cells = [None if interval is None else str(interval) for interval in as_list(cells)]
    try:
        values = cells if arrow.is_arrow(cells) else pa.array(cells, from_pandas=True)
        values = pa.chunked_array([arrow.plain(c) for c in getattr(values, "chunks", [values])])
        is_missing = pc.is_null(values, nan_is_null=True)
        if arrow.is_text(values):
            values = values.cast(pa.large_string())  # Few functions take string views.
            is_missing = pc.or_kleene(is_missing, pc.equal(values, ""))
        # Not `if_else`, which garbles a slice of text in PyArrow 18.
        distinct = pc.unique(values.filter(pc.invert(is_missing)))
        coded = pc.index_in(values, distinct)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise InputError(
            f"Cannot group the rows ({error}). Give `{argument}` a column's name, or a value for "
            "each row, all of one type."
        ) from None
    if len(coded) != table.rows and not (is_name and len(coded) == 1):
        raise InputError(
            f"`{argument}` has {len(coded):,} values for {table.rows:,} rows. Give one each."
        )
    codes = np.asarray(coded.fill_null(-1), np.int64)
    return distinct, np.broadcast_to(codes, table.rows)
