"""The DATA of a command: open files, the columns that flags name, and numbered rows."""

import tempfile
from argparse import Namespace
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from gbdtlr_export.cli.terminal import tell
from gbdtlr_export.errors import InputError, listed, quoted
from gbdtlr_export.inputs.from_files.file_columns import FileColumn, Notation
from gbdtlr_export.inputs.from_files.file_headers import find_start, is_placeholder, is_position
from gbdtlr_export.inputs.from_files.file_totals import refuse_totals
from gbdtlr_export.inputs.names import match_names
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.schema import made_up_names
from gbdtlr_export.tablefiles.formats import ReadOptions
from gbdtlr_export.tablefiles.opening import open_file, shown_path
from gbdtlr_export.tablefiles.table_file import TableFile

SkipEmpty = Literal["anywhere", "at the end", "nowhere"]

_TAIL_ROWS = 20
_COLUMN_FLAGS = (
    "label",
    "weight",
    "group",
    "time",
    "by",
    "baseline",
    "keep",
    "drop",
    "categorical",
)


@dataclass(frozen=True)
class FileRows:
    """Some of a file's columns, by position. `numbers` count rows from 1, below any header.

    `matrix` is the features of a sparse file, with the file's own indices.
    """

    file: "DataFile"
    columns: Mapping[int, pa.Array]
    numbers: Array
    matrix: Any = None

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, indices: Array) -> "FileRows":
        columns = {at: values.take(indices) for at, values in self.columns.items()}
        matrix = None if self.matrix is None else self.matrix[indices]
        return FileRows(self.file, columns, self.numbers[indices], matrix)

    def column(self, position: int) -> FileColumn:
        file, numbers = self.file, self.numbers
        return FileColumn(
            file.names[position],
            self.columns[position],
            position in file.contents.untyped,
            file.notation,
            place=lambda index: f"{file.path}, row {numbers[index]:,}",
        )


class DataFile:
    """An open file. `path` is for messages."""

    def __init__(self, path: str, contents: TableFile, notation: Notation) -> None:
        self.path, self.contents, self.notation = path, contents, notation
        self.names = [name or f"Unnamed: {at}" for at, name in enumerate(contents.names)]
        if not contents.has_header:
            self.names = made_up_names(len(self.names))

    def is_index(self, position: int) -> bool:
        """Whether this is a saved row index, or what a trailing separator leaves."""
        return position in self.contents.index or is_placeholder(self.names[position])

    def find(self, names: Sequence[str]) -> list[int | None]:
        """Where these columns are, by the rules for a model's columns."""
        try:
            return match_names(names, self.names)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None

    def flagged(self, args: Namespace) -> dict[str, list[int]]:
        """The positions of the columns that each flag gave, by name or by position."""
        given = _references(args)
        if self.contents.is_sparse:
            given["categorical"] = []  # which names features, and those are not columns
        return {flag: [self.resolve(each, flag) for each in given[flag]] for flag in given}

    def describe(self) -> str:
        """The names as they were read, and what to do if they look wrong."""
        if self.contents.is_sparse:
            return f"It is libsvm text, in which a flag can name only {listed(self.names)}."
        return (
            f"Its columns were read as {listed(self.names)}; if that is wrong, "
            "see --sep, --skip, --no-header and --format."
        )

    def rows(self, positions: Collection[int], skip_empty: SkipEmpty) -> Iterator[FileRows]:
        """The rows in batches. `skip_empty` says where to leave out those of bare separators."""
        wanted, last = sorted(set(positions)), None
        for last in self._filled(wanted, skip_empty):
            yield last
        if last and wanted and self.contents.sep:
            tail = last.take(np.arange(len(last))[-_TAIL_ROWS:])
            again = (list(map(rows.column, wanted)) for rows, _ in self._read(wanted))
            refuse_totals(list(map(tail.column, wanted)), again)

    def _filled(self, positions: Sequence[int], skip_empty: SkipEmpty) -> Iterator[FileRows]:
        keep_places = skip_empty == "at the end"
        skipped, waiting = 0, list[FileRows]()
        for rows, is_empty in self._read(positions):
            is_skipped = is_empty & (skip_empty != "nowhere")
            if keep_places:
                is_skipped = np.logical_and.accumulate(is_skipped[::-1])[::-1]
            if not is_skipped.all():
                yield from waiting  # they were not at the end after all
                skipped -= sum(map(len, waiting))
                waiting = []
                yield rows.take(np.flatnonzero(~is_skipped)) if is_skipped.any() else rows
            skipped += int(np.count_nonzero(is_skipped))
            if keep_places and is_skipped.any():
                waiting.append(rows.take(np.flatnonzero(is_skipped)))
        if skipped:
            where = " at its end; --keep-empty-rows scores them" if keep_places else ""
            tell(f"{self.path}: skipped {skipped:,} empty row(s){where}.")

    def _read(self, wanted: Sequence[int]) -> Iterator[tuple[FileRows, Array]]:
        end = 1
        for columns, is_empty, matrix in self.contents.read(wanted):
            numbers = np.arange(end, end := end + len(is_empty))
            if len(numbers):
                by_position = dict(zip(wanted, columns, strict=True))
                yield FileRows(self, by_position, numbers, matrix), is_empty

    def resolve(self, reference: str, flag: str) -> int:
        (found,), width = self.find([reference]), len(self.names)
        if found is not None:
            return found
        if is_position(reference) and -width <= int(reference) < width:
            return int(reference) % width
        raise InputError(
            f"{self.path} has no column {quoted(reference)} for --{flag}. Give a name or a "
            f"position from 0 to {width - 1}. {self.describe()}"
        )


@contextmanager
def open_data(
    args: Namespace, paths: Sequence[str], needed: Collection[str] = ()
) -> Iterator[list[DataFile]]:
    """Open the files as the flags say. The `needed` names help to tell a header from a title."""
    options = ReadOptions(args.format, args.sep, args.skip, args.encoding)
    notation = Notation(args.decimal, args.null)
    named = [name for given in _references(args).values() for name in given]
    find = partial(
        find_start,
        wanted=[*needed, *(name for name in named if not is_position(name))],
        notation=notation,
        header=args.header,
        may_have_title=args.skip is None,
    )
    with tempfile.TemporaryDirectory(prefix="gbdtlr-") as scratch:
        files = []
        for path in paths:
            contents = open_file(path, options, find, scratch)
            if contents.title_rows:
                tell(f"{shown_path(path)}: skipped {contents.title_rows} title row(s).")
            if contents.lacks_index_name:
                tell(f"{shown_path(path)}: took each row's extra first cell for a row index.")
            files.append(DataFile(shown_path(path), contents, replace(notation, sep=contents.sep)))
        if len({file.contents.is_sparse for file in files}) > 1:
            raise InputError(
                "Some files are libsvm text and some are not. Give one kind at a time."
            )
        yield files


def require_rows(count: int, files: Sequence[DataFile]) -> None:
    if not count:
        paths = ", ".join(file.path for file in files)
        raise InputError(f"There are no rows in {paths}. Give a table with rows below its header.")


def _references(args: Namespace) -> dict[str, list[str]]:
    given = {flag: getattr(args, flag, None) for flag in _COLUMN_FLAGS}
    return {
        flag: [value] if isinstance(value, str) else value or [] for flag, value in given.items()
    }
