"""Writing a table batch by batch, as CSV, TSV, JSON Lines or Parquet."""

import gzip
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from gbdtlr_export.errors import InputError
from gbdtlr_export.tablefiles.formats import format_of
from gbdtlr_export.tablefiles.sql import computed

# What a spreadsheet would run. Signed numbers, and ids like "-Xy3" or "@name", call nothing.
_FORMULA = r"(?s)^\s*(=.|[-+@].*[(|!])"


class Writer:
    """Writes these columns in the format that `file_name` promises.

    Turning values into text is most of the work, so `prepare` is apart, and runs on any thread.
    """

    def __init__(self, file_name: str, names: list[str]) -> None:
        self._format, self._names = format_of(file_name), names
        self._is_gzip = file_name.lower().endswith((".gz", ".gzip"))
        if self._format == "libsvm" or file_name.lower().endswith((".bz2", ".xz")):
            raise InputError(
                f"Cannot write {file_name} as what its name promises. End it in .csv, .tsv, .jsonl "
                "or .parquet, with or without .gz."
            )

    def prepare(self, columns: list[Any]) -> Any:
        batch = pa.record_batch(columns, self._names)
        if self._format == "parquet":
            return batch
        if self._format == "jsonl":
            return _json_lines(batch)
        return _delimited(batch, "\t" if self._format == "tsv" else ",")

    def write(self, prepared: Iterable[Any], path: Path | None) -> None:
        """Write one or more prepared batches to `path`, or else to standard output."""
        rest = iter(prepared)
        first = next(rest)  # ahead of the header, so that an early failure prints nothing
        with ExitStack() as stack:
            stream: Any = stack.enter_context(path.open("wb")) if path else sys.stdout.buffer
            if self._is_gzip:
                stream = stack.enter_context(gzip.GzipFile("", "wb", 1, stream, mtime=0))
            if self._format == "parquet":
                _write_parquet(stream, first.schema, chain([first], rest))
                return
            if self._format != "jsonl":
                stream.write(self.prepare([[name] for name in self._names]))
            stream.writelines(chain([first], rest))
            stream.flush()


def _json_lines(batch: pa.RecordBatch) -> pa.Buffer:
    pairs = ", ".join(f"?, c{at}" for at in range(batch.num_columns))
    lines = computed(f"json_object({pairs}) || chr(10)", batch.columns, batch.schema.names)
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()


def _delimited(batch: pa.RecordBatch, sep: str) -> pa.Buffer:
    texts, quoting = [], "none"
    for values in batch.columns:
        if not pa.types.is_primitive(values.type):
            values = _as_text(values)
            if (formulas := pc.match_substring_regex(values, _FORMULA)).true_count:
                values = pc.if_else(formulas, pc.binary_join_element_wise("'", values, ""), values)
            # PyArrow quotes all text or none, and ids are best left as they came.
            if pc.match_substring_regex(values, f'["\r\n{sep}]').true_count:
                quoting = "needed"
        texts.append(values)
    out = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=sep, quoting_style=quoting)
    pyarrow.csv.write_csv(pa.record_batch(texts, batch.schema.names), out, options)
    return out.getvalue()


def _as_text(values: pa.Array) -> pa.Array:
    try:
        return values.cast(pa.string())
    except pa.ArrowException:  # PyArrow has no text for lists, structs or raw bytes
        return computed("c0::VARCHAR", [values])


def _write_parquet(stream: Any, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    text = [field.name for field in schema if field.type == pa.string()]
    with pq.ParquetWriter(stream, schema, use_dictionary=text) as writer:
        for batch in batches:
            if batch.schema != schema:
                raise InputError(
                    "A --keep column has different types in different files, which Parquet cannot "
                    "hold. Write CSV, or score the files one by one."
                )
            writer.write_batch(batch)
