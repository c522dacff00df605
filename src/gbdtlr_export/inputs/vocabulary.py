"""From categorical columns' values to their positions in the vocabularies."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from gbdtlr_export.inputs import arrow, kernels
from gbdtlr_export.inputs.cells import blank_nulls, read_ids, read_texts
from gbdtlr_export.inputs.values import FLOAT_TYPES, pandas_null, whole_floats_end
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import MISSING, UNSEEN, Column, Schema
from gbdtlr_export.model.arrays import Array, joined, offsets_of

Owner = TypeVar("Owner")
Built = TypeVar("Built")

_SLOTS_PER_KEY = 8
_FEWEST_OBJECTS_FOR_A_KERNEL = 100
# By NumPy's type code: the size from which an id may have lost digits on its way to float64.
_WHOLE_NUMBERS_END = {
    code: whole_floats_end(code if code in "ef" else np.float64)
    for code in "?efd" + np.typecodes["AllInteger"]
}


def _kept_with_its_owner(build: Callable[[Owner], Built]) -> Callable[[Owner], Built]:
    """A cache by identity, since hashing a column would hash its whole vocabulary."""
    built: dict[int, Built] = {}

    def get(owner: Owner) -> Built:
        if id(owner) not in built:
            built.setdefault(id(owner), build(owner))
            weakref.finalize(owner, built.pop, id(owner), None)
        return built[id(owner)]

    return get


@dataclass(frozen=True)
class _NarrowColumn(Column):
    noticed: Array = field(default_factory=lambda: np.empty(0), compare=False)

    def __post_init__(self) -> None:
        """The column that this copies has been checked."""


def narrowed(schema: Schema, noticed: Sequence[Array]) -> Schema:
    """A schema that encodes only the categories at these positions, and the rest as unseen.

    Trees use a small part of a large vocabulary, and that part's tables fit in the cache.
    """
    pairs = zip(schema.columns, noticed, strict=True)
    columns = tuple(_NarrowColumn(c.name, c.kind, c.vocabulary, kept) for c, kept in pairs)
    return replace(schema, columns=columns)


class Vocabulary:
    """Look-up tables for one column, each built when first needed. Get one by `vocabulary_of`."""

    def __init__(self, column: Column) -> None:
        self._is_text = column.kind == "string"
        known = column.vocabulary
        kept = column.noticed if isinstance(column, _NarrowColumn) else np.arange(len(known))
        self._keys: tuple[Any, ...] = (*map(known.__getitem__, kept.tolist()), column.stand_in)
        self._codes = np.concatenate(([UNSEEN], kept, [MISSING]))

    @lazy
    def codes(self) -> dict[Any, float]:
        """The encoded value of each category, of the stand-in and of None."""
        return dict(zip((*self._keys, None), [*self._codes[1:].tolist(), MISSING], strict=True))

    @lazy
    def table(self) -> tuple[Array, ...]:
        """The first arguments of a look-up kernel."""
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
        kernels.fill_table.load()(known, bounds, keys, slots)
        return slots, keys, self._codes, known, bounds

    def fill(self, column: Column, cells: Any, out: Array) -> None:
        """Encode the cells into `out`, which is contiguous float64."""
        if not self._is_text:
            kernels.look_up_ids.load()(*self.table[:3], read_ids(column, cells), out)
        elif arrow.is_text(cells):
            views = arrow.string_views(cells)
            if views is None or not kernels.look_up_views.load()(*self.table, views, out):
                kernels.look_up_strings.load()(*self.table, *arrow.string_bytes(cells), out)
            blank_nulls(cells, out)
        elif not self._fill_from_objects(cells, out):
            out[:] = list(map(self.codes.get, read_texts(column, cells), repeat(UNSEEN)))

    def _fill_from_objects(self, cells: Any, out: Array) -> bool:
        if len(cells) < _FEWEST_OBJECTS_FOR_A_KERNEL or arrow.is_arrow(cells):
            return False
        objects = np.fromiter(cells, object, len(cells)) if type(cells) is list else cells
        if objects.dtype != object or objects.ndim != 1:
            return False
        # NumPy gives no view of an object array's addresses, but it does read this description.
        integer = np.dtype(np.intp).str
        layout = objects.__array_interface__ | {"typestr": integer, "descr": [("", integer)]}
        addresses = np.asarray(SimpleNamespace(__array_interface__=layout))
        usual = np.array([id(str), id(float), id(None), id(pandas_null())], np.intp)
        return bool(kernels.look_up_objects.load()(*self.table, addresses, usual, out))


vocabulary_of = _kept_with_its_owner(Vocabulary)


class NumberEncoder:
    """Encodes numeric arrays of the schema's width in one pass. Get one by `number_encoder_of`."""

    def __init__(self, schema: Schema) -> None:
        self._is_numeric, self._tables = schema.is_numeric, None
        if not (schema.is_numeric or schema.positions("string")):
            self._tables, self._encode_ids = _id_tables(schema), kernels.encode_id_columns.load()

    def encode(self, values: Array) -> Array | None:
        """A row or a matrix, encoded; None if it must go column by column."""
        if (too_large := _WHOLE_NUMBERS_END.get(values.dtype.char)) is None:
            return None
        if self._is_numeric:
            return values if values.dtype in FLOAT_TYPES else values.astype(np.float64)
        if self._tables is None:
            return None
        rows = values.astype(np.float64, "C")
        return rows if self._encode_ids(self._tables.address, rows.ravel(), too_large) else None


number_encoder_of = _kept_with_its_owner(NumberEncoder)


def _id_tables(schema: Schema) -> kernels.IdTables:
    columns = schema.positions("integer")
    tables = (vocabulary_of(schema.columns[at]).table for at in columns)
    slots, keys, codes, *_ = zip(*tables, strict=True)
    return kernels.IdTables(
        width=len(schema.columns),
        columns=np.array(columns),
        slot_starts=offsets_of(list(map(len, slots))),
        starts=offsets_of(list(map(len, codes))),
        slots=joined(slots),
        keys=joined(keys),
        codes=joined(codes),
    )


def prepare_vocabularies(schema: Schema) -> None:
    """Load the kernels that input may need, so that no later request waits for a compile."""
    needed = [kernels.blank_invalid]
    if schema.positions("integer"):
        needed += [kernels.fill_table, kernels.look_up_ids]
    if schema.positions("string"):
        needed += [
            kernels.fill_table,
            kernels.look_up_strings,
            kernels.look_up_views,
            kernels.look_up_objects,
        ]
    for kernel in needed:
        kernel.load()
