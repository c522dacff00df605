"""One row at a time, with as little Python as the rules allow."""

from collections.abc import Collection
from struct import Struct
from struct import error as StructError
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.binding import encode
from gbdtlr_export.inputs.cells import as_list
from gbdtlr_export.inputs.names import check_width
from gbdtlr_export.inputs.tables import as_record, cells_of, is_flat
from gbdtlr_export.inputs.values import READERS, as_id, as_text
from gbdtlr_export.inputs.vocabulary import number_encoder_of, vocabulary_of
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import MISSING, UNSEEN, Schema
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.schema import LARGEST_ID, SMALLEST_ID


class RowEncoder:
    """Encodes a mapping, a sequence or a flat array, as `encode` would a table of that one row."""

    def __init__(self, schema: Schema, optional: Collection[str]) -> None:
        self._schema, self._optional = schema, optional
        self._pack = Struct(f"{len(schema.columns)}d").pack
        self._shape = (len(schema.columns),)
        self._encode_numbers = number_encoder_of(schema).encode

    @lazy
    def _fields(self) -> list[tuple[str, dict[Any, float] | None, Any]]:
        return [
            (
                column.name,
                None if column.kind == "numeric" else vocabulary_of(column).codes,
                READERS[column.kind],
            )
            for column in self._schema.columns
        ]

    def encode(self, row: Any) -> Array:
        if type(row) is not dict:
            is_array = type(row) is np.ndarray and row.shape == self._shape
            if is_array and (encoded := self._encode_numbers(row)) is not None:
                return encoded
            if as_record(row) is not None:
                return encode(self._schema, [row], self._optional)[0, :]
            row = self._as_dict(row)
        try:
            return self._encode_dict(row)
        except (KeyError, StructError):
            # The rules for tables find a respelled name, or else say what is wrong.
            return encode(self._schema, [row], self._optional)[0, :]

    def _encode_dict(self, row: dict[Any, Any]) -> Array:
        encoded = []
        for name, codes, read in self._fields:
            value = row[name]
            if codes is None:
                if type(value) is not float and type(value) is not int:
                    value = None if value is None else read(name, value)
                encoded.append(MISSING if value is None else value)
            elif (
                (type(value) is str and read is as_text)
                or value is None
                or (type(value) is int and read is as_id and SMALLEST_ID <= value <= LARGEST_ID)
            ):
                encoded.append(codes.get(value, UNSEEN))
            else:
                encoded.append(codes.get(read(name, value), UNSEEN))
        return np.frombuffer(self._pack(*encoded))

    def _as_dict(self, row: Any) -> dict[Any, Any]:
        if not is_flat(row):
            raise _not_a_row(row)
        check_width(self._schema, len(row))
        return dict(zip(self._schema.names, as_list(cells_of(row)), strict=True))


def _not_a_row(row: Any) -> InputError:
    return InputError(
        f"One row is a mapping, a sequence or a flat array, and this {type(row).__name__} is none "
        "of those. Give tables to predict."
    )
