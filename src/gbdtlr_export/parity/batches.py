"""Rows in the two forms that a comparison needs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdtlr_export.inputs.binding import BoundTable, decode
from gbdtlr_export.model import UNSEEN, Model, Schema
from gbdtlr_export.model.arrays import Array, batch_bounds

_CELLS = 2**22


@dataclass(frozen=True)
class Batch:
    """Encoded `rows`, and the `data` that a caller would send for them."""

    rows: Array
    data: Array | dict[str, Array]

    @classmethod
    def of(cls, schema: Schema, rows: Array) -> "Batch":
        return cls(rows, rows if schema.is_numeric else decode(schema, rows))

    def part(self, start: int, stop: int) -> Any:
        if isinstance(self.data, dict):
            return {name: values[start:stop] for name, values in self.data.items()}
        return self.data[start:stop]


def batch_size(model: Model) -> int:
    """As many rows as keep every array of a comparison to a few tens of megabytes."""
    widest = max(model.forest.tree_count + len(model.schema.columns), model.outputs)
    return min(2**15, max(16, _CELLS // widest))


def given_batches(table: BoundTable, size: int, dtype: Any) -> Iterator[Batch]:
    """The caller's rows. Values that the model has not seen are kept: the source may know them."""
    schema, originals = table.schema, {}
    for start, stop in batch_bounds(table.rows, size):
        rows = np.array(table.encode(start, stop), np.float64)
        numeric = schema.positions("numeric")
        with np.errstate(over="ignore"):
            rows[:, numeric] = rows[:, numeric].astype(dtype)
        batch = Batch.of(schema, rows)
        for at, column in enumerate(schema.columns):
            if column.kind != "numeric" and (unseen := rows[:, at] == UNSEEN).any():
                assert isinstance(batch.data, dict)
                if at not in originals:
                    originals[at] = table.values(at)
                batch.data[column.name][unseen] = originals[at][start:stop][unseen]
        yield batch
