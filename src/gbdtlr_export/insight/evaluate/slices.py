"""Dividing rows by the value of a column."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.model import Schema
from gbdtlr_export.model.arrays import Array, grouped

if TYPE_CHECKING:
    from gbdtlr_export.inputs.tables import Table

_MOST_GROUPS = 1000


def group_rows(schema: Schema, table: "Table", by: Any) -> dict[Any, Array]:
    """The rows of each value, ascending, with None for missing last.

    `by` is a column's name or a value per row.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    from gbdtlr_export.inputs import arrow
    from gbdtlr_export.inputs.tables import cells_of

    cells = _named_cells(schema, table, by) if isinstance(by, str) else cells_of(by)
    try:
        values = cells if arrow.is_arrow(cells) else pa.array(cells, from_pandas=True)
        chunks = [arrow.plain(chunk) for chunk in getattr(values, "chunks", [values])]
        coded = pc.dictionary_encode(pa.chunked_array(chunks)).combine_chunks()
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise InputError(
            f"Cannot group the rows ({error}). Give `by` a column's name, or a value for each "
            "row, all of one type."
        ) from None
    if len(coded) != table.rows and not (isinstance(by, str) and len(coded) == 1):
        raise InputError(f"`by` has {len(coded):,} values for {table.rows:,} rows. Give one each.")
    if len(coded.dictionary) > _MOST_GROUPS:
        raise InputError(
            f"The rows fall into {len(coded.dictionary):,} groups; the limit is {_MOST_GROUPS:,}. "
            "Group by a column with fewer values, or bin this one."
        )

    distinct = coded.dictionary.to_pylist()
    keys = [key if key == key and key != "" else None for key in distinct] + [None]
    ordered = [*sorted({key for key in keys if key is not None}), None]
    place = {key: at for at, key in enumerate(ordered)}
    codes = np.broadcast_to(coded.indices.fill_null(len(keys) - 1), table.rows)
    groups = np.array([place[key] for key in keys], np.uint16)[codes]  # 16 bits sort by radix
    parts = zip(ordered, grouped(groups, len(ordered)), strict=True)
    return {key: rows for key, rows in parts if len(rows)}


def _named_cells(schema: Schema, table: "Table", name: str) -> Any:
    names = table.names or schema.names[: table.width]
    if name not in names:
        raise InputError(f"The data has no column {name!r} to group by. Name one that it has.")
    return table.cells(names.index(name))
