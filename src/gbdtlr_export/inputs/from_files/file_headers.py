"""Finding the header among the first rows of delimited text, and what separates the cells."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.from_files.file_columns import NUMBER_OR_BOOLEAN, Notation
from gbdtlr_export.inputs.names import folded

Preview = list[list[str]]

_MOST_TITLE_ROWS = 30
_VALUE = re.compile(NUMBER_OR_BOOLEAN, re.IGNORECASE)


class Start(NamedTuple):
    """Where a table starts: the position of its first row, and whether that holds names."""

    sep: str
    row: int
    is_header: bool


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
    names = set(map(folded, wanted))
    if len(names) < 4:  # a few numbers could as well be a row of data
        names = {name for name in names if not is_position(name)}
    starts = []
    for sep, rows in previews.items():
        filled = _filled(rows)
        if not filled:
            raise InputError("it is empty. Give a table with rows.")
        for at in filled[: _MOST_TITLE_ROWS if may_have_title else 1]:
            is_named = len(names.intersection(map(folded, rows[at]))) > len(names) / 2
            if is_named and header is not False:
                starts.append(Start(sep, at, True))
    if starts:
        return min(starts, key=lambda start: start.row)

    sep = max(previews, key=lambda sep: _evenness(previews[sep], sep == notation.decimal))
    at = _filled(previews[sep])[0]
    return Start(sep, at, _is_header(previews[sep][at:], notation) if header is None else header)


def is_position(reference: str) -> bool:
    return re.fullmatch(r"-?\d+", reference) is not None


def is_placeholder(name: str) -> bool:
    """Whether this is what pandas calls a column, or a saved row index, that has no name."""
    return re.fullmatch(r"Unnamed: \d+|__index_level_\d+__", name) is not None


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
