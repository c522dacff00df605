"""How DuckDB is to read each format. Paths and names are bound as parameters, never as SQL."""

import glob
import os
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow.parquet as pq

from gbdtlr_export.cli.tables.cells import null_words
from gbdtlr_export.cli.tables.layout import DIALECT, find_layout, first_lines
from gbdtlr_export.cli.tables.options import ReadOptions

_JSON_SCALARS = ("BIGINT", "DOUBLE", "BOOLEAN")


@dataclass(frozen=True)
class Scan:
    """A SQL table function, with its parameters and the columns that it gives.

    Attributes
    ----------
    untyped
        The columns whose text may stand for numbers or missing values: in CSV, all of them.
    sep
        What separates the cells, if the file is delimited text.
    has_names
        False if the file has no header, so that `names` are made up.
    """

    relation: str
    parameters: dict[str, Any]
    names: list[str]
    untyped: Collection[int] = ()
    sep: str | None = None
    has_names: bool = True
    title_lines: int = 0


def parquet_scan(path: str) -> Scan:
    # DuckDB would rename a column whose name differs from another's only in case.
    names = pq.read_schema(os.path.abspath(path)).names
    return Scan("read_parquet($path, hive_partitioning=false)", {"path": _literal(path)}, names)


def json_scan(database: duckdb.DuckDBPyConnection, path: str, compression: str) -> Scan:
    """Keys and types come from the whole file: records often leave out what is missing."""
    parameters: dict[str, Any] = {"path": _literal(path), "compression": compression}
    read = (
        "read_json($path, compression=$compression, hive_partitioning=false, records=true, "
        "case_insensitive_keys=true"  # or else a key's second spelling is read as missing
    )
    found = database.execute(
        f"DESCRIBE FROM {read}, sample_size=-1, maximum_depth=2, map_inference_threshold=-1, "
        "field_appearance_threshold=0)",
        parameters,
    ).fetchall()
    types = {name: kind for name, kind, *_ in found}
    columns = {name: kind if kind in _JSON_SCALARS else "VARCHAR" for name, kind in types.items()}
    return Scan(
        f"{read}, format='auto', columns=$columns)",
        parameters | {"columns": columns},
        list(types),
        untyped={at for at, kind in enumerate(types.values()) if kind == "JSON"},  # mixed values
    )


def delimited_scan(
    database: duckdb.DuckDBPyConnection,
    path: str,
    compression: str,
    options: ReadOptions,
    wanted: Collection[str],
) -> Scan:
    """Every column is read as text: DuckDB's own types would round "1.5" and strip "00123"."""
    parameters: dict[str, Any] = {"path": _literal(path), "compression": compression}
    nulls = [space + word for word in null_words(options) for space in ("", " ")]
    lines = first_lines(path, compression, options)
    layout = find_layout(database, parameters | {"nulls": nulls}, lines, options, wanted)
    positions = range(len(layout.names))
    parameters |= {"sep": layout.sep, "skip": layout.skip, "header": layout.header}
    return Scan(
        f"read_csv($path, compression=$compression, {DIALECT}, auto_detect=false, "
        "delim=$sep, skip=$skip, header=$header, columns=$columns)",
        parameters | {"columns": {f"c{at}": "VARCHAR" for at in positions}},
        layout.names,
        untyped=positions,
        sep=layout.sep,
        has_names=layout.header,
        title_lines=layout.title_lines,
    )


def _literal(path: str) -> str:
    """DuckDB expands wildcards and "~", and takes some relative paths for addresses."""
    return glob.escape(os.path.abspath(path))
