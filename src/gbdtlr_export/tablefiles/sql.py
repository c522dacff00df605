"""Queries in DuckDB. Paths and names are bound as parameters, never written into the SQL."""

import glob
import os
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import pyarrow as pa

from gbdtlr_export.errors import InputError
from gbdtlr_export.tablefiles.local import LocalFile

FILE = "$path, compression=$compression, hive_partitioning=false"
"""The first arguments of a table function, which `query` fills in."""


def query(
    sql: str, file: LocalFile, advice: str, size: int, **parameters: Any
) -> Iterator[pa.RecordBatch]:
    """The result, in batches of `size` rows. `advice` goes with the error if the file is faulty."""
    import duckdb

    # DuckDB expands wildcards and "~", and takes some relative paths for addresses.
    parameters["path"] = glob.escape(os.path.abspath(file.path))
    parameters["compression"] = "gzip" if file.is_gzip else "none"
    try:
        with _database().cursor() as cursor:
            yield from cursor.sql(sql, params=parameters).to_arrow_reader(size)
    except (duckdb.Error, OSError) as error:
        raise InputError(f"{_cause(error)}. {advice}") from None


def computed(expression: str, columns: list[pa.Array], parameters: Sequence[str] = ()) -> pa.Array:
    """An expression's value for each row. It knows the columns as c0, c1 and so on."""
    with _database().cursor() as cursor:
        cursor.register("batch", pa.table(columns, [f"c{at}" for at in range(len(columns))]))
        rows = cursor.sql(f"SELECT {expression} FROM batch", params=parameters)
        return rows.to_arrow_table().column(0).combine_chunks()


def _cause(error: Exception) -> str:
    """DuckDB's message on one line, without its advice on options that our users cannot set."""
    text = str(error).removeprefix("Invalid Input Error: ")
    text = text.partition("\nPossible")[0].partition("\n\nTry")[0]
    line = "; ".join(part.strip(" .") for part in text.split("\n") if part)
    return line if len(line) <= 400 else f"{line[:250]} ... {line[-100:]}"


@cache
def _database() -> Any:
    """A database that never uses the network or the disk, and keeps no copy of what it reads."""
    import duckdb  # slow to load, and Parquet does without it

    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,
            "temp_directory": "",
        }
    )
