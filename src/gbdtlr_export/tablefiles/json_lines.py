"""JSON Lines, or one JSON array of objects."""

from collections.abc import Iterator, Sequence

import numpy as np

from gbdtlr_export.tablefiles.local import LocalFile
from gbdtlr_export.tablefiles.sql import FILE, query
from gbdtlr_export.tablefiles.table_file import Batch, TableFile, batch_rows

# Without case_insensitive_keys, a key's second spelling would be read as missing.
_READ = f"read_json({FILE}, records=true, case_insensitive_keys=true"
_KEPT_TYPES = ("BIGINT", "DOUBLE", "BOOLEAN")
# Values of mixed types, and integers that may not fit a signed 64 bits.
_UNTYPED = ("JSON", "UBIGINT", "HUGEINT")
_NESTED_ENDS = ("]", ")")  # of types such as JSON[] and STRUCT(a JSON)
_ADVICE = (
    "Each line must be one JSON object, with keys that are distinct and not empty. "
    "Correct it, or see --format and --encoding."
)


def open_json_lines(file: LocalFile, encoding: str | None) -> TableFile:
    """Keys and types come from the whole file: records often leave out what is missing."""
    file = file.as_utf8(encoding) if encoding else file
    file.check_gzip()
    describe = (
        f"DESCRIBE FROM {_READ}, sample_size=-1, maximum_depth=2, map_inference_threshold=-1, "
        "field_appearance_threshold=0)"
    )
    types = {
        column["column_name"]: column["column_type"]
        for batch in query(describe, file, _ADVICE, batch_rows(1))
        for column in batch.to_pylist()
    }
    columns = {name: kind if kind in _KEPT_TYPES else "VARCHAR" for name, kind in types.items()}

    def read(positions: Sequence[int]) -> Iterator[Batch]:
        sql = (
            f"SELECT false, {''.join(f'#{at + 1}, ' for at in positions)} "
            f"FROM {_READ}, format='auto', columns=$columns)"
        )
        for batch in query(sql, file, _ADVICE, batch_rows(len(positions)), columns=columns):
            yield Batch(batch.columns[1:], np.zeros(len(batch), bool))

    untyped = {at for at, kind in enumerate(types.values()) if kind in _UNTYPED}
    nested = {at for at, kind in enumerate(types.values()) if kind.endswith(_NESTED_ENDS)}
    return TableFile(list(types), read, untyped, nested=nested)
