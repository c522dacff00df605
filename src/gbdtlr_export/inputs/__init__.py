"""Arrays, frames and records, turned into the encoded rows that a model reads."""

from gbdtlr_export.inputs.binding import BoundTable, bind, decode, encode
from gbdtlr_export.inputs.inference import infer_schema
from gbdtlr_export.inputs.tables import Table, open_table

__all__ = ["BoundTable", "Table", "bind", "decode", "encode", "infer_schema", "open_table"]
