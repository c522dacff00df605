"""The one way in: any container, to the encoded rows that a model reads."""

from collections.abc import Collection
from typing import Any

from gbdtlr_export.inputs.binding import BoundTable, bind, decode, encode
from gbdtlr_export.inputs.names import check_optional
from gbdtlr_export.model import Schema
from gbdtlr_export.model.arrays import Array


class Encoder:
    """Reads data for a schema. `optional` names the columns that may be absent."""

    def __init__(self, schema: Schema, optional: Collection[str] = ()) -> None:
        self.schema, self.optional = schema, check_optional(schema, optional)

    def bind(self, data: Any) -> BoundTable:
        return bind(self.schema, data, self.optional)

    def encode(self, data: Any) -> Array:
        return encode(self.schema, data, self.optional)

    def decode(self, rows: Array) -> dict[str, Array]:
        return decode(self.schema, rows)
