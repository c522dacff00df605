"""A trace as a table: the number that the last step sees for each slot of a categorical feature."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gbdtlr_export.importers.pipelines.cells import cells_of, intervals_of
from gbdtlr_export.importers.pipelines.raw_columns import RawColumn
from gbdtlr_export.importers.pipelines.traces import OneHot, Operation, Trace, applied
from gbdtlr_export.model import Feature
from gbdtlr_export.model.arrays import Array, grouped

_Key = tuple[int, tuple[Operation, ...]]


class Shown(NamedTuple):
    """Slot `slots[i]` of a raw column's `feature` shows `values[i]`, and any other `values[-1]`.

    One column of a one-hot encoding so takes no room for the rest of the vocabulary.
    """

    feature: Feature
    slots: Array
    values: Array

    @classmethod
    def of_all(cls, feature: Feature, by_slot: Array) -> "Shown":
        """From the value of every slot. The one that is not listed is the unseen slot."""
        slots = np.delete(np.arange(feature.size + 2), feature.size)
        return cls(feature, slots, by_slot[np.append(slots, feature.size)].astype(np.float64))

    def by_slot(self) -> Array:
        values = np.full(self.feature.size + 2, self.values[-1])
        values[self.slots] = self.values[:-1]
        return values


class Slotter:
    """Tabulates traces. What the columns of one encoder have in common is worked out once."""

    def __init__(self, columns: Mapping[int, RawColumn]) -> None:
        self.columns = columns
        self._starts: dict[_Key, tuple[Feature, Array]] = {}
        self._slots_by_code: dict[_Key, list[Array]] = {}

    def is_categorical(self, trace: Trace) -> bool:
        return self.columns[trace.column].values is not None or bool(trace.up_to_lookup)

    def shown(self, trace: Trace, levels: Any = ()) -> Shown:
        """Where a trace is of numbers, the slots are cells, in which it crosses no level."""
        raw, operations = self.columns[trace.column], trace.operations
        if not self.is_categorical(trace):
            ends = cells_of(operations, levels)
            feature = Feature.of_intervals(raw.place, intervals_of(ends))
            values = np.append(ends, raw.missing.repeat(2))  # No number is unseen.
            return Shown.of_all(feature, applied(operations, values))

        done = () if raw.values is not None else trace.up_to_lookup
        if (key := (trace.column, done)) not in self._starts:
            self._starts[key] = _categories(raw, done)
        feature, values = self._starts[key]
        for at, operation in reversed(list(enumerate(operations))):
            if isinstance(operation, OneHot) and at >= len(done):
                if (key := (trace.column, operations[:at])) not in self._slots_by_code:
                    codes = applied(operations[len(done) : at], values)
                    self._slots_by_code[key] = grouped(codes + 1, 0)[1:]
                by_code = self._slots_by_code[key]
                slots = by_code[operation.code] if operation.code < len(by_code) else np.arange(0)
                hot_and_not = applied(operations[at:], np.array([operation.code, -1]))
                return Shown(feature, slots, hot_and_not.repeat([len(slots), 1]).astype(np.float64))
        return Shown.of_all(feature, applied(operations[len(done) :], values))


def _categories(raw: RawColumn, up_to_lookup: tuple[Operation, ...]) -> tuple[Feature, Array]:
    """A column's categorical feature, and each slot's value after these operations."""
    if raw.values is not None:
        return raw.vocabulary, raw.values
    ends, unknown = cells_of(up_to_lookup), len(up_to_lookup[-1].exceptions)
    positions = applied(up_to_lookup, ends)
    is_known = positions < unknown
    values = np.concatenate((positions[is_known], [unknown], applied(up_to_lookup, raw.missing)))
    return Feature.of_intervals(raw.place, intervals_of(ends)[is_known]), values
