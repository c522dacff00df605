"""Where a delimited text file's table starts, and what separates its cells."""

import csv
import gzip
import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

import duckdb

from gbdtlr_export.cli.tables.names import folded, is_position
from gbdtlr_export.cli.tables.options import ReadOptions
from gbdtlr_export.errors import InputError
from gbdtlr_export.model.schema import made_up_names

# Left to its sniffer, DuckDB takes apostrophes for quotes and drops lines that start with "#".
DIALECT = """quote='"', escape='"', comment='', hive_partitioning=false"""

_SEPARATORS = (",", "\t", ";", "|")
_TITLE_LINES = 30


@dataclass(frozen=True)
class Layout:
    """`skip` lines, of which `title_lines` are neither blank nor asked for, precede the table."""

    sep: str
    skip: int
    header: bool
    names: list[str]
    title_lines: int = 0


def first_lines(path: str, compression: str, options: ReadOptions) -> list[str]:
    opener = gzip.open if compression == "gzip" else open
    with opener(path, "rt", encoding="utf-8-sig") as text:
        return list(islice(text, options.skip or 0, (options.skip or 0) + _TITLE_LINES))


def find_layout(
    database: duckdb.DuckDBPyConnection,
    source: dict[str, object],
    lines: list[str],
    options: ReadOptions,
    wanted: Collection[str],
) -> Layout:
    """Take for the header a line with most of the `wanted` names, or else ask DuckDB's sniffer.

    The sniffer never chooses where the table starts: one long row makes it skip all above it.
    """
    skip = options.skip or 0
    filled = [at for at, line in enumerate(lines) if line.strip()]
    if not filled:
        raise InputError("it is empty. Give a table with rows")
    if options.header is not False:
        candidates = filled if options.skip is None else filled[:1]
        for title_lines, at in enumerate(candidates):
            if sep := _header_separator(lines[at:], options, wanted):
                return Layout(sep, skip + at, True, _cells(lines[at:], sep), title_lines)

    skip += filled[0]
    known = {"skip": skip} | ({"delim": options.sep} if options.sep else {})
    ((sep, header),) = database.execute(
        f"SELECT Delimiter, HasHeader FROM sniff_csv($path, compression=$compression, {DIALECT}, "
        "ignore_errors=true, sample_size=2048, nullstr=$nulls, "
        "auto_type_candidates=['BOOLEAN', 'DOUBLE', 'VARCHAR'], "
        f"{', '.join(f'{key}=${key}' for key in known)})",
        source | known,
    ).fetchall()
    cells = _cells(lines[filled[0] :], sep)
    # pandas heads a frame that has no names with 0, 1, 2 and so on.
    named = cells if cells[0] else cells[1:]
    if options.header is not None:
        header = options.header
    elif len(named) > 2 and named == list(map(str, range(len(named)))):
        header = True
    elif header and any(re.fullmatch(r"-?\d+(\.\d*)?", cell) for cell in cells):
        raise InputError("its first line could be names or data. Give --header or --no-header")
    return Layout(sep, skip, header, cells if header else made_up_names(len(cells)))


def _header_separator(
    lines: list[str], options: ReadOptions, wanted: Collection[str]
) -> str | None:
    names = set(map(folded, wanted))
    if len(names) < 4:  # a few numbers could as well be a row of data
        names = {name for name in names if not is_position(name)}
    for sep in [options.sep] if options.sep else _SEPARATORS:
        if len(names.intersection(map(folded, _cells(lines, sep)))) > len(names) / 2:
            return sep
    return None


def _cells(lines: list[str], sep: str) -> list[str]:
    """The first row's cells. DuckDB would rename those that are empty or differ only in case."""
    row = next(csv.reader(lines, delimiter=sep, skipinitialspace=sep != " "))
    return [cell.strip() for cell in row]
