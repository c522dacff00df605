"""From a categorical column's values to their positions in its vocabulary."""

import weakref
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from gbdtlr_export.inputs import arrow
from gbdtlr_export.inputs.cells import blank_nulls, read_ids, read_texts
from gbdtlr_export.model import MISSING, UNSEEN, Column, Schema
from gbdtlr_export.model.arrays import Array, offsets_of

_SLOTS_PER_KEY = 8


class Vocabulary:
    """Look-up tables for one column, each built when first needed. Get one by `vocabulary_of`."""

    def __init__(self, column: Column) -> None:
        self._is_text = column.kind == "string"
        self._keys = (*column.vocabulary, column.stand_in)

    @cached_property
    def codes(self) -> dict[Any, float]:
        """The encoded value of each category, of the stand-in and of None."""
        codes: dict[Any, float] = dict(zip(self._keys, self._codes[1:].tolist(), strict=True))
        return codes | {None: MISSING}

    def fill(self, column: Column, cells: Any, out: Array) -> None:
        if self._is_text and not arrow.is_text(cells):
            out[:] = list(map(self.codes.get, read_texts(column, cells), repeat(UNSEEN)))
            return
        from gbdtlr_export.inputs import kernels

        if not self._is_text:
            kernels.look_up_ids(*self._table[:3], read_ids(column, cells), out)
            return
        views = arrow.string_views(cells)
        if views is None or not kernels.look_up_views(*self._table, views, out):
            kernels.look_up_strings(*self._table, *arrow.string_bytes(cells), out)
        blank_nulls(cells, out)

    @cached_property
    def _codes(self) -> Array:
        return np.concatenate(([UNSEEN], np.arange(len(self._keys) - 1), [MISSING]))

    @cached_property
    def _table(self) -> tuple[Array, ...]:
        from gbdtlr_export.inputs.kernels import fill_table

        count = len(self._keys)
        slots = np.zeros(1 << (_SLOTS_PER_KEY * count).bit_length(), np.uint32)
        keys = np.zeros(2 * count + 2, np.uint64)
        if self._is_text:
            texts = list(map(str.encode, self._keys))
            known = np.frombuffer(b"".join(texts), np.uint8)
            bounds = offsets_of(list(map(len, texts)))
        else:
            keys[2::2] = np.array(self._keys, np.int64).view(np.uint64)
            known, bounds = np.empty(0, np.uint8), np.empty(0, np.int64)
        fill_table(known, bounds, keys, slots)
        return slots, keys, self._codes, known, bounds


# By identity, since hashing a column would hash its whole vocabulary.
_BUILT: dict[int, Vocabulary] = {}


def vocabulary_of(column: Column) -> Vocabulary:
    """The column's tables, which are kept for as long as the column lives."""
    if id(column) not in _BUILT:
        _BUILT[id(column)] = Vocabulary(column)
        weakref.finalize(column, _BUILT.pop, id(column), None)
    return _BUILT[id(column)]


def prepare_vocabularies(schema: Schema) -> None:
    """Load the kernels that input may need, so that no later request waits for a compile."""
    from gbdtlr_export.inputs import kernels

    kernels.blank_invalid.load()
    if schema.positions("integer"):
        kernels.look_up_ids.load()
    if schema.positions("string"):
        kernels.look_up_strings.load()
        kernels.look_up_views.load()
    if not schema.is_numeric:
        kernels.fill_table.load()
