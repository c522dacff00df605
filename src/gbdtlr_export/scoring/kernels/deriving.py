"""From a row's values to its derived values and bins: for one row, and for a block of them.

Every search of a stage, or every row of a search, first prefetches its record and only later reads
it, so that the cache misses overlap. A row's loops each run through a whole stage, since loops over
the few parts or fields of one search would end at points that cannot be predicted.
"""

import numpy as np

from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.addresses import start_of
from gbdtlr_export.jit.memory import int64, item, prefetch, put, tail, word_at
from gbdtlr_export.jit.vectors import Lanes, choose, convert, load, reinterpret, splat, store
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.kernels.binning import LANES, look_up_run, look_up_value
from gbdtlr_export.scoring.program.circuit import BLOCK
from gbdtlr_export.scoring.program.digits import Digits
from gbdtlr_export.scoring.program.jobs import PITCH, BlockJob, RowJob
from gbdtlr_export.scoring.program.key_searches import Fields, KeySearches
from gbdtlr_export.scoring.program.perfect_hashing import cell_of, hash_of, one_of

_Rule = tuple[int, Array, int, int, int, int]


@inlined
def _plain_digit(value: Lanes, size: float) -> Lanes:
    """A vocabulary's slot, for a position in it."""
    slot = choose((value >= 0.0) & (value < size), value, size)
    return reinterpret(convert(choose(value == value, slot, size + 1.0), np.int32), np.uint32)


@inlined
def _compared_digit(digits: Digits, at: int, value: Lanes) -> Lanes:
    is_inside = (value >= item(digits.lows, at)) & (value <= item(digits.highs, at))
    digit = choose(is_inside, item(digits.by_slot, 3 * at), item(digits.by_slot, 3 * at + 1))
    return choose(value == value, digit, item(digits.by_slot, 3 * at + 2))


@inlined
def _rule_of(keys: KeySearches, search: int) -> _Rule:
    first_pilot = item(keys.pilot_starts, search)
    return (
        item(keys.seeds, search),
        tail(keys.pilots, first_pilot),
        item(keys.pilot_starts, search + 1) - first_pilot,
        item(keys.cell_counts, search),
        item(keys.record_starts, search),
        int64(item(keys.record_sizes, search)),
    )


@inlined
def _fetched_record(records: Array, rule: _Rule, code: np.uint64) -> int:
    """Where the only record is that can have this code."""
    seed, pilots, pilot_count, cell_count, start, size = rule
    hashed = hash_of(code, seed)
    cell = cell_of(hashed, item(pilots, int64(one_of(hashed, pilot_count))), cell_count)
    record = start + cell * size
    prefetch(start_of(records) + record)
    return record


@inlined
def _default_record(keys: KeySearches, search: int) -> int:
    return int64(item(keys.record_starts, search + 1) - item(keys.record_sizes, search))


@inlined
def _confirmed(records: Array, record: int, mask: np.uint64, code: np.uint64, default: int) -> int:
    return int64(choose(word_at(records, record) & mask == code, record, default))


@inlined
def _find_row_digits(job: RowJob) -> None:
    digits, values = job.program.keys.digits, job.values
    found, places = tail(job.integers, job.program.keys.bin_count), digits.places
    for at in range(len(digits.sizes)):
        put(found, at, _plain_digit(item(values, item(places, at)), item(digits.sizes, at)))
    found, places = tail(found, len(digits.sizes)), tail(places, len(digits.sizes))
    for at in range(len(digits.lows)):
        put(found, at, _compared_digit(digits, at, item(values, item(places, at))))
    for at in range(len(digits.others.places)):
        put(found, len(digits.lows) + at, look_up_value(digits.others, at, values))


@inlined
def _row_code(job: RowJob, search: int) -> np.uint64:
    """`job.codes` is a running sum over all searches' parts, which may wrap around."""
    starts = job.program.keys.part_starts
    before, after = item(job.codes, item(starts, search)), item(job.codes, item(starts, search + 1))
    return np.uint64(after - before)


@inlined
def _find_row_records(job: RowJob, first: int, direct: int, end: int) -> None:
    keys, found = job.program.keys, job.records
    first_part, total = int64(item(keys.part_starts, first)), np.uint64(0)
    put(job.codes, first_part, total)
    for part in range(first_part, int64(item(keys.part_starts, end))):
        total += item(keys.strides, part) * item(job.integers, item(keys.parts, part))
        put(job.codes, part + 1, total)
    for search in range(first, direct):
        rule = _rule_of(keys, search)
        put(found, search, _fetched_record(keys.records, rule, _row_code(job, search)))
    for search in range(direct, end):
        record = item(keys.record_starts, search) + int64(_row_code(job, search))
        prefetch(start_of(keys.records) + record)
        put(found, search, record)
    for search in range(first, direct):
        mask, code = item(keys.code_masks, search), _row_code(job, search)
        default = _default_record(keys, search)
        put(found, search, _confirmed(keys.records, item(found, search), mask, code, default))


