"""Finding a number's bin among its feature's thresholds, in far fewer steps than a binary search.

Bin 0 is for a missing value, and any other's bin is one more than the thresholds that it exceeds.
A value is shifted into a positive range, where the leading bits of a float never fall as it rises.
Those bits are its *bucket*. A small shift spaces the buckets logarithmically and a large one
evenly, so each feature takes the shift that best spreads its thresholds. The value exceeds every
threshold of a lower bucket and none of a higher one, so only those of its own need be compared.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbdtlr_export.jit.packing import F64, I64, U16, Packed
from gbdtlr_export.model import Feature
from gbdtlr_export.model.arrays import Array, joined, offsets_of
from gbdtlr_export.scoring.program.columns import Places

LARGEST_FIRST_BIN = 2**16 - 1

_BUCKETS_A_THRESHOLD, _MOST_BUCKETS = 32, 8192
# Where the lowest threshold may be shifted to, relative to the range of them all.
_SHIFTED_LOWS = 2.0 ** -np.arange(0, 30, 3)


@dataclass(eq=False)
class Thresholds(Packed):
    """The search of each numeric feature.

    Attributes
    ----------
    offsets, lows, highs, missing_keys
        A value's key is the value plus the offset, clipped to these bounds, unless it is missing.
    dropped_bits, bucket_starts, first_bins
        `first_bins[bucket_start + (the key's bits >> dropped_bits)]` is the lowest possible bin.
    first_steps, bound_starts, upper_bounds
        From there, a binary search with this first step compares `upper_bounds[bound_start + bin]`.
    missing_starts, missing_lows, missing_highs
        The intervals that count as missing.
    """

    places: I64
    offsets: F64
    lows: F64
    highs: F64
    missing_keys: F64
    dropped_bits: I64
    bucket_starts: I64
    first_bins: U16
    first_steps: I64
    bound_starts: I64
    upper_bounds: F64
    missing_starts: I64
    missing_lows: F64
    missing_highs: F64


class _Search(NamedTuple):
    offset: float
    low: float
    high: float
    missing_key: float
    dropped_bits: int
    lowest_bucket: int
    first_bins: Array
    first_step: int
    upper_bounds: Array


def build_thresholds(
    features: Sequence[Feature],
    thresholds: Sequence[Array],
    missing_bins: Sequence[int],
    places: Places,
) -> Thresholds:
    """`thresholds` are ascending and distinct. A missing value may be given another bin than 0."""
    searches = list(map(_search, thresholds, missing_bins))
    every = _Search(*([search[at] for search in searches] for at in range(len(_Search._fields))))  # type: ignore[arg-type]
    missing = np.vstack([np.empty((0, 2)), *(feature.missing for feature in features)])
    return Thresholds(
        places=places.of_column[[feature.column for feature in features]],
        offsets=np.array(every.offset),
        lows=np.array(every.low),
        highs=np.array(every.high),
        missing_keys=np.array(every.missing_key),
        dropped_bits=np.array(every.dropped_bits),
        bucket_starts=offsets_of(list(map(len, every.first_bins)))[:-1] - every.lowest_bucket,
        first_bins=joined(list(every.first_bins)),
        first_steps=np.array(every.first_step),
        bound_starts=offsets_of(list(map(len, every.upper_bounds))),
        upper_bounds=joined(list(every.upper_bounds)),
        missing_starts=offsets_of([len(feature.missing) for feature in features]),
        missing_lows=missing[:, 0],
        missing_highs=missing[:, 1],
    )


def _search(thresholds: Array, missing_bin: int) -> _Search:
    low, high = _range_to_spread(thresholds)
    span = high - low if high - low > 1e-290 else 1.0
    lows = span * _SHIFTED_LOWS[:, None]
    offsets, highs = lows - low, lows + span
    with np.errstate(over="ignore"):
        keys = np.clip(thresholds + offsets, lows, highs).view(np.int64)
    most = min(_BUCKETS_A_THRESHOLD * len(thresholds), _MOST_BUCKETS)
    dropped = np.frexp((highs.view(np.int64) - lows.view(np.int64)) / most)[1].astype(np.int64)
    buckets = keys >> dropped

    # A search whose first step is s tells 2s bins apart, so a bucket may hold 2s - 1 thresholds.
    step = 1
    while not (fits := (buckets[:, 2 * step - 1 :] > buckets[:, : 1 - 2 * step]).all(axis=1)).any():
        step *= 2
    best = int(fits.argmax())
    bits = dropped.item(best)
    lowest, highest = (ends.view(np.int64).item(best) >> bits for ends in (lows, highs))
    first_bins = 1 + offsets_of(np.bincount(buckets[best] - lowest, minlength=highest - lowest + 1))
    while LARGEST_FIRST_BIN + 2 * step <= first_bins[-1]:
        step *= 2
    first_bins[-1] = missing_bin
    missing_key = np.int64((highest + 1) << bits).view(np.float64)
    return _Search(
        offsets.item(best),
        lows.item(best),
        highs.item(best),
        float(missing_key),
        bits,
        lowest,
        first_bins.clip(max=LARGEST_FIRST_BIN),
        step,
        np.concatenate(([np.inf], thresholds, np.full(2 * step, np.inf))),
    )


def _range_to_spread(thresholds: Array) -> tuple[float, float]:
    """The end buckets take all beyond them, so a far first or last threshold need not widen it."""
    ends = np.clip(thresholds, -1e300, 1e300)
    low, high = float(ends[0]), float(ends[-1])
    if len(ends) > 3:
        margin = float(ends[-2] - ends[1]) / 16
        low, high = max(low, ends[1] - margin), min(high, ends[-2] + margin)
    return low, high
