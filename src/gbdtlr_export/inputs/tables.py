"""Every accepted container, seen as columns of cells.

Cells are a list, a flat NumPy array, or an Arrow array, chunked or not.
"""

import sys
from collections.abc import Callable, KeysView, Mapping, Sequence, ValuesView
from dataclasses import dataclass
from itertools import chain
from operator import countOf
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs import arrow
from gbdtlr_export.inputs.categoricals import as_dictionary_array
from gbdtlr_export.inputs.cells import as_list

# A spent Arrow reader looks like an empty one, so those whose rows were read here are remembered.
_SPENT_READERS: WeakSet[Any] = WeakSet()


@dataclass
class Table:
    """A view of the caller's data, which is not copied.

    Attributes
    ----------
    names
        None if the columns are known by position only.
    cells
        Gives a column's cells from its position. A single cell stands for every row.
    matrix
        The data itself, if it is a dense or sparse matrix.
    ordered
        Whether the order of the columns means anything, which that of a mapping's keys does not.
    records
        The data itself, if it is a list of rows that have names.
    stream
        The data itself, if it can give its columns through Arrow's C interface again and again.
    """

    rows: int
    width: int
    names: list[str] | None
    cells: Callable[[int], Any]
    matrix: Any = None
    ordered: bool = True
    records: Sequence[Any] = ()
    stream: Any = None


class _Repeat(NamedTuple):
    """The key of a field that has the same name as an earlier one in its row, as after a join."""

    name: str
    position: int

    def __str__(self) -> str:
        return self.name


def open_table(data: Any) -> Table:
    """See any container as a table. A stream is read here, once; a `Table` is returned as it is."""
    if isinstance(data, Table):
        return data
    if type(data) is np.ndarray:
        return _from_array(data)
    if isinstance(data, Mapping) and not is_sparse(data):  # a DOK matrix is a dict
        return _from_mapping(as_record(data) or {})
    if _is_a(data, "pandas", "DataFrame"):
        return _from_pandas(data)
    if _is_a(data, "polars", "DataFrame"):
        return _from_polars(data)
    if _is_a(data, "polars", "Series") and hasattr(data.dtype, "fields"):
        return open_table(data.struct.unnest())
    if arrow.is_arrow(data) and hasattr(data.type, "field") and hasattr(data, "flatten"):
        return _named([field.name for field in data.type], len(data), data.flatten().__getitem__)
    if is_sparse(data) and data.ndim == 2:
        matrix = data.tocsr()
        return Table(
            data.shape[0], data.shape[1], None, lambda at: matrix[:, [at]].toarray()[:, 0], matrix
        )
    if isinstance(data, list | tuple):
        return _from_rows(data)
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "__array_ufunc__"):
        return _from_arrow(data)
    if hasattr(data, "__array__"):
        table = _from_array(data if _is_masked(data) else np.asarray(data))
        if table.names is None and hasattr(data, "columns"):  # a frame of some other library
            return _named(list(data.columns), table.rows, table.cells)
        return table
    raise InputError(
        f"Cannot read rows from a {type(data).__name__}. Pass a NumPy array, a pandas, polars or "
        "Arrow table, a SciPy sparse matrix, a list of mappings or a mapping of columns."
    )


def as_record(row: Any) -> Mapping[Any, Any] | None:
    """A row whose values have names, as a mapping. None for any other row."""
    if type(row) is dict:
        return row
    if type(row) in (list, tuple):
        return None
    if _is_a(row, "pyarrow", "StructScalar"):
        names, values = list(row), [row[at].as_py() for at in range(len(row))]
    elif isinstance(row, Mapping):
        return row
    elif (fields := _field_names(row)) is None:
        return None
    else:
        names = list(fields)
        values = [row[name] for name in names] if isinstance(row, np.ndarray) else list(row)
    record: dict[Any, Any] = {}
    for at, (name, value) in enumerate(zip(names, values, strict=True)):
        record[_Repeat(str(name), at) if name in record else name] = value
    return record


def _field_names(row: Any) -> Any:
    if isinstance(row, np.ndarray | np.void):
        return row.dtype.names if row.ndim == 0 else None
    if isinstance(row, str | bytes) or not hasattr(row, "__len__"):
        return None
    for attribute in ("__fields__", "_fields"):  # Spark; named tuples and SQLAlchemy
        if hasattr(row, attribute):
            return getattr(row, attribute)
    if hasattr(row, "cursor_description"):  # pyodbc
        return [name for name, *_ in row.cursor_description]
    # pandas, SQLite and most other database drivers
    return row.keys() if hasattr(row, "keys") and getattr(row, "ndim", 1) == 1 else None


def is_flat(row: Any) -> bool:
    """Whether this can be a row of values without names."""
    is_sequence = hasattr(row, "__len__") and hasattr(row, "__getitem__")
    is_other = isinstance(row, str | bytes) or hasattr(row, "columns") or is_sparse(row)
    return is_sequence and not is_other and getattr(row, "ndim", 1) == 1


def check_rows(rows: Sequence[Any]) -> None:
    """Refuse a list that is not one of rows, or that has rows both with and without names."""
    if countOf(map(type, rows), dict) == len(rows):
        return
    one_of_each_type = dict(zip(map(type, rows), rows, strict=True)).values()
    unnamed = [row for row in one_of_each_type if as_record(row) is None]
    if 0 < len(unnamed) < len(one_of_each_type):
        raise InputError("Some rows have names and some do not. Give them all in the same form.")
    if unnamed and not (all(map(is_flat, unnamed)) and len(set(map(len, rows))) == 1):
        raise _not_a_matrix((len(rows),))


