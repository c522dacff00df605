"""CSV, Parquet and JSON Lines files as streams of Arrow batches, read by DuckDB."""

import csv
import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from gbdtlr_export.cli.tables.names import Names
from gbdtlr_export.cli.tables.options import ReadOptions, format_of
from gbdtlr_export.cli.tables.scans import Scan, delimited_scan, json_scan, parquet_scan
from gbdtlr_export.cli.terminal import tell
from gbdtlr_export.errors import InputError

_CELLS_IN_A_BATCH = 1 << 19
_GZIP_MAGIC = b"\x1f\x8b"
_CAUSES = {
    "surrogate": "Its name is not UTF-8 in this locale: rename it, or pipe it to -",
    "Maximum line size": "Shorten that line, or close a quote that was left open",
    r"Original Line:\s*\nExpected": "That line holds nothing but spaces: remove it",
    "Expected Number of Columns": "Correct that line, or see --sep and --skip",
    "unterminated quote": "Close the quote, and double any quote inside a value",
    "not utf-8|codec can't decode|does not start with BOM": (
        "Name the file's --encoding (such as cp1252, gbk or utf-16) or its --format"
    ),
    "invalid state|sniffing": (
        "Its lines may end in different ways, which --encoding utf-8 evens out, "
        "or a quote may be left open"
    ),
    "Malformed JSON|JSON transform|expected records": (
        "Each line must be one JSON object, with keys that are distinct and not empty"
    ),
}


@dataclass(frozen=True)
class Source:
    """One open file. In expressions, its columns are called c0, c1 and so on."""

    path: str
    names: Names
    scan: Scan
    options: ReadOptions
    database: duckdb.DuckDBPyConnection

    def batches(self, expressions: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """The values of these SQL expressions for every row, in the file's order."""
        size = max(2048, _CELLS_IN_A_BATCH // len(expressions))
        aliases = ", ".join(f"c{at}" for at in range(len(self.names)))
        query = f"SELECT {', '.join(expressions)} FROM {self.scan.relation} AS file({aliases})"
        with _explaining(self.path), self.database.cursor() as cursor:
            yield from cursor.sql(query, params=self.scan.parameters).to_arrow_reader(size)


@contextmanager
def open_sources(
    paths: Sequence[str], options: ReadOptions, wanted: Collection[str]
) -> Iterator[list[Source]]:
    """Open each file ("-" is standard input). `wanted` names tell a header from a title."""
    with tempfile.TemporaryDirectory(prefix="gbdtlr-") as scratch, connect(scratch) as database:
        yield [
            _open(database, path, Path(scratch, f"table{at}"), options, wanted)
            for at, path in enumerate(paths)
        ]


def connect(scratch: str = "") -> duckdb.DuckDBPyConnection:
    """A database that never uses the network, and keeps no copy of what it reads."""
    off = ["autoinstall_known_extensions", "autoload_known_extensions"]
    off += ["enable_external_file_cache"]
    return duckdb.connect(config=dict.fromkeys(off, False) | {"temp_directory": scratch})


def _open(
    database: duckdb.DuckDBPyConnection,
    path: str,
    spare: Path,
    options: ReadOptions,
    wanted: Collection[str],
) -> Source:
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder. Name its files, as in {Path(path, '*.parquet')}.")
    if path != "-" and not os.path.exists(path):
        raise InputError(f"{path} does not exist. Check the path.")
    kind = options.format or format_of(path)
    shown = "standard input" if path == "-" else path
    with _explaining(shown):
        local, compression = _readable_file(path, spare, kind, options.encoding)
        if kind == "parquet":
            scan = parquet_scan(local)
        elif kind == "jsonl":
            scan = json_scan(database, local, compression)
        else:
            scan = delimited_scan(database, local, compression, options, wanted)
    if scan.title_lines:
        tell(f"{shown}: skipped {scan.title_lines} title line(s) above the header.")
    options = replace(options, sep=scan.sep)
    return Source(shown, Names(scan.names, shown), scan, options, database)


def _readable_file(path: str, spare: Path, kind: str, encoding: str | None) -> tuple[str, str]:
    """A regular file that DuckDB can read twice, which may be a copy, and its compression."""
    with ExitStack() as stack:
        if path == "-" or not os.path.isfile(path):
            pipe = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            path = _copy(pipe, spare.with_suffix(".piped"))
        stream: Any = stack.enter_context(open(path, "rb"))
        start = stream.peek(2)[:2]
        if not start:
            raise InputError("it is empty. Give a table with rows")
        if start == _GZIP_MAGIC:
            stream = stack.enter_context(gzip.open(stream))
        if kind == "parquet" and start == _GZIP_MAGIC:
            return _copy(stream, spare), "none"
        if kind != "parquet" and encoding:
            with open(spare, "w", encoding="utf-8", newline="\n") as copy:
                shutil.copyfileobj(io.TextIOWrapper(stream, encoding), copy)
            return str(spare), "none"
    return path, "gzip" if start == _GZIP_MAGIC else "none"


def _copy(stream: Any, target: Path) -> str:
    with open(target, "wb") as copy:
        shutil.copyfileobj(stream, copy)
    return str(target)


@contextmanager
def _explaining(path: str) -> Iterator[None]:
    """Turn a reader's page of diagnostics into one line that says what to do."""
    faults = (duckdb.Error, pa.ArrowException, csv.Error, zlib.error, EOFError, OSError)
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    except (*faults, UnicodeError) as error:
        text = re.sub(r"^[\w ]+ Error: |Original Line:(?s:.*?)\n(?=[A-Z])", "", str(error))
        cause = " ".join(re.split(r"Possible|This can|The search|\n\n|Try ", text)[0].split())
        advice = next(
            (advice for sign, advice in _CAUSES.items() if re.search(sign, str(error))),
            "Check that the file is whole and readable, and see --format",
        )
        raise InputError(f"Cannot read {path}: {cause[:300].rstrip('.')}. {advice}.") from None
