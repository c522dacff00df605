"""Runs of rows that remember where they came from, so that an error can name the row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gbdtlr_export.cli.tables.cells import Cells
from gbdtlr_export.cli.tables.sources import Source
from gbdtlr_export.cli.terminal import tell
from gbdtlr_export.errors import InputError
from gbdtlr_export.model.arrays import Array


@dataclass(frozen=True)
class Rows:
    """The columns at `positions` of a source. `numbers` count its rows from 1, below any header."""

    source: Source
    positions: Sequence[int]
    batch: pa.RecordBatch
    numbers: Array

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, part: slice | Array) -> "Rows":
        batch = self.batch[part] if isinstance(part, slice) else self.batch.filter(part)
        return Rows(self.source, self.positions, batch, self.numbers[part])

    def locate(self, index: int) -> str:
        return f"{self.source.path}, row {self.numbers[index]:,}"

    def cells(self, position: int) -> Cells:
        source = self.source
        values = self.batch.column(f"c{position}")
        untyped = position in source.scan.untyped
        return Cells(source.names[position], values, untyped, source.options, self.locate)


def read_rows(
    source: Source, positions: Sequence[int], *, labelled: bool = False
) -> Iterator[Rows]:
    """Stream these columns.

    Spreadsheets save unused rows as bare separators. They are left out, and counted aloud, where
    that shifts no score from its row: at the end of a file, and anywhere in a `labelled` one.
    """
    positions = sorted(set(positions))
    is_empty = "false"
    if source.scan.sep and (labelled or not source.options.keep_empty_rows):
        is_empty = " AND ".join(f"c{at} IS NULL" for at in range(len(source.names)))
    held: list[Rows] = []
    read = passed = 0
    for batch in source.batches([*(f"c{at}" for at in positions), f"{is_empty} AS empty"]):
        rows = Rows(source, positions, batch, np.arange(read, read + len(batch)) + 1)
        read += len(rows)
        ready = [rows]
        if batch["empty"].true_count:
            filled = ~batch["empty"].to_numpy(zero_copy_only=False)
            end = np.flatnonzero(filled).max(initial=-1) + 1
            ready = [rows[filled] if labelled else rows[:end]]
        if len(ready[0]):
            ready, held = [*held, *ready], []
            passed += sum(map(len, ready))
            yield from ready
        if not labelled and len(ready[-1]) < len(rows):
            held.append(rows[len(ready[-1]) :])
    if passed < read:
        where = "" if labelled else " at its end; --keep-empty-rows scores them"
        tell(f"{source.path}: skipped {read - passed:,} empty row(s){where}.")


def require_rows(count: int, sources: Sequence[Source]) -> None:
    if not count:
        paths = ", ".join(source.path for source in sources)
        raise InputError(f"There are no rows in {paths}. Give a table with rows below its header.")


def joined(parts: Sequence[Cells], name: str) -> Cells:
    """One column from many runs of rows. Where files disagree on its type, it becomes text."""
    filled = [part for part in parts if part.values.null_count < len(part.values)] or parts[:1]
    types = {part.values.type for part in filled}
    common = filled[0].values.type
    untyped = len(types) > 1 or any(part.untyped for part in filled)
    if untyped or filled[0].is_text:
        common = pa.large_string()
        for part in filled:
            if pa.types.is_nested(part.values.type):
                part.refuse_any(part.values.is_valid(), "is no single value. Use --drop.")
    arrays = [
        part.values.cast(common)
        if part.values.null_count < len(part.values)
        else pa.nulls(len(part.values), common)
        for part in parts
    ]
    starts = np.cumsum([0, *map(len, arrays)])
    locators = [part.locate for part in parts]

    def locate(index: int) -> str:
        part = np.searchsorted(starts, index, "right") - 1
        return locators[part](index - starts[part])

    return Cells(name, pa.concat_arrays(arrays), untyped, parts[0].options, locate)
