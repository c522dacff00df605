"""What the reader of every format gives."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

_CELLS_IN_A_BATCH = 1 << 19


class Batch(NamedTuple):
    """Some rows: the columns asked for, and a NumPy flag for each row of nothing but separators.

    `matrix` is a sparse file's features, in CSR form, and as wide as these rows need.
    """

    columns: Sequence[pa.Array]
    is_empty: Any
    matrix: Any = None


@dataclass(frozen=True)
class TableFile:
    """An open file. Columns are known by position, since their names can be empty or repeat.

    Attributes
    ----------
    read
        Streams the columns at the given positions, in the file's order of rows.
    untyped
        The columns that come as text because the file gives them no type: in CSV, all of them.
    categorical, index
        The columns that the file's writer marked as categories, and as its row index.
    nested
        The columns of JSON lists or objects, which come as their text.
    sep
        What separates the cells, if the file is delimited text.
    has_header
        False if the first row is data, so that `names` give only the number of columns.
    title_rows
        How many rows above the header were passed over, not counting blank lines.
    lacks_index_name
        Whether the header was a cell short, so that the first column was taken for a row index.
    is_sparse
        Whether the features come as each batch's `matrix`, and are not among the columns.
    """

    names: Sequence[str]
    read: Callable[[Sequence[int]], Iterator[Batch]]
    untyped: Collection[int] = ()
    categorical: Collection[int] = ()
    index: Collection[int] = ()
    nested: Collection[int] = ()
    sep: str | None = None
    has_header: bool = True
    title_rows: int = 0
    lacks_index_name: bool = False
    is_sparse: bool = False


def batch_rows(width: int) -> int:
    return max(2048, _CELLS_IN_A_BATCH // (width + 1))
