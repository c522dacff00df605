"""Finding the header among the first rows of delimited text, and what separates the cells."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.from_files.file_columns import NUMBER_OR_BOOLEAN, Notation
from gbdtlr_export.inputs.inference import FRACTION
from gbdtlr_export.inputs.names import flattened

Preview = list[list[str]]

_MOST_TITLE_ROWS, _MOST_LEVELS = 30, 4
_VALUE = re.compile(NUMBER_OR_BOOLEAN, re.IGNORECASE)


class Start(NamedTuple):
    """Where a table starts: the position of its first row, and how many rows hold names.

    Without a header, `names` give only the number of columns.
    """

    sep: str
    row: int
    header_rows: int
    names: list[str]


def find_start(
    previews: Mapping[str, Preview],
    wanted: Collection[str],
    notation: Notation,
    header: bool | None,
    may_have_title: bool,
) -> Start:
    """`previews` has the first rows as each possible separator splits them.

    The header is the first row with most of the `wanted` names. Without such a row, nothing is
    taken for a title, and the first row's own cells say whether it is a header.
    """
    names = set(map(flattened, wanted))
    if len(names) < 4:  # a few numbers could as well be a row of data
        names = {name for name in names if not is_position(name)}

    def matches(start: Start) -> int:
        return len(names.intersection(map(flattened, start.names)))

    starts = []
    for sep, rows in previews.items():
        filled = _filled(rows)
        if not filled:
            raise InputError("it is empty. Give a table with rows.")
        for at in filled[: _MOST_TITLE_ROWS if may_have_title else 1]:
            start = max(_headers(sep, rows, at), key=matches)
            if matches(start) > len(names) / 2 and header is not False:
                starts.append(start)
                break
    if starts:
        start = min(starts, key=lambda start: start.row)
        return _with_row_index(start, previews[start.sep], names)

    sep = max(previews, key=lambda sep: _evenness(previews[sep], sep == notation.decimal))
    rows = previews[sep]
    at = _filled(rows)[0]
    is_header = _is_header(rows[at:], notation) if header is None else header
    return _with_row_index(Start(sep, at, int(is_header), rows[at]), rows, names)


def is_position(reference: str) -> bool:
    return re.fullmatch(r"-?\d+", reference) is not None


def is_placeholder(name: str) -> bool:
    """Whether this is what pandas calls a column, or a saved row index, that has no name."""
    return re.fullmatch(r"Unnamed: \d+|__index_level_\d+__", name) is not None


def _headers(sep: str, rows: Preview, at: int) -> Iterator[Start]:
    """This row as a header, and then with more rows as its levels, as pandas writes those."""
    yield Start(sep, at, 1, rows[at])
    if any(map(_VALUE.match, rows[at])):
        return
    for levels in range(2, min(_MOST_LEVELS, len(rows) - at) + 1):
        if len(rows[at + levels - 1]) != len(rows[at]):
            return
        columns = zip(*rows[at : at + levels], strict=True)
        yield Start(sep, at, levels, [str(cells) if cells[0] else "" for cells in columns])


def _with_row_index(start: Start, rows: Preview, wanted: Collection[str]) -> Start:
    """Allow for the ways in which pandas and R write a row index, where the rows leave no doubt."""
    below = [rows[at] for at in _filled(rows) if at >= start.row + start.header_rows]
    if start.header_rows > 1:
        # Below several levels, the index's name has a row of its own.
        first = below[0] if below else [""]
        is_name = (
            first[0] and not any(map(_VALUE.match, first)) and not any(first[len(first) // 2 :])
        )
        return start._replace(header_rows=start.header_rows + 1) if is_name else start
    rows = list(filter(any, below))
    # The preview may end within its last row. One long row alone is more likely a mistake.
    whole = rows[:-1] if len(rows) > 2 else rows
    are_long = len(whole) > 1 and all(len(row) == len(start.names) + 1 for row in whole)
    if not (start.header_rows and are_long):
        return start
    if not any(row[-1] for row in whole):  # a trailing separator, or an empty last column
        first = [row[0] for row in whole]
        counts_up = first in (list(map(str, range(n, n + len(first)))) for n in (0, 1))
        if counts_up and len(first) > 2 and flattened(start.names[0]) in wanted:
            raise InputError(
                "its rows have one more cell than its header, which could be a row index or a "
                "trailing separator. Add a separator to the start or the end of the header."
            )
        return start
    labels = {row[0] for row in whole if row[0] and not re.match(FRACTION, row[0])}
    return start._replace(names=["", *start.names]) if len(labels) == len(whole) else start


def _filled(rows: Preview) -> list[int]:
    """The positions of the rows that are not blank lines."""
    return [at for at, row in enumerate(rows) if any(row) or len(row) > 1]


def _evenness(rows: Preview, is_decimal_mark: bool) -> tuple[float, ...]:
    """Ranks a separator: the best one splits most rows into the same, large, number of cells."""
    widths = [len(rows[at]) for at in _filled(rows)]
    return widths[0] > 1, widths.count(widths[0]) / len(widths), not is_decimal_mark, widths[0]


def _is_header(rows: Preview, notation: Notation) -> bool:
    first, nulls = rows[0], set(notation.null_words)
    # pandas heads a frame that has no names with 0, 1, 2 and so on.
    named = first if first[0] else first[1:]
    if len(named) > 2 and named == list(map(str, range(len(named)))):
        return True

    def is_word(cell: str) -> bool:
        return cell not in nulls and not _VALUE.match(cell.replace(",", "."))

    below = [row for row in rows[1:] if len(row) == len(first)] or [first]
    above_numbers = [
        head
        for head, cells in zip(first, zip(*below, strict=True), strict=True)
        if not nulls.issuperset(cells) and not any(map(is_word, cells))
    ]
    if above_numbers and not any(map(is_word, above_numbers)):
        return False
    if any(re.fullmatch(r"-?\d+([.,]\d*)?", cell) for cell in first):
        raise InputError("its first line could be names or data. Give --header or --no-header.")
    return True
