"""Reading when each row happened."""

from typing import Any

import numpy as np
import pyarrow as pa

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs import arrow
from gbdtlr_export.inputs.labels import one_per_row
from gbdtlr_export.inputs.tables import Table
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.fit_arguments import given_cells
from gbdtlr_export.training.data.patterns import renumbered

_FORMS = "Give numbers, dates or timestamps, or ISO 8601 text such as 2024-01-31T09:30:00."
_TEXT_TYPES = pa.timestamp("ns"), pa.timestamp("ns", "UTC"), pa.int64(), pa.float64()


def time_ranks(time: Any, table: Table) -> Array | None:
    """Each row's place among the distinct times, from a value for each or a column's name."""
    if time is None:
        return None
    cells = given_cells(time, table, "time")
    times = _comparable(cells if arrow.is_arrow(cells) else _as_arrow(cells))
    if times.null_count:
        raise InputError(f"{times.null_count:,} of the times are missing. Leave such rows out.")
    ranks = renumbered(one_per_row(times, "times", table.rows))
    if not ranks.any():
        raise InputError("Every row has the same time, so none is the latest. Check `time`.")
    return ranks


def without_column(table: Table, name: str) -> Table:
    assert table.names is not None
    kept = [at for at, other in enumerate(table.names) if other != name]
    names = [table.names[at] for at in kept]
    return Table(
        table.rows, len(kept), names, lambda at: table.cells(kept[at]), None, table.ordered
    )


def _as_arrow(cells: Any) -> Any:
    values = one_per_row(cells, "times")
    if values.dtype.kind == "M":  # Arrow lacks some of NumPy's units.
        return pa.array(values.astype(np.int64), mask=np.isnat(values))
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"The times cannot be put in order ({error}). {_FORMS}") from None


def _comparable(times: Any) -> Any:
    """Values whose order is that of time. The alphabetical order of other text may not be."""
    if arrow.is_dictionary(times):
        times = times.cast(times.type.value_type)
    if arrow.is_text(times):
        for kind in _TEXT_TYPES:
            try:
                return times.cast("large_string").cast(kind)
            except pa.ArrowInvalid:
                continue
    elif pa.types.is_floating(times.type):
        return pa.array(np.asarray(times), from_pandas=True)  # in which NaN is missing
    elif (
        pa.types.is_temporal(times.type)
        or pa.types.is_integer(times.type)
        or pa.types.is_decimal(times.type)
        or pa.types.is_null(times.type)
    ):
        return times
    raise InputError(f"The times, such as {times[0].as_py()!r}, cannot be put in order. {_FORMS}")
