"""Queries in DuckDB. Paths and names are bound as parameters, never written into the SQL."""

import glob
import os
from collections.abc import Iterator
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


def computed(expression: str, batch: pa.RecordBatch) -> pa.Array:
    """The value of an expression for each row of `batch`, which has that name in it."""
    with _database().cursor() as cursor:
        rows = cursor.from_arrow(pa.table(batch)).set_alias("batch").select(expression)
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
