"""The columns that a pipeline takes, as its steps and its last step show them to be."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from gbdtlr_export.importers.pipelines.traces import (
    LastStepLookup,
    Lookup,
    Operation,
    Trace,
    applied,
)
from gbdtlr_export.importers.refusals import refusal
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.inputs.values import (
    are_string_categories,
    as_id,
    category_text,
    is_missing,
    whole_floats_end,
)
from gbdtlr_export.model import UNSEEN, Column, Feature, Kind, Schema
from gbdtlr_export.model.arrays import Array

_Reading = tuple[Operation, ...]
_NAN, _NONE = np.array([np.nan]), np.array([None])


@dataclass(frozen=True, eq=False)
class RawColumn:
    """A column of the model's schema, and its `place` there.

    Attributes
    ----------
    missing : (1,)
        NaN or None: whichever the pipeline was fitted on. The model takes both as that.
    values
        Of a string or integer column, the pipeline's own value for each slot.
    """

    column: Column
    place: int
    missing: Array
    values: Array | None = None

    @classmethod
    def of_column(
        cls, column: Column, place: int, missing: Array = _NAN, known: Sequence[Any] | None = None
    ) -> "RawColumn":
        """`known` are the categories as the pipeline has them, if the vocabulary may differ."""
        if column.kind == "numeric":
            return cls(column, place, missing)
        (unseen,) = Encoder(Schema((column,))).decode(np.array([[UNSEEN]]))[column.name]
        values = [*(column.vocabulary if known is None else known), unseen, *missing]
        return cls(column, place, missing, np.array(values, object))

    @property
    def vocabulary(self) -> Feature:
        return Feature.of_vocabulary(self.place, len(self.column.vocabulary))


def raw_columns(
    names: Sequence[str],
    traces: Iterable[Trace],
    kinds: Mapping[int, Kind],
    keeps_all: bool,
    is_polars: bool,
) -> dict[int, RawColumn]:
    """The columns that reach the last step, or all, by their positions in the pipeline's input.

    `kinds` are what an example or the last step shows, for columns that have no categories to tell.
    """
    readings: dict[int, dict[_Reading, None]] = defaultdict(dict)
    for trace in traces:
        readings[trace.column][_reading(trace)] = None
    kept = range(len(names)) if keeps_all else sorted(readings)
    return {
        at: _raw_column(names[at], place, list(readings[at]), kinds.get(at), is_polars)
        for place, at in enumerate(kept)
    }


def _reading(trace: Trace) -> _Reading:
    """The operations that see the column's own values, and not yet codes, bins or flags."""
    ends = (at + 1 for at, each in enumerate(trace.operations) if _ends_reading(each))
    return trace.operations[: next(ends, None)]


def _ends_reading(operation: Operation) -> bool:
    return isinstance(operation, Lookup) or bool(operation.outputs)


def _raw_column(
    name: str, place: int, readings: list[_Reading], shown: Kind | None, is_polars: bool
) -> RawColumn:
    lookups = [reading for reading in readings if reading and isinstance(reading[-1], Lookup)]
    singled_out = [v for reading in readings for each in reading for v in each.exceptions]
    missing = _missing_value(name, singled_out, lookups)
    known = [value for value in dict.fromkeys(singled_out) if not is_missing(value)]
    categories = [v for each in lookups for v in each[-1].exceptions if not is_missing(v)]
    kinds = set(map(type, categories))
    # Imputers and lookups only compare values. Any other operation computes with them.
    is_only_compared = all(
        reading and _ends_reading(reading[-1]) and all(each.exceptions for each in reading)
        for reading in readings
    )

    def are_all(wanted: Any) -> bool:
        return all(issubclass(kind, wanted) for kind in kinds)

    if is_only_compared and (
        are_string_categories(categories) if categories else shown == "string"
    ):
        column = Column(name, "string", tuple(category_text(name, value) for value in known))
        # A null in polars' text reaches the steps as None, even if training had none.
        is_none = is_polars and not any(map(_lists_nan, lookups))
        return RawColumn.of_column(column, place, _NONE if is_none else missing, known)
    is_id = kinds - {bool} if categories else lookups and shown == "integer"
    if is_only_compared and are_all(Integral) and is_id:
        known = [int(value) for value in known if not isinstance(value, str) and value % 1 == 0]
        column = Column(name, "integer", tuple(as_id(name, value) for value in known))
        return RawColumn.of_column(column, place, missing, known)
    if are_all(Real | np.bool_):
        if any(isinstance(v, int) and abs(v) >= whole_floats_end(np.float64) for v in categories):
            raise refusal(
                f"column {name!r}, whose ids are too long for a float but are also read as one,",
                "Give it only to encoders, or to an imputer of its own ahead of them.",
            )
        return RawColumn(Column(name), place, missing)
    listed = " and ".join(sorted(kind.__name__ for kind in kinds))
    raise refusal(
        f"column {name!r}, whose categories are of type {listed},",
        "Train on strings, numbers or intervals of numbers, with NaN where missing. A step that "
        "computes needs numbers, not their text.",
    )


def _lists_nan(lookup: _Reading) -> bool:
    return any(value != value for value in lookup[-1].exceptions)


def _missing_value(name: str, singled_out: list[Any], lookups: list[_Reading]) -> Array:
    nan, has_none = _NAN.astype(object), any(value is None for value in singled_out)
    if has_none:
        are_apart = any(applied(each, nan)[0] < len(each[-1].exceptions) for each in lookups)
    else:
        # pandas turns a None that an imputer has left into NaN, which the encoder then lists.
        encoders = (each for each in lookups if not isinstance(each[-1], LastStepLookup))
        seen = (applied(each[:-1], nan)[0] for each in filter(_lists_nan, encoders))
        are_apart = not all(map(is_missing, seen))
    if are_apart:
        raise refusal(
            f"a pipeline that tells None from NaN in column {name!r}",
            "Fit it with NaN for every missing value: `frame.fillna(numpy.nan)`. A null in polars' "
            "text or flags is None: give their imputer `missing_values=None`.",
        )
    return _NONE if has_none else _NAN
