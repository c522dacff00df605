"""Delimited text. Every column comes as text: DuckDB's own types would turn "00123" into 123."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

import pyarrow.compute as pc

from gbdtlr_export.tablefiles.formats import ReadOptions
from gbdtlr_export.tablefiles.local import LocalFile
from gbdtlr_export.tablefiles.sql import FILE, query
from gbdtlr_export.tablefiles.table_file import Batch, TableFile, batch_rows

FindStart = Callable[[Mapping[str, list[list[str]]]], tuple[str, int, int, list[str]]]
"""Given the first rows as each separator splits them: the separator, the position of the table's
first row, how many rows its header has, and a name for each column."""

_SEPARATORS = (",", "\t", ";", "|")
# Stands for a separator of several characters, which `csv` does not take, nor DuckDB a long one.
_UNIT = "\x1f"
_PREVIEW_LINES, _PREVIEW_CHARACTERS = 64, 1 << 15
_ADVICE = (
    "Each row needs the same number of cells, and closed quotes. Correct it, or see --sep, --skip "
    "and --encoding (--encoding utf-8 also mends mixed line ends and lines of spaces)."
)


def open_delimited(file: LocalFile, options: ReadOptions, find_start: FindStart) -> TableFile:
    lines = _first_lines(file, options)
    previews = {sep: _split(lines, sep) for sep in ([options.sep] if options.sep else _SEPARATORS)}
    sep, start, header_rows, names = find_start({sep: rows for sep, (rows, _) in previews.items()})
    rows, ends = previews[sep]
    # DuckDB reads a header that is like any other row. Other headers are skipped with the title.
    reads_header = header_rows == 1 and len(names) == len(rows[start])
    first = start if reads_header else start + header_rows
    skip = (options.skip or 0) + (ends[first - 1] if first else 0)
    mark = _mark_for(sep)

    def tidy(lines: Iterable[str]) -> Iterator[str]:
        for number, line in enumerate(lines):
            yield "\n" if number < skip or _is_spaces(line, sep) else line.replace(sep, mark)

    # DuckDB counts a title's lines in its own way, refuses a line of spaces, and takes the first
    # line break that it meets, quoted or not, for the file's only kind. So it may need a tidy copy.
    last_lines = [lines[end - 1] for end in ends]
    line_ends = {line[len(line.rstrip("\r\n")) :] for line in last_lines} - {""}
    is_untidy = len(line_ends) > 1 or any(_is_spaces(line, sep) for line in last_lines)
    if options.encoding or skip or ends[0] > 1 or is_untidy or mark != sep:
        file = file.as_utf8(options.encoding, tidy)
    file.check_gzip()
    columns = {f"c{at}": "VARCHAR" for at in range(len(names))}

    def read(positions: Sequence[int]) -> Iterator[Batch]:
        is_empty = " AND ".join(f"{column} IS NULL" for column in columns)
        sql = (
            f"SELECT {is_empty}, {''.join(f'c{at}, ' for at in positions)} FROM read_csv({FILE}, "
            """auto_detect=false, quote='"', escape='"', comment='', header=false, """
            "delim=$sep, skip=$skip, columns=$columns)"
        )
        size = batch_rows(len(positions))
        batches = query(sql, file, _ADVICE, size, sep=mark, skip=skip, columns=columns)
        for number, batch in enumerate(batches):
            flags, *values = batch[int(reads_header and number == 0) :].columns
            if mark != sep:  # as it was, within quotes
                values = [pc.replace_substring(text, mark, sep) for text in values]
            yield Batch(values, flags.to_numpy(zero_copy_only=False))

    return TableFile(
        names,
        read,
        untyped=range(len(columns)),
        sep=sep,
        has_header=header_rows > 0,
        title_rows=sum(map(any, rows[:start])),
        lacks_index_name=len(names) > len(rows[start]),
    )


def _mark_for(sep: str) -> str:
    return sep if len(sep) == 1 else _UNIT


def _is_spaces(line: str, sep: str) -> bool:
    return line[0] == " " and line.isspace() and sep not in line


def _first_lines(file: LocalFile, options: ReadOptions) -> list[str]:
    skip = options.skip or 0
    with io.TextIOWrapper(file.open(), options.encoding or "utf-8", newline="") as text:
        lines = [*islice(text, skip, skip + _PREVIEW_LINES), *text.readlines(_PREVIEW_CHARACTERS)]
    return [line.removeprefix("\ufeff") for line in lines[:1]] + lines[1:]


def _split(lines: list[str], sep: str) -> tuple[list[list[str]], list[int]]:
    """Rows of cells, and the line on which each ends. DuckDB cannot show rows of mixed widths."""
    csv.field_size_limit(2**31 - 1)
    mark = _mark_for(sep)
    marked = (line.replace(sep, mark) for line in lines)
    reader = csv.reader(marked, delimiter=mark, skipinitialspace=sep != " ")
    rows, ends = [], []
    for row in reader:
        rows.append([cell.replace(mark, sep).strip() for cell in row])
        ends.append(reader.line_num)
    return rows, ends