@inlined
def _row_field(job: RowJob, fields: Fields, at: int) -> np.uint64:
    start = item(job.records, item(fields.searches, at)) + item(fields.offsets, at)
    return np.uint64(word_at(job.program.keys.records, start) & item(fields.masks, at))


@helper
def derive_row(job: RowJob) -> None:
    keys = job.program.keys
    _find_row_digits(job)
    for stage in range(len(keys.direct_starts)):
        first, end = item(keys.stage_starts, stage), item(keys.stage_starts, stage + 1)
        _find_row_records(job, first, item(keys.direct_starts, stage), end)
        for at in range(item(keys.integers.starts, first), item(keys.integers.starts, end)):
            put(job.integers, item(keys.integers.places, at), _row_field(job, keys.integers, at))
    for at in range(len(keys.values.places)):
        value = reinterpret(_row_field(job, keys.values, at), np.float64)
        put(job.values, item(keys.values.places, at), value)


@helper
def derive_block(job: BlockJob, count: int) -> None:
    """`derive_row` for a block's rows, up to a whole number of lanes."""
    keys, count = job.program.keys, count + -count % LANES
    _find_block_digits(job, count)
    for stage in range(len(keys.direct_starts)):
        for search in range(item(keys.stage_starts, stage), item(keys.stage_starts, stage + 1)):
            _find_block_records(job, search, search >= item(keys.direct_starts, stage), count)
            _copy_fields(job, search, count)


@inlined
def _find_block_digits(job: BlockJob, count: int) -> None:
    digits = job.program.keys.digits
    for digit in range(len(digits.places)):
        values = tail(job.values, item(digits.places, digit) * PITCH)
        found = tail(job.integers, (job.program.keys.bin_count + digit) * BLOCK)
        compared = digit - len(digits.sizes)
        if compared < 0:
            size = item(digits.sizes, digit)
            for row in range(0, count, LANES):
                store(found, row, _plain_digit(load(values, row, LANES), size))
        elif compared < len(digits.lows):
            for row in range(0, count, LANES):
                store(found, row, _compared_digit(digits, compared, load(values, row, LANES)))
        else:
            look_up_run(job, digits.others, compared - len(digits.lows), count, found)


@inlined
def _find_block_records(job: BlockJob, search: int, is_direct: bool, count: int) -> None:
    """Set `job.records`, and leave each record's first word in `job.codes`."""
    keys, codes, found = job.program.keys, job.codes, job.records
    first, end = int64(item(keys.part_starts, search)), int64(item(keys.part_starts, search + 1))
    start = item(keys.record_starts, search)
    for row in range(0, count, LANES):
        sums = splat(np.uint64(0), LANES)
        for part in range(first, end):
            digits = load(job.integers, int64(item(keys.parts, part)) * BLOCK + row, LANES)
            sums += convert(digits, np.uint64) * item(keys.strides, part)
        if is_direct:
            store(found, row, reinterpret(sums, np.int64) + start)
        else:
            store(codes, row, sums)
    records, rule = keys.records, _rule_of(keys, search)
    if is_direct:
        for row in range(count):
            put(codes, row, word_at(records, item(found, row)))
        return
    for row in range(count):
        put(found, row, _fetched_record(records, rule, item(codes, row)))
    mask, default = item(keys.code_masks, search), _default_record(keys, search)
    for row in range(count):
        record = _confirmed(records, item(found, row), mask, item(codes, row), default)
        put(found, row, record)
        put(codes, row, word_at(records, record))


@inlined
def _copy_fields(job: BlockJob, search: int, count: int) -> None:
    keys, found = job.program.keys, job.records
    for at in range(item(keys.values.starts, search), item(keys.values.starts, search + 1)):
        records = tail(keys.records, int64(item(keys.values.offsets, at)))
        values = tail(job.values, int64(item(keys.values.places, at)) * PITCH)
        for row in range(count):
            put(values, row, reinterpret(word_at(records, item(found, row)), np.float64))
    for at in range(item(keys.integers.starts, search), item(keys.integers.starts, search + 1)):
        offset, mask = int64(item(keys.integers.offsets, at)), item(keys.integers.masks, at)
        integers = tail(job.integers, int64(item(keys.integers.places, at)) * BLOCK)
        shift = np.uint64(8 * offset)
        if shift < 64 and mask << shift >> shift == mask:  # as most are, in the first word
            for row in range(0, count, LANES):
                fields = load(job.codes, row, LANES) >> shift & mask
                store(integers, row, convert(fields, np.uint32))
        else:
            for row in range(count):
                put(integers, row, word_at(keys.records, item(found, row) + offset) & mask)
