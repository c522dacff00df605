"""From values to bins, and to the picks of category terms: for one value, and for a run of them."""

import numpy as np

from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.memory import as_bit, int64, item, prefetch, put, tail
from gbdtlr_export.jit.vectors import Lanes, choose, convert, load, reinterpret, store
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.program.circuit import BLOCK
from gbdtlr_export.scoring.program.jobs import FETCH_START, PITCH, ROW_STEP, BlockJob
from gbdtlr_export.scoring.program.lookups import (
    MISSING_ENTRY,
    OTHER_ENTRY,
    SEARCH,
    ZERO_ENTRY,
    Lookups,
)
from gbdtlr_export.scoring.program.thresholds import Thresholds

LANES = 8


@inlined
def fetch_ahead(job: BlockJob, row: int) -> None:
    """Memory is idle while a block is binned, so the next is fetched then, a little at a time."""
    start, step = item(job.ahead, FETCH_START), item(job.ahead, ROW_STEP)
    prefetch(start + row * step)
    prefetch(start + (row + LANES // 2) * step)


@inlined
def clip(value: Lanes, low: float, high: float) -> Lanes:
    """NaN becomes `low`."""
    raised = choose(value > low, value, low)
    return choose(raised < high, raised, high)


@inlined
def _without_missing(numbers: Thresholds, feature: int, value: Lanes) -> Lanes:
    """NaN in place of a value that the feature takes as missing."""
    starts = numbers.missing_starts
    for at in range(item(starts, feature), item(starts, feature + 1)):
        inside = (value >= numbers.missing_lows[at]) & (value <= numbers.missing_highs[at])
        value = choose(inside, np.nan, value)
    return value


@inlined
def _key_rule(numbers: Thresholds, feature: int) -> tuple[float, float, float, float, int]:
    return (
        item(numbers.offsets, feature),
        item(numbers.lows, feature),
        item(numbers.highs, feature),
        item(numbers.missing_keys, feature),
        item(numbers.dropped_bits, feature),
    )


@inlined
def _bucket(value: Lanes, rule: tuple[float, float, float, float, int]) -> Lanes:
    offset, low, high, missing_key, dropped_bits = rule
    key = value + offset
    key = choose(key < low, low, key)
    key = choose(key > high, high, key)
    key = choose(key < missing_key, key, missing_key)  # only NaN has got past both bounds
    return reinterpret(key, np.uint64) >> np.uint64(dropped_bits)


@inlined
def _searched_once(bounds: Array, bin_: int, step: int, value: float) -> int:
    return int(bin_ + step * as_bit(value > item(bounds, bin_ + step - 1)))


@inlined
def bin_of_number(numbers: Thresholds, feature: int, values: Array) -> int:
    value = _without_missing(numbers, feature, item(values, item(numbers.places, feature)))
    bucket = int64(_bucket(value, _key_rule(numbers, feature)))
    bin_ = int64(item(numbers.first_bins, item(numbers.bucket_starts, feature) + bucket))
    bounds = tail(numbers.upper_bounds, item(numbers.bound_starts, feature))
    step = item(numbers.first_steps, feature)
    while step > 1:
        bin_, step = _searched_once(bounds, bin_, step, value), step >> 1
    return _searched_once(bounds, bin_, int64(1), value)


@helper
def bin_numbers(job: BlockJob, feature: int, count: int) -> None:
    """`bin_of_number` for a block's rows, into `job.bins`."""
    numbers, buckets, bins = job.program.numbers, job.buckets, job.bins
    values = tail(job.values, numbers.places[feature] * PITCH)
    if numbers.missing_starts[feature] < numbers.missing_starts[feature + 1]:
        for row in range(0, count, LANES):
            cleared = _without_missing(numbers, feature, load(values, row, LANES))
            store(job.spare_values, row, cleared)
        values = job.spare_values
    rule = _key_rule(numbers, feature)
    for row in range(0, count, LANES):
        store(buckets, row, _bucket(load(values, row, LANES), rule))

    first_bins, start = numbers.first_bins, numbers.bucket_starts[feature]
    bounds = tail(numbers.upper_bounds, numbers.bound_starts[feature])
    step = numbers.first_steps[feature]
    if step == 1:  # the usual case, in one pass
        for first in range(0, count, LANES):
            fetch_ahead(job, first)
            for row in range(first, first + LANES):
                lowest = int64(item(first_bins, start + int64(item(buckets, row))))
                put(bins, row, _searched_once(bounds, lowest, int64(1), item(values, row)))
        return
    for row in range(count + -count % LANES):
        put(bins, row, item(first_bins, start + int64(item(buckets, row))))
    while step:
        for first in range(0, count, LANES):
            fetch_ahead(job, first)
            for row in range(first, first + LANES):
                lowest = int64(item(bins, row))
                put(bins, row, _searched_once(bounds, lowest, step, item(values, row)))
        step >>= 1


@inlined
def _vocabulary_entry(value: Lanes, span: float) -> Lanes:
    """The direct entry for a position in a vocabulary, which is a whole number or NaN."""
    return convert(
        clip(value, float(MISSING_ENTRY - ZERO_ENTRY), span) + float(ZERO_ENTRY), np.int32
    )


@inlined
def _code_entry(value: Lanes, span: float) -> Lanes:
    """The direct entry for any number, where categories are intervals of numbers."""
    clipped = clip(value, float(OTHER_ENTRY - ZERO_ENTRY), span)
    is_whole = convert(convert(clipped, np.int32), np.float64) == clipped
    entry = choose(is_whole, clipped + float(ZERO_ENTRY), float(OTHER_ENTRY))
    return convert(choose(value == value, entry, float(MISSING_ENTRY)), np.int32)


@inlined
def _searched(lookups: Lookups, feature: int, value: float) -> int:
    """The answer for a value whose direct entry is `SEARCH`."""
    low, high = lookups.edge_starts[feature], lookups.edge_starts[feature + 1] - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if value > lookups.edges[middle] else (low, middle)
    return int(lookups.answers[low])


@inlined
def look_up_value(lookups: Lookups, feature: int, values: Array) -> int:
    value, span = item(values, item(lookups.places, feature)), item(lookups.spans, feature)
    has_vocabulary = item(lookups.has_vocabulary, feature)
    entry = _vocabulary_entry(value, span) if has_vocabulary else _code_entry(value, span)
    answer = item(lookups.direct, item(lookups.direct_starts, feature) + entry)
    return _searched(lookups, feature, value) if answer == SEARCH else int(answer)


@inlined
def pick_of_term(terms: Lookups, term: int, values: Array) -> int:
    """A vocabulary's weights lie in the order of its entries, so the entry is the pick."""
    if item(terms.has_vocabulary, term):
        return int64(
            _vocabulary_entry(item(values, item(terms.places, term)), item(terms.spans, term))
        )
    return look_up_value(terms, term, values)


@inlined
def _find_entries(
    lookups: Lookups, feature: int, values: Array, count: int, entries: Array
) -> None:
    span, has_vocabulary = lookups.spans[feature], lookups.has_vocabulary[feature]
    for row in range(0, count if has_vocabulary else 0, LANES):
        found = _vocabulary_entry(load(values, row, LANES), span)
        store(entries, row, reinterpret(found, np.uint32))
    for row in range(0, 0 if has_vocabulary else count, LANES):
        found = _code_entry(load(values, row, LANES), span)
        store(entries, row, reinterpret(found, np.uint32))


@inlined
def look_up_run(job: BlockJob, lookups: Lookups, feature: int, count: int, answers: Array) -> None:
    """`look_up_value` for a block's rows, up to a whole number of lanes."""
    values = tail(job.values, lookups.places[feature] * PITCH)
    _find_entries(lookups, feature, values, count, answers)
    direct, seen_bits = tail(lookups.direct, lookups.direct_starts[feature]), np.uint32(0)
    for first in range(0, count, LANES):
        fetch_ahead(job, first)
        for row in range(first, first + LANES):
            answer = item(direct, item(answers, row))
            put(answers, row, answer)
            seen_bits |= answer
    for row in range(count + -count % LANES if seen_bits == SEARCH else 0):
        if item(answers, row) == SEARCH:
            put(answers, row, _searched(lookups, feature, item(values, row)))


@inlined
def find_picks(job: BlockJob, term: int, count: int) -> None:
    """`pick_of_term` for a block's rows."""
    terms, picks = job.program.weights.term_picks, tail(job.picks, term * BLOCK)
    if terms.has_vocabulary[term]:
        _find_entries(terms, term, tail(job.values, terms.places[term] * PITCH), count, picks)
    else:
        look_up_run(job, terms, term, count, picks)
