"""What compiled code asks Python about: values, rows and columns of unusual types, and errors."""

from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.arrow import Exported
from gbdtlr_export.inputs.cells import as_list, typed_values
from gbdtlr_export.inputs.compiled.hash_maps import Vocabularies
from gbdtlr_export.inputs.compiled.python_values import USUAL_TYPES, Reader
from gbdtlr_export.inputs.names import Locator, check_width
from gbdtlr_export.inputs.tables import as_record, cells_of, is_flat
from gbdtlr_export.inputs.values import pandas_null, read_value
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model.arrays import Array

_MOST_KNOWN_KEYS = 10_000


class Fallbacks:
    """Each `usual_` method gives the same data in types that compiled code reads, or raises."""

    def __init__(self, locator: Locator) -> None:
        self._locator, self._schema = locator, locator.schema
        self._usual_types = USUAL_TYPES

    @lazy
    def _known_keys(self) -> set[Any]:
        """The model's names, and other keys that have been found to mean none of them."""
        return set(self._schema.names)

    def reader(self, maps: Vocabularies) -> Reader:
        """A reader that calls on these fallbacks, and keeps them alive."""
        objects = {
            "str_type": str,
            "int_type": int,
            "float_type": float,
            "dict_type": dict,
            "list_type": list,
            "tuple_type": tuple,
            "array_type": np.ndarray,
            "exported_type": Exported,
            "none": None,
            "true": True,
            "has_only_known_keys": self._known_keys.issuperset,
            "usual_value": self.usual_value,
            "usual_row": self.usual_row,
            "usual_column": self.usual_column,
            "refuse_column": self.refuse_column,
        }
        reader = Reader(
            maps,
            is_optional=np.array([name in self._locator.optional for name in self._schema.names]),
            is_numeric=self._schema.is_numeric,
            usual_types=USUAL_TYPES.copy(),
            **{field: id(value) for field, value in objects.items()},
        )
        vars(reader)["objects"], self._usual_types = objects, reader.usual_types
        return reader

    def usual_value(self, value: Any, position: int) -> float | int | str | None:
        if value is pandas_null():
            self._usual_types[-1] = id(type(value))
        return read_value(self._schema.columns[position], value)

    def usual_row(self, row: Any, number: int) -> list[Any]:
        """A row's values, in the order of the model's columns."""
        try:
            return self._values_of(row)
        except InputError as error:
            raise InputError(f"In row {number}: {error}") if number else error from None

    def usual_column(self, source: Any, position: int, place: int) -> Array:
        if isinstance(source, np.ndarray):
            cells = source[:, place]
        elif isinstance(source, Exported):
            cells = source.original.cells(place)
        else:
            cells = source[place].original if isinstance(source[place], Exported) else source[place]
        return typed_values(self._schema.columns[position], cells)

    def refuse_column(self, source: Any, position: int, place: int) -> NoReturn:
        """Raise the error for a column in which compiled code met a value that does not fit."""
        self.usual_column(source, position, place)
        raise InputError(f"Column {self._schema.names[position]!r} changed while it was read.")

    def _values_of(self, row: Any) -> list[Any]:
        record = as_record(row)
        if record is None:
            if not is_flat(row):
                raise InputError(
                    "One row is a mapping, a sequence or a flat array, and this "
                    f"{type(row).__name__} is none of those. Give tables to predict."
                )
            values = list(as_list(cells_of(row)))
            check_width(self._schema, len(values))
            return values
        record = dict(record.items())
        places = self._locator.places(tuple(record), not isinstance(row, Mapping))
        self.remember(record)
        values = [*record.values(), None]  # an absent column's place is -1
        return list(map(values.__getitem__, places.tolist()))

    def remember(self, keys: Iterable[Any]) -> None:
        """Note the keys that are no spelling of a column, so that compiled code can pass them."""
        is_needed = self._locator.optional and self._schema.named
        if is_needed and len(self._known_keys) < _MOST_KNOWN_KEYS:
            names = (key for key in keys if type(key) is str and key not in self._known_keys)
            self._known_keys.update([n for n in names if not self._locator.could_match(n)])
