"""Writing a table batch by batch, as CSV, TSV, JSON Lines or Parquet."""

import gzip
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gbdtlr_export.cli.tables.options import format_of
from gbdtlr_export.cli.tables.sources import connect
from gbdtlr_export.errors import InputError

_ROWS_IN_A_GROUP = 1 << 17
# What a spreadsheet would run. Signed numbers, and ids like "-Xy3" or "@name", call nothing.
_FORMULA = r"(?s)^\s*(=.|[-+@].*[(|!])"


@dataclass(frozen=True)
class Writer:
    """`prepare` a batch on any thread, then `write` what it returns, in order."""

    prepare: Callable[[pa.RecordBatch], Any]
    write: Callable[[Any], object]


@contextmanager
def open_writer(path: Path | None, file_name: str, names: list[str]) -> Iterator[Writer]:
    """Write to `path`, or else to standard output, in the format that `file_name` promises."""
    with ExitStack() as stack:
        stream: Any = sys.stdout.buffer
        kind = format_of(file_name)
        if path is not None:
            stream = stack.enter_context(path.open("wb"))
            if file_name.lower().endswith(".gz"):
                stream = stack.enter_context(gzip.GzipFile("", "wb", 1, stream, mtime=0))
        if kind == "parquet":
            yield Writer(lambda batch: batch, stack.enter_context(_parquet_writer(stream)))
        elif kind == "jsonl":
            yield Writer(_json_lines, stream.write)
        else:
            prepare = partial(_delimited, sep="\t" if kind == "tsv" else ",")
            # The header waits for the first rows, so that an early failure prints nothing.
            waiting = [prepare(pa.record_batch([[name] for name in names], names))]

            def write(lines: pa.Buffer) -> None:
                stream.writelines([*waiting, lines])
                waiting.clear()

            yield Writer(prepare, write)
        stream.flush()


def _as_text(values: pa.Array) -> pa.Array:
    """Values as text; a float has the fewest digits that read back as the same bits."""
    if pa.types.is_nested(values.type) or pa.types.is_binary(values.type):
        return _computed("value::VARCHAR", pa.record_batch({"value": values}))
    return values.cast(pa.string())


def _delimited(batch: pa.RecordBatch, sep: str) -> pa.Buffer:
    # Arrow's own CSV writer quotes every string, so kept ids would not come out as they went in.
    columns = []
    for values in batch.columns:
        text = _as_text(values)
        if not pa.types.is_primitive(values.type):
            if (formulas := pc.match_substring_regex(text, _FORMULA)).true_count:
                text = pc.if_else(formulas, pc.binary_join_element_wise("'", text, ""), text)
            special = pc.match_substring_regex(text, f'["\r\n{sep}]')
            if special.true_count:
                doubled = pc.replace_substring(text, '"', '""')
                text = pc.if_else(special, pc.binary_join_element_wise('"', doubled, '"', ""), text)
        columns.append(text)
    return _as_lines(pc.binary_join_element_wise(*columns, sep, null_handling="replace"))


def _json_lines(batch: pa.RecordBatch) -> pa.Buffer:
    return _as_lines(_computed("to_json(batch)::VARCHAR", batch))


def _computed(expression: str, batch: pa.RecordBatch) -> pa.Array:
    with connect() as database:
        rows = database.from_arrow(pa.table(batch)).set_alias("batch").select(expression)
        return rows.to_arrow_table().column(0).combine_chunks()


def _as_lines(text: pa.Array) -> pa.Buffer:
    _, offsets, characters = pc.binary_join_element_wise(text, "", "\n").buffers()
    return characters[: np.frombuffer(offsets, np.int32)[len(text)]]


@contextmanager
def _parquet_writer(stream: Any) -> Iterator[Callable[[pa.RecordBatch], None]]:
    writer: Any = None
    group: list[pa.RecordBatch] = []

    def write(batch: pa.RecordBatch) -> None:
        nonlocal writer
        if writer is None:
            text = [field.name for field in batch.schema if field.type == pa.string()]
            writer = stack.enter_context(
                pq.ParquetWriter(stream, batch.schema, use_dictionary=text)
            )
        if batch.schema != writer.schema:
            raise InputError(
                "A --keep column has different types in different files, which Parquet cannot "
                "hold. Write CSV, or score the files one by one."
            )
        if sum(map(len, group)) >= _ROWS_IN_A_GROUP:
            writer.write_table(pa.Table.from_batches(group))
            group.clear()
        group.append(batch)

    with ExitStack() as stack:
        yield write
        writer.write_table(pa.Table.from_batches(group))
