"""Delimited text. Every column comes as text: DuckDB's own types would turn "00123" into 123."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from gbdtlr_export.tablefiles.formats import ReadOptions
from gbdtlr_export.tablefiles.local import LocalFile
from gbdtlr_export.tablefiles.sql import FILE, query
from gbdtlr_export.tablefiles.table_file import Batch, TableFile, batch_rows

FindStart = Callable[[Mapping[str, list[list[str]]]], tuple[str, int, bool]]
"""Given the first rows as each separator splits them: the separator, the position of the table's
first row, and whether that row is a header."""

_SEPARATORS = (",", "\t", ";", "|")
_PREVIEW_LINES, _PREVIEW_CHARACTERS = 64, 1 << 15
_ADVICE = (
    "Each row needs the same number of cells, and closed quotes. Correct it, or see --sep, --skip "
    "and --encoding (--encoding utf-8 also mends mixed line ends and lines of spaces)."
)


def open_delimited(file: LocalFile, options: ReadOptions, find_start: FindStart) -> TableFile:
    lines = _first_lines(file, options)
    previews = {sep: _split(lines, sep) for sep in ([options.sep] if options.sep else _SEPARATORS)}
    sep, start, has_header = find_start({sep: rows for sep, (rows, _) in previews.items()})
    rows, ends = previews[sep]
    skip = (options.skip or 0) + (ends[start - 1] if start else 0)

    def tidy(lines: Iterable[str]) -> Iterator[str]:
        for number, line in enumerate(lines):
            yield "\n" if number < skip or _is_spaces(line, sep) else line

    # DuckDB counts a title's lines in its own way, refuses a line of spaces, and takes the first
    # line break that it meets, quoted or not, for the file's only kind. So it may need a tidy copy.
    last_lines = [lines[end - 1] for end in ends]
    line_ends = {line[len(line.rstrip("\r\n")) :] for line in last_lines} - {""}
    is_untidy = len(line_ends) > 1 or any(_is_spaces(line, sep) for line in last_lines)
    if options.encoding or skip or ends[0] > 1 or is_untidy:
        file = file.as_utf8(options.encoding, tidy)
    file.check_gzip()
    columns = {f"c{at}": "VARCHAR" for at in range(len(rows[start]))}

    def read(positions: Sequence[int]) -> Iterator[Batch]:
        is_empty = " AND ".join(f"{column} IS NULL" for column in columns)
        sql = (
            f"SELECT {is_empty}, {''.join(f'c{at}, ' for at in positions)} FROM read_csv({FILE}, "
            """auto_detect=false, quote='"', escape='"', comment='', header=false, """
            "delim=$sep, skip=$skip, columns=$columns)"
        )
        size = batch_rows(len(positions))
        batches = query(sql, file, _ADVICE, size, sep=sep, skip=skip, columns=columns)
        for number, batch in enumerate(batches):
            flags, *values = batch[int(has_header and number == 0) :].columns
            yield Batch(values, flags.to_numpy(zero_copy_only=False))

    return TableFile(
        rows[start],
        read,
        untyped=range(len(columns)),
        sep=sep,
        has_header=has_header,
        title_rows=sum(map(any, rows[:start])),
    )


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
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=sep != " ")
    rows, ends = [], []
    for row in reader:
        rows.append([cell.strip() for cell in row])
        ends.append(reader.line_num)
    return rows, ends
