"""Opening a table file of any format."""

import csv
import lzma
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from gbdtlr_export.errors import InputError
from gbdtlr_export.tablefiles.delimited import FindStart, open_delimited
from gbdtlr_export.tablefiles.formats import ReadOptions, format_of
from gbdtlr_export.tablefiles.json_lines import open_json_lines
from gbdtlr_export.tablefiles.libsvm import looks_like_libsvm, open_libsvm
from gbdtlr_export.tablefiles.local import local_file
from gbdtlr_export.tablefiles.parquet import open_parquet
from gbdtlr_export.tablefiles.table_file import Batch, TableFile

_DAMAGE = (OSError, EOFError, ValueError, csv.Error, zlib.error, lzma.LZMAError, pa.ArrowException)


def open_file(path: str, options: ReadOptions, find_start: FindStart, scratch: str) -> TableFile:
    """Open a file, or standard input for "-". Any copy that it needs goes in `scratch`."""
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder. Name its files, as in {Path(path, '*.parquet')}.")
    if path != "-" and not os.path.exists(path):
        raise InputError(f"{path} does not exist. Check the path.")
    with _naming_the_file(path):
        local = local_file(path, scratch)
        match options.format or format_of(path):
            case "parquet":
                opened = open_parquet(local)
            case "jsonl":
                opened = open_json_lines(local, options.encoding)
            case "libsvm":
                opened = open_libsvm(local, options)
            case "csv" if not (options.format or options.sep) and looks_like_libsvm(local, options):
                opened = open_libsvm(local, options)
            case _:
                opened = open_delimited(local, options, find_start)

    def read(positions: Sequence[int]) -> Iterator[Batch]:
        with _naming_the_file(path):
            yield from opened.read(positions)

    return replace(opened, read=read)


def shown_path(path: str) -> str:
    return "standard input" if path == "-" else path


@contextmanager
def _naming_the_file(path: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {shown_path(path)}: {error}") from None
    except _DAMAGE as error:
        advice = "Check that the file is whole and readable, and see --format"
        if isinstance(error, UnicodeError):
            advice = "Name the file's --encoding (such as cp1252, gbk or utf-16) or its --format"
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise InputError(f"Cannot read {shown_path(path)}: {cause}. {advice}.") from None
