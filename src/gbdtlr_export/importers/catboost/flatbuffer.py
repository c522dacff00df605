"""As much of FlatBuffers as a CatBoost file needs. An offset past the end raises a ValueError."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from gbdtlr_export.importers.refusals import refuse_unknown
from gbdtlr_export.model.arrays import Array


class Record:
    """A table of a buffer. `fields` names its fields, in order, and any further one is refused."""

    def __init__(self, data: memoryview, start: int, fields: Sequence[str]) -> None:
        self._data = data
        layout = start - self._read("<i4", start).item()
        size = self._read("<u2", layout).item()
        offsets = self._read("<u2", layout, size // 2)[2:].tolist()
        present = [at for at, offset in enumerate(offsets) if offset]
        refuse_unknown("a CatBoost model with the field number", present, range(len(fields)))
        self._places = {fields[at]: start + offsets[at] for at in present}

    @classmethod
    def root(cls, data: memoryview, fields: Sequence[str]) -> Self:
        return cls(data, np.frombuffer(data, "<u4", 1).item(), fields)

    def number(self, field: str, dtype: str = "<i4", default: float = 0) -> Any:
        return self._read(dtype, self._places[field]).item() if field in self._places else default

    def array(self, field: str, dtype: Any = "<i4") -> Array:
        if field not in self._places:
            return np.empty(0, dtype)
        return self._vector(self._target(self._places[field]), dtype)

    def text(self, field: str) -> str:
        return self.array(field, "u1").tobytes().decode()

    def texts(self, field: str) -> list[str]:
        return [self._vector(start, "u1").tobytes().decode() for start in self._items(field)]

    def record(self, field: str, fields: Sequence[str]) -> "Record":
        return Record(self._data, self._target(self._places[field]), fields)

    def records(self, field: str, fields: Sequence[str]) -> list["Record"]:
        return [Record(self._data, start, fields) for start in self._items(field)]

    def _items(self, field: str) -> list[int]:
        """Where each item of a vector of offsets starts."""
        count = len(self.array(field))
        first = self._target(self._places[field]) + 4 if count else 0
        return [self._target(first + 4 * at) for at in range(count)]

    def _vector(self, start: int, dtype: Any) -> Array:
        return self._read(dtype, start + 4, self._read("<u4", start).item())

    def _target(self, place: int) -> int:
        return place + int(self._read("<u4", place).item())

    def _read(self, dtype: Any, start: int, count: int = 1) -> Array:
        return np.frombuffer(self._data, dtype, count, start)
