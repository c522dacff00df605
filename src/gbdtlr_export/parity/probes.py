"""Rows made from the model alone, which reach every leaf and try every split."""

from collections.abc import Iterator
from math import ceil
from typing import Any

import numpy as np

from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array, batch_bounds, offsets_of
from gbdtlr_export.model.landmarks import landmarks, values_for_keys
from gbdtlr_export.parity.keyed_trials import KeyedTrials
from gbdtlr_export.parity.packed_trials import PackedTrials

KEYS_OF_A_TABLE, KEYS_OF_ALL_TABLES = 1024, 2**14
_FEWEST_FURTHER_ROWS = 64


class Probes:
    """The probe rows of a model, the same on every run. `batches` can be read once.

    First come the rows that try the splits. More then hold each of the model's `landmarks` that no
    trial needed, and each table's keys, up to `KEYS_OF_A_TABLE` of them. Many tables share
    `KEYS_OF_ALL_TABLES`.
    """

    def __init__(self, model: Model, dtype: Any = np.float64) -> None:
        self._model, self._random = model, np.random.default_rng(0)
        self._values = [
            _with_infinities(values, dtype) if column.kind == "numeric" else values
            for column, values in zip(model.schema.columns, landmarks(model), strict=True)
        ]
        self._all_values = np.concatenate(self._values)
        self._starts = offsets_of(list(map(len, self._values)))
        forest = model.forest
        last = max((forest.features[at].column for at in np.unique(forest.feature)), default=0)
        trials = KeyedTrials if last >= len(self._values) else PackedTrials
        self._trials = trials(model, self._values, self._random)

    @property
    def reachable(self) -> Array:
        """(leaves,): whether any row of type `dtype` can reach each, once `batches` is read.

        A leaf behind derived columns for which the search gave up counts as reachable.
        """
        return self._trials.reachable

    def batches(self, size: int) -> Iterator[Array]:
        """Encoded rows, at most `size` at a time."""
        unused = [np.ones(len(values), bool) for values in self._values]
        for fixed in self._trials.batches(size):
            for column, indices in fixed.items():
                unused[column][indices] = False
            yield self._rows(len(indices), fixed)

        rest = [self._random.permutation(np.flatnonzero(flags)) for flags in unused]
        total = max(_FEWEST_FURTHER_ROWS, *map(len, rest))
        for start, stop in batch_bounds(total, size):
            fixed = {column: indices[start:stop] for column, indices in enumerate(rest)}
            yield self._rows(stop - start, fixed)

        # Each batch looks up every table, so the tables' rows go together.
        tables = self._model.tables_in_use.values()
        most = min(KEYS_OF_A_TABLE, ceil(KEYS_OF_ALL_TABLES / max(1, len(tables))))
        waiting = np.empty((0, len(self._values)))
        for table in tables:
            keys = table.keys[self._random.permutation(table.size)[:most]]
            held = {at: values_for_keys(table, keys, at, self._values[at]) for at in table.columns}
            for start, stop in batch_bounds(len(keys), size):
                if len(waiting) + stop - start > size:
                    yield waiting
                    waiting = waiting[:0]
                fixed = {at: own[start:stop] for at, own in held.items()}
                waiting = np.vstack((waiting, self._rows(stop - start, fixed)))
        if len(waiting):
            yield waiting

    def _rows(self, count: int, fixed: dict[int, Array]) -> Array:
        """Rows that start with these landmarks, and have random ones everywhere else."""
        chosen = self._random.integers(np.diff(self._starts), size=(count, len(self._values)))
        for column, given in fixed.items():
            chosen[: len(given), column] = given
        return np.take(self._all_values, self._starts[:-1] + chosen)


def _with_infinities(values: Array, dtype: Any) -> Array:
    """A numeric column's landmarks in the given type, ascending, with missing last."""
    with np.errstate(over="ignore"):
        near = values.astype(dtype)
        if near.dtype != values.dtype:
            near = np.array([near, np.nextafter(near, -np.inf), np.nextafter(near, np.inf)])
    return np.unique(np.append(near, (-np.inf, np.inf)))