def is_sparse(data: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(data))


def cells_of(column: Any) -> Any:
    """The cells of any column-like object."""
    if type(column) in (list, np.ndarray):
        return column
    # pandas' usual arrays come first: a request would spend longer on these tests than in scoring.
    if _is_a(column, "pandas.arrays", "ArrowStringArray"):
        return column.__arrow_array__()
    if _is_a(column, "pandas", "Categorical"):
        return _through_arrow(column, as_dictionary_array, column.categories.dtype)
    if arrow.is_arrow(column):
        return column
    if isinstance(column, Sequence | KeysView | ValuesView):
        return list(column)
    if _is_a(column, "pandas", "Series") or _is_a(column, "pandas", "Index"):
        return cells_of(column.array)
    if _is_a(column, "pandas.arrays", "NumpyExtensionArray"):
        return np.asarray(column)
    is_polars = _is_a(column, "polars", "Series")
    if is_polars and _is_a(column.dtype, "polars", "Object"):
        return column.to_list()
    if is_polars or hasattr(column, "__arrow_array__"):
        import pyarrow

        convert = pyarrow.chunked_array if is_polars else pyarrow.array
        return _through_arrow(column, convert, getattr(column, "dtype", None))
    return _unmasked(column)


def _through_arrow(column: Any, convert: Callable[[Any], Any], dtype: Any) -> Any:
    import pyarrow

    if _is_a(dtype, "pandas", "PeriodDtype"):  # which Arrow would pass off as integers
        return list(column)
    try:
        return convert(column)
    except pyarrow.ArrowException:  # such as categories of mixed types
        return list(column)


def _is_a(value: Any, module: str, name: str) -> bool:
    """`isinstance`, without importing a library that the caller does not use."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_masked(data: Any) -> bool:
    return _is_a(data, "numpy.ma", "MaskedArray")


def _unmasked(data: Any) -> Any:
    """A plain array, with a missing value wherever `data` is masked."""
    if not _is_masked(data) or data.dtype.kind in "mMV":  # those are refused, masked or not
        return np.asarray(data)
    if data.dtype.kind == "f":
        return np.asarray(data.filled(np.nan))
    return np.where(np.ma.getmaskarray(data), None, data.data.astype(object))


def _named(keys: Sequence[Any], rows: int, cells: Callable[[int], Any]) -> Table:
    return Table(rows, len(keys), list(map(str, keys)), cells)


def _not_a_matrix(shape: tuple[int, ...]) -> InputError:
    return InputError(
        f"Expected rows of equal length, but the data has the shape {shape}. "
        "Reshape your data to (rows, columns), or give a single row to predict_one."
    )


def _from_array(array: Any) -> Table:
    if (fields := array.dtype.names) and array.ndim == 1:
        return _named(fields, len(array), lambda at: _unmasked(array[fields[at]]))
    array = _unmasked(array)
    if array.ndim != 2:
        raise _not_a_matrix(array.shape)
    return Table(len(array), array.shape[1], None, lambda at: array[:, at], array)


def _from_pandas(frame: Any) -> Table:
    # A Series costs more to make than its values do to encode. pandas has had this private way
    # round it since 1.3, but nothing depends on its staying.
    column = getattr(frame, "_get_column_array", None) or (lambda at: frame.iloc[:, at])
    return _named(frame.columns.tolist(), len(frame), lambda at: cells_of(column(at)))


def _from_polars(frame: Any) -> Table:
    names, has_objects = frame.columns, sys.modules["polars"].Object in set(map(type, frame.dtypes))
    table = Table(len(frame), len(names), names, lambda at: cells_of(frame.to_series(at)))
    table.stream = None if has_objects else frame
    return table


def _from_arrow(data: Any) -> Table:
    import pyarrow

    table = data if isinstance(data, pyarrow.Table | pyarrow.RecordBatch) else pyarrow.table(data)
    if isinstance(data, pyarrow.RecordBatchReader):
        if table.num_rows:
            _SPENT_READERS.add(data)
        elif data in _SPENT_READERS:
            raise InputError(
                "This Arrow stream has been read already, and a stream gives its rows only once. "
                "Keep them with read_all(), and pass that table."
            )
    names = table.schema.names
    return Table(table.num_rows, len(names), names, table.column, stream=table)


def _from_rows(rows: Sequence[Any]) -> Table:
    check_rows(rows)
    if not rows:
        raise _not_a_matrix((0,))
    if as_record(rows[0]) is None:
        # Value by value, because `np.array` drops masks and turns times into integers.
        values = chain.from_iterable(as_list(cells_of(row)) for row in rows)
        return _from_array(np.fromiter(values, object).reshape(len(rows), len(rows[0])))
    records = [as_record(row) or {} for row in rows]
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    table = _named(keys, len(records), lambda at: [record.get(keys[at]) for record in records])
    table.records, table.ordered = rows, not isinstance(rows[0], Mapping)
    return table


def _from_mapping(mapping: Mapping[Any, Any]) -> Table:
    columns, lengths = [], {}
    for name, value in mapping.items():
        is_one_cell = isinstance(value, str | bytes | Mapping | set | frozenset)
        if is_one_cell or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0:
            columns.append([value[()] if isinstance(value, np.ndarray) else value])
        else:
            columns.append(value)
            lengths[len(value)] = name
    if len(lengths) > 1:
        found = ", ".join(f"{name!r} has {length}" for length, name in lengths.items())
        raise InputError(f"The columns differ in length: {found}. Give each a value per row.")
    table = _named(list(mapping), next(iter(lengths), 1), lambda at: cells_of(columns[at]))
    table.ordered = False
    return table
