"""Hash maps from categories to their codes, which are their positions in the vocabularies.

Each categorical column has an open-addressing map, mostly empty so that the first probe nearly
always settles a look-up. A key is a 64-bit word and a length. An id, or a string of up to eight
bytes, is its own word; a longer string's word is a hash, and a match is confirmed byte by byte. Ids
that lie close together, as serial numbers do, index an array of their codes instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gbdtlr_export.jit import inlined, kernel
from gbdtlr_export.jit.addresses import Record, start_of, value_at
from gbdtlr_export.jit.memory import int64, item, put, word_at
from gbdtlr_export.jit.packing import F32, I64, U8, U32, Packed
from gbdtlr_export.jit.vectors import choose
from gbdtlr_export.model import MISSING, UNSEEN, Column, Schema
from gbdtlr_export.model.arrays import Array, offsets_of
from gbdtlr_export.model.schema import SMALLEST_ID

NUMERIC, STRING, INTEGER = range(3)
KINDS = {"numeric": NUMERIC, "string": STRING, "integer": INTEGER}

# float32 is exact for every code, since a column has fewer than 2^24 categories.
_ENTRY = np.dtype([("word", np.uint64), ("length", np.uint32), ("code", np.float32)], align=True)
_ENTRY_BYTES = _ENTRY.itemsize
_BUCKETS_PER_KEY = 8
_MOST_DIRECT_PER_KEY = 16
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_LOW_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)


@dataclass(eq=False)
class Vocabularies(Packed):
    """The maps of all columns, end to end, and after them one from the columns' names.

    Attributes
    ----------
    kinds
        Each column's: NUMERIC, STRING or INTEGER.
    buckets
        Entry numbers, from `bucket_starts[column]` on. An empty one has entry 0, the unseen value.
    entries
        Keys and their codes, as `_ENTRY` records, from `entry_starts[column]` on.
    text
        Each entry's string as UTF-8, from `text_starts[entry]` on.
    direct
        From `direct_starts[column]` on, if the column has any: the codes of the ids from
        `lowest_ids[column]` up, and then those of an unseen id and of a missing one.
    """

    kinds: I64
    bucket_starts: I64
    buckets: U32
    entry_starts: I64
    entries: U8
    text_starts: I64
    text: U8
    lowest_ids: I64
    direct_starts: I64
    direct: F32


class HashMap(NamedTuple):
    """One column's part of `Vocabularies.buckets`. Its size, `mask + 1`, is a power of two.

    If `span` is not negative, the column has `span` ids in `direct` instead, from `lowest_id` up.
    """

    start: int
    mask: int
    direct_start: int
    lowest_id: int
    span: int


def build_vocabularies(schema: Schema, known: Sequence[Array] = ()) -> Vocabularies:
    """`known` has, for each column, the codes to enter; other categories are then unseen."""
    columns = (*schema.columns, Column("names", "string", schema.names))
    counts = np.zeros(len(columns), np.int64)
    entries, texts = [np.array([(0, 0, UNSEEN)], _ENTRY)], [b""]
    lowest_ids, direct = np.zeros(len(columns), np.int64), [np.empty(0)] * len(columns)
    for position, column in enumerate(columns):
        if column.kind == "numeric":
            continue
        codes = known[position] if position < len(known) else np.arange(len(column.vocabulary))
        keys: list[Any] = [*map(column.vocabulary.__getitem__, codes.tolist()), column.stand_in]
        if column.kind == "integer" and _lie_close(keys[:-1], column):
            ids = np.array(keys[:-1])
            lowest_ids[position] = ids.min()
            direct[position] = np.full(np.ptp(ids) + 3, UNSEEN)
            direct[position][ids - ids.min()], direct[position][-1] = codes, MISSING
            continue
        own = np.zeros(len(keys), _ENTRY)
        own["code"] = np.append(codes, MISSING)
        if column.kind == "string":
            texts += map(str.encode, keys)
        else:
            texts += [b""] * len(keys)
            own["word"] = np.array(keys, np.int64).view(np.uint64)
        entries.append(own)
        counts[position] = len(keys)

    all_entries = np.concatenate(entries)
    all_entries["length"] = np.fromiter(map(len, texts), np.uint32, len(texts))
    bucket_starts = offsets_of([1 << (_BUCKETS_PER_KEY * n).bit_length() for n in counts.tolist()])
    maps = Vocabularies(
        kinds=np.array([KINDS[column.kind] for column in columns]),
        bucket_starts=bucket_starts,
        buckets=np.zeros(bucket_starts[-1], np.uint32),
        entry_starts=offsets_of(counts) + 1,
        entries=all_entries.view(np.uint8),
        text_starts=offsets_of(all_entries["length"]),
        text=np.frombuffer(bytearray().join(texts), np.uint8),
        lowest_ids=lowest_ids,
        direct_starts=offsets_of(list(map(len, direct))),
        direct=np.concatenate(direct),
    )
    fill_buckets.load()(maps.address)
    return maps


def _lie_close(ids: list[int], column: Column) -> bool:
    most = _MOST_DIRECT_PER_KEY * len(column.vocabulary)
    are_exact_floats = bool(ids) and max(map(abs, ids)) < 2**52
    return are_exact_floats and column.stand_in == SMALLEST_ID and max(ids) - min(ids) < most


@inlined
def hash_map_of(maps: Vocabularies, position: int) -> HashMap:
    start, direct_start = item(maps.bucket_starts, position), item(maps.direct_starts, position)
    mask = item(maps.bucket_starts, position + 1) - start - 1
    span = item(maps.direct_starts, position + 1) - direct_start - 2
    return HashMap(start, mask, direct_start, item(maps.lowest_ids, position), span)


@inlined
def code_of_id(maps: Vocabularies, hash_map: HashMap, id_: int) -> float:
    word = np.uint64(id_)
    if hash_map.span >= 0:
        place = min(word - np.uint64(hash_map.lowest_id), np.uint64(hash_map.span))
        code = np.float64(item(maps.direct, hash_map.direct_start + int64(place)))
        return MISSING if id_ == SMALLEST_ID else code
    bucket = _probe(maps, hash_map, _first_bucket(hash_map, word), word, np.uint64(0))
    return np.float64(_entry(maps, item(maps.buckets, hash_map.start + bucket)).code)


@inlined
def float_ids_end(size: int) -> float:
    """From this value on, a float of `size` bytes may be an id that has lost digits."""
    return 2.0**24 if size == 4 else 2.0**53


@inlined
def code_of_float(
    maps: Vocabularies, hash_map: HashMap, value: float, end: float
) -> tuple[bool, float]:
    """Whether a float is missing or a whole number below `end` in size; and its code as an id."""
    id_ = np.int64(choose(abs(value) < end, value, 0.0))
    code = choose(np.isnan(value), value, code_of_id(maps, hash_map, int(id_)))
    return not abs(value - id_) > 0, code


@inlined
def encode_floats(maps: Vocabularies, hash_map: HashMap, values: Array, end: float) -> bool:
    """`code_of_float` for a run of values, in place."""
    unfit = 0
    if hash_map.span < 0:
        for row in range(len(values)):
            fits, code = code_of_float(maps, hash_map, item(values, row), end)
            unfit += not fits
            put(values, row, code)
        return unfit == 0
    # The first loop becomes vector code, which makes the two over twice as fast.
    lowest, unseen = float(hash_map.lowest_id), float(hash_map.span)
    for row in range(len(values)):
        value = item(values, row)
        unfit += (abs(value) >= end) | (abs(value - np.trunc(value)) > 0)
        place = choose((value < lowest) | (value > lowest + unseen), unseen, value - lowest)
        put(values, row, choose(place <= unseen, place, unseen + 1))
    for row in range(len(values)):
        put(values, row, item(maps.direct, hash_map.direct_start + int64(item(values, row))))
    return unfit == 0


@inlined
def code_of_text(
    maps: Vocabularies, hash_map: HashMap, text: Array, start: int, length: int
) -> float:
    word = _word_of(text, start, length)
    bucket = _first_bucket(hash_map, word)
    while True:
        bucket = _probe(maps, hash_map, bucket, word, np.uint64(length))
        found = item(maps.buckets, hash_map.start + bucket)
        if length <= 8 or found == 0 or _is_text_of(maps, found, text, start, length):
            return np.float64(_entry(maps, found).code)
        bucket = (bucket + 1) & hash_map.mask


@inlined
def _entry(maps: Vocabularies, number: np.uint32) -> Record:
    return value_at(start_of(maps.entries) + _ENTRY_BYTES * np.int64(number), _ENTRY)


@inlined
def _mix(word: np.uint64) -> np.uint64:
    return (word ^ (word >> np.uint64(32))) * _SPREAD


@inlined
def _first_bucket(hash_map: HashMap, word: np.uint64) -> int:
    return int64(_mix(word * _SPREAD) >> np.uint64(33)) & hash_map.mask


@inlined
def _word_of(text: Array, start: int, length: int) -> np.uint64:
    word = np.uint64(0)
    if length > 8:
        for at in range(start, start + length - 8, 8):
            word = _mix(word ^ word_at(text, at))
        word ^= word_at(text, start + length - 8)
    elif start + 8 <= len(text):
        word = word_at(text, start) & item(_LOW_BYTES, length)
    else:
        for at in range(length):
            word |= np.uint64(item(text, start + at)) << np.uint64(8 * at)
    return word


@inlined
def _probe(
    maps: Vocabularies, hash_map: HashMap, bucket: int, word: np.uint64, length: np.uint64
) -> int:
    """The first bucket from this one on that is empty or holds the key."""
    while True:
        number = item(maps.buckets, hash_map.start + bucket)
        entry = _entry(maps, number)
        differs = (entry.word ^ word) | (entry.length ^ length)
        # One test for both outcomes, because which of them it is cannot be predicted.
        if min(np.uint64(number), differs) == 0:
            return bucket
        bucket = (bucket + 1) & hash_map.mask


@inlined
def _is_text_of(maps: Vocabularies, number: int, text: Array, start: int, length: int) -> bool:
    """Whether an entry has this string. Both have the same length, of eight bytes or more."""
    known = item(maps.text_starts, number)
    differs = word_at(text, start + length - 8) ^ word_at(maps.text, known + length - 8)
    for at in range(0, length - 8, 8):
        differs |= word_at(text, start + at) ^ word_at(maps.text, known + at)
    return bool(differs == 0)


@kernel(Vocabularies.numba_type())
def fill_buckets(maps: Vocabularies) -> None:
    for position in range(len(maps.kinds)):
        hash_map = hash_map_of(maps, position)
        for number in range(maps.entry_starts[position], maps.entry_starts[position + 1]):
            entry = _entry(maps, np.uint32(number))
            if maps.kinds[position] == STRING:
                length = int64(entry.length)
                entry.word = _word_of(maps.text, maps.text_starts[number], length)
            bucket = _first_bucket(hash_map, entry.word)
            while maps.buckets[hash_map.start + bucket]:
                bucket = (bucket + 1) & hash_map.mask
            maps.buckets[hash_map.start + bucket] = number
