"""From a row's values to its derived values and bins: for one row, and for a block of them.

Every search of a stage, or every row of a search, first prefetches its record and only later reads
it, so that the cache misses overlap.
"""

import numpy as np

from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.addresses import start_of
from gbdtlr_export.jit.memory import int64, item, prefetch, put, tail, word_at
from gbdtlr_export.jit.vectors import Lanes, choose, convert, load, reinterpret, splat, store
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.kernels.binning import LANES, look_up_run, look_up_value
from gbdtlr_export.scoring.program.circuit import BLOCK
from gbdtlr_export.scoring.program.jobs import PITCH, BlockJob, RowJob
from gbdtlr_export.scoring.program.key_searches import WIDE_FIELD, KeySearches
from gbdtlr_export.scoring.program.perfect_hashing import cell_of, hash_of, one_of

_Rule = tuple[int, Array, int, int, int, int]


@inlined
def _plain_digit(value: Lanes, size: float) -> Lanes:
    """A vocabulary's slot, for a position in it."""
    slot = choose((value >= 0.0) & (value < size), value, size)
    return reinterpret(convert(choose(value == value, slot, size + 1.0), np.int32), np.uint32)


@inlined
def _rule_of(keys: KeySearches, search: int) -> _Rule:
    first_pilot = item(keys.pilot_starts, search)
    return (
        item(keys.seeds, search),
        tail(keys.pilots, first_pilot),
        item(keys.pilot_starts, search + 1) - first_pilot,
        item(keys.cell_counts, search),
        item(keys.record_starts, search),
        item(keys.record_words, search),
    )


@inlined
def _fetched_record(records: Array, rule: _Rule, code: np.uint64) -> int:
    """Where the only record is that can have this code."""
    seed, pilots, pilot_count, cell_count, start, words = rule
    cell = int64(code)
    if pilot_count:
        hashed = hash_of(code, seed)
        cell = cell_of(hashed, item(pilots, int64(one_of(hashed, pilot_count))), cell_count)
    record = start + cell * words
    prefetch(start_of(records) + 4 * record)
    return record


@inlined
def _fields_of(records: Array, record: int, code: np.uint64, default: int) -> int:
    """Where the fields that follow the code are: this record's, or else the default one's."""
    return int64(choose(word_at(records, record) == code, record, default)) + WIDE_FIELD


@inlined
def _default_record(keys: KeySearches, search: int) -> int:
    return int64(item(keys.record_starts, search + 1) - item(keys.record_words, search))


@helper
def derive_row(job: RowJob) -> None:
    keys, values, integers = job.program.keys, job.values, job.integers
    for digit in range(len(keys.plain_places)):
        value = item(values, item(keys.plain_places, digit))
        put(integers, keys.bin_count + digit, _plain_digit(value, item(keys.plain_sizes, digit)))
    for digit in range(len(keys.other_digits.places)):
        found = look_up_value(keys.other_digits, digit, values)
        put(integers, keys.bin_count + len(keys.plain_places) + digit, found)

    for stage in range(len(keys.stage_starts) - 1):
        first, end = item(keys.stage_starts, stage), item(keys.stage_starts, stage + 1)
        for search in range(first, end):
            code = np.uint64(0)
            part, last = item(keys.part_starts, search), item(keys.part_starts, search + 1)
            while part < last:
                code += item(keys.strides, part) * item(integers, item(keys.parts, part))
                part += 1
            put(job.codes, search, code)
            put(job.records, search, _fetched_record(keys.records, _rule_of(keys, search), code))
        for search in range(first, end):
            record, code = item(job.records, search), item(job.codes, search)
            field = _fields_of(keys.records, record, code, _default_record(keys, search))
            for at in range(item(keys.value_starts, search), item(keys.value_starts, search + 1)):
                value = reinterpret(word_at(keys.records, field), np.float64)
                put(values, item(keys.value_places, at), value)
                field += WIDE_FIELD
            at, last = item(keys.integer_starts, search), item(keys.integer_starts, search + 1)
            while at < last:
                put(integers, item(keys.integer_places, at), item(keys.records, field))
                at, field = at + 1, field + 1


@helper
def derive_block(job: BlockJob, count: int) -> None:
    """`derive_row` for a block's rows, up to a whole number of lanes."""
    keys, count = job.program.keys, count + -count % LANES
    for digit in range(len(keys.plain_places)):
        values, size = tail(job.values, keys.plain_places[digit] * PITCH), keys.plain_sizes[digit]
        digits = tail(job.integers, (keys.bin_count + digit) * BLOCK)
        for row in range(0, count, LANES):
            store(digits, row, _plain_digit(load(values, row, LANES), size))
    for digit in range(len(keys.other_digits.places)):
        digits = tail(job.integers, (keys.bin_count + len(keys.plain_places) + digit) * BLOCK)
        look_up_run(job, keys.other_digits, digit, count, digits)
    for search in range(len(keys.seeds)):
        _find_fields(job, search, count)
        _copy_fields(job, search, count)


@inlined
def _find_fields(job: BlockJob, search: int, count: int) -> None:
    keys, codes, found = job.program.keys, job.codes, job.records
    for row in range(0, count, LANES):
        sums = splat(np.uint64(0), LANES)
        for part in range(item(keys.part_starts, search), item(keys.part_starts, search + 1)):
            digits = load(job.integers, item(keys.parts, part) * BLOCK + row, LANES)
            sums += convert(digits, np.uint64) * item(keys.strides, part)
        store(codes, row, sums)
    records, rule, default = keys.records, _rule_of(keys, search), _default_record(keys, search)
    for row in range(count):
        put(found, row, _fetched_record(records, rule, item(codes, row)))
    for row in range(count):
        put(found, row, _fields_of(records, item(found, row), item(codes, row), default))


@inlined
def _copy_fields(job: BlockJob, search: int, count: int) -> None:
    keys, found = job.program.keys, job.records
    fields = keys.records
    for at in range(keys.value_starts[search], keys.value_starts[search + 1]):
        values = tail(job.values, keys.value_places[at] * PITCH)
        for row in range(count):
            put(values, row, reinterpret(word_at(fields, item(found, row)), np.float64))
        fields = tail(fields, WIDE_FIELD)
    for at in range(keys.integer_starts[search], keys.integer_starts[search + 1]):
        integers = tail(job.integers, keys.integer_places[at] * BLOCK)
        for row in range(count):
            put(integers, row, item(fields, item(found, row)))
        fields = tail(fields, 1)
