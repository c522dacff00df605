"""Parquet, which PyArrow reads in half of DuckDB's time."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gbdtlr_export.tablefiles.local import LocalFile
from gbdtlr_export.tablefiles.table_file import Batch, TableFile, batch_rows


def open_parquet(file: LocalFile) -> TableFile:
    path = file.unzipped().path
    with _reader(path) as reader:
        schema = reader.schema_arrow
    names, pandas = schema.names, schema.pandas_metadata or {}
    # Parquet keeps a category type for text only. pandas notes the others.
    noted = [
        c.get("field_name")
        for c in pandas.get("columns", ())
        if c.get("pandas_type") == "categorical"
    ]

    def read(positions: Sequence[int]) -> Iterator[Batch]:
        wanted = {names[at] for at in positions}
        # PyArrow selects by name, and so gives every column of a name that repeats.
        given = [at for at, name in enumerate(names) if name in wanted]
        given.sort(key=names.__getitem__)
        with _reader(path) as reader:
            size = batch_rows(len(positions))
            for batch in reader.iter_batches(size, columns=sorted(wanted), use_threads=False):
                batch.validate(full=True)  # such as that text is UTF-8
                columns = dict(zip(given, batch.columns, strict=True))
                yield Batch([_plain(columns[at]) for at in positions], np.zeros(len(batch), bool))

    return TableFile(
        names,
        read,
        categorical={
            at for at, f in enumerate(schema) if pa.types.is_dictionary(f.type) or f.name in noted
        },
        index={at for at, name in enumerate(names) if name in pandas.get("index_columns", ())},
    )


@contextmanager
def _reader(path: str) -> Iterator[pq.ParquetFile]:
    # Given a path, PyArrow would take some for addresses.
    with pa.OSFile(os.fsencode(path)) as stream:
        yield pq.ParquetFile(
            stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )


def _plain(values: pa.Array) -> pa.Array:
    """The same values, in the one layout that the other formats use too."""
    if pa.types.is_dictionary(values.type):
        return _plain(values.dictionary).take(values.indices)
    if getattr(values.type, "extension_name", None) == "arrow.uuid":
        return pa.array([uuid and str(uuid) for uuid in values.to_pylist()], pa.string())
    if values.type in (pa.large_string(), pa.string_view()):
        return values.cast(pa.string())
    return values.cast(pa.float32()) if values.type == pa.float16() else values
