"""The estimator's parameters that speak of columns, by name or by position in the given table."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.tables import Table
from gbdtlr_export.model import Feature, Schema
from gbdtlr_export.model.schema import made_up_names
from gbdtlr_export.training.data.crosses import Cross


class ColumnArguments:
    """Reads such parameters for a table. If `time` names a column, that is no feature."""

    def __init__(self, table: Table, time: Any) -> None:
        self._names = table.names or made_up_names(table.width)
        self._time = time if isinstance(time, str) else None

    def categorical(self, given: Any) -> Any:
        """The same columns, in a form that holds once the time column is gone."""
        if given is None or self._time is None:
            return given
        keys = [given] if isinstance(given, str) else given
        return [self._name_of(key, "categorical") for key in keys]

    def monotone(self, given: Any, schema: Schema) -> Any:
        """Signs for some columns or for all, restated by the schema's names."""
        if not isinstance(given, Mapping):
            if isinstance(given, str) or len(_as_list(given) or ()) != len(self._names):
                raise InputError(
                    f"`monotone` is {given!r}. Give a mapping such as {{'price': -1}}, or -1, 0 or "
                    f"1 for each of the {len(self._names)} columns."
                )
            given = {name: sign for name, sign in zip(self._names, given, strict=True) if sign}
        return {
            schema.names[self._position_of(key, "monotone", schema)]: sign
            for key, sign in given.items()
        }

    def crosses(
        self, given: Any, schema: Schema, features: Sequence[Feature]
    ) -> tuple[Cross, ...] | None:
        """The named crosses of these categorical features, or None for "auto"."""
        if isinstance(given, str) and given == "auto":
            return None
        listed = [] if given is None else _as_list(given)
        named = [_as_list(each) for each in listed or ()]
        if listed is None or None in named:
            raise InputError(
                f"`crosses` is {given!r}. Give 'auto', None, or a list of tuples of columns, such "
                "as [('user', 'item')]."
            )
        by_column, found = {feature.column: feature for feature in features}, {}
        for keys in named:
            columns = tuple(sorted({self._position_of(k, "crosses", schema) for k in keys or ()}))
            if len(columns) < 2:
                raise InputError(f"The cross {keys!r} needs two or more different columns.")
            if numeric := [schema.names[at] for at in columns if at not in by_column]:
                raise InputError(
                    f"The cross {keys!r} has the numeric column {numeric[0]!r}. Cross categories "
                    "only: list whole numbers in `categorical` (--categorical), and bin others."
                )
            found[columns] = Cross(tuple(by_column[at] for at in columns))
        return tuple(found.values())

    def _position_of(self, key: Any, parameter: str, schema: Schema) -> int:
        """Where the column is among the features. Frozen trees may have names of their own."""
        if str(key) in schema.names:
            return schema.names.index(str(key))
        name = self._name_of(key, parameter)
        if name in schema.names:
            return schema.names.index(name)
        if schema.named and self._names != made_up_names(len(self._names)):
            raise InputError(f"`{parameter}` lists {key!r}, which the trees were not trained on.")
        return [other for other in self._names if other != self._time].index(name)

    def _name_of(self, key: Any, parameter: str) -> str:
        is_position = isinstance(key, Integral) and not isinstance(key, bool)
        if str(key) in self._names:
            name = str(key)
        elif is_position and 0 <= key < len(self._names):
            name = self._names[key]
        else:
            raise InputError(f"`{parameter}` lists {key!r}, which is not a column of the data.")
        if name == self._time:
            raise InputError(f"`{parameter}` lists {name!r}, which is the time and so no feature.")
        return name


def _as_list(given: Any) -> list[Any] | None:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else None
