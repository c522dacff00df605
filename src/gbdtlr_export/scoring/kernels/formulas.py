"""The arithmetic that both kernels share, and that so gives a row the same bits in either."""

import math

import numpy as np

from gbdtlr_export.jit import inlined
from gbdtlr_export.jit.memory import item
from gbdtlr_export.jit.vectors import Lanes, choose, convert, load, reinterpret, splat, store
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.kernels.binning import clip
from gbdtlr_export.scoring.program.jobs import LINK_LANES
from gbdtlr_export.scoring.program.weights import IDENTITY, SIGMOID, SOFTMAX, NumericTerms

_ROUNDER = 1.5 * 2**52  # adding it rounds to a whole number, which lands in the low bits
_LN2_HIGH = float.fromhex("0x1.62e42feep-1")  # short enough that its multiples are exact
_LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
_TAYLOR = np.array([1 / math.factorial(power) for power in range(13, -1, -1)])
_ARTANH = np.array([1 / power for power in range(23, 0, -2)])
_ROOT_OF_HALF_BITS = int(np.sqrt(0.5).view(np.int64))


@inlined
def numeric_term(terms: NumericTerms, output: int, term: int, value: Lanes) -> Lanes:
    clipped = clip(value, item(terms.lows, term), item(terms.highs, term))
    standard = (clipped - item(terms.centers, term)) / item(terms.scales, term)
    at = output * len(terms.places) + term
    return choose(value == value, standard * item(terms.slopes, at), item(terms.where_missing, at))


@inlined
def as_float32(value: Lanes) -> Lanes:
    """Round to float32's 24 bits, ties to even, but keep float64's type and range."""
    bits = reinterpret(value, np.int64)
    return reinterpret((bits + (2**28 - 1) + ((bits >> 29) & 1)) & -(2**29), np.float64)


@inlined
def exp(value: Lanes) -> Lanes:
    """`2**k * exp(r)`, with `r` small enough for a series. Library routines vary by processor."""
    clipped = choose(value == value, clip(value, -750.0, 710.0), value)
    rounded = clipped * (1 / _LN2_HIGH) + _ROUNDER
    k = rounded - _ROUNDER
    r = (clipped - k * _LN2_HIGH) - k * _LN2_LOW
    series = splat(0.0, LINK_LANES)
    for power in range(len(_TAYLOR)):
        series = series * r + _TAYLOR[power]
    # In two factors, since 2**k alone may be out of range where the result is not.
    exponent = reinterpret(rounded, np.int64) - reinterpret(splat(_ROUNDER, LINK_LANES), np.int64)
    half = exponent >> 1
    series = series * reinterpret((half + 1023) << 52, np.float64)
    return series * reinterpret((exponent - half + 1023) << 52, np.float64)


@inlined
def log(value: Lanes) -> Lanes:
    """Of a positive, normal `2**k * m`, with `m` near enough to 1 for the series of artanh."""
    bits = reinterpret(value, np.int64)
    k = (bits - _ROOT_OF_HALF_BITS) >> 52
    m = reinterpret(bits - (k << 52), np.float64)
    ratio, series = (m - 1.0) / (m + 1.0), splat(0.0, LINK_LANES)
    for power in range(len(_ARTANH)):
        series = series * (ratio * ratio) + _ARTANH[power]
    return convert(k, np.float64) * (_LN2_HIGH + _LN2_LOW) + 2.0 * ratio * series


@inlined
def apply_link(link: int, scale: float, raw: Array, outputs: int, pitch: int, rows: int) -> None:
    """Turn raw scores, a run of rows for each output, into predictions."""
    end = outputs * pitch
    for row in range(0, rows, LINK_LANES):
        largest = total = splat(0.0, LINK_LANES)
        if link == SOFTMAX:
            largest = splat(-np.inf, LINK_LANES)
            for at in range(row, end, pitch):
                score = load(raw, at, LINK_LANES) * scale
                largest = choose(score > largest, score, largest)
        at = row
        while at < end:
            score = load(raw, at, LINK_LANES) * scale
            if link != IDENTITY:
                score = exp(largest - score if link == SIGMOID else score - largest)
                total += score
            store(raw, at, 1.0 / (1.0 + score) if link == SIGMOID else score)
            at += pitch
        if link == SOFTMAX:
            for at in range(row, end, pitch):
                store(raw, at, load(raw, at, LINK_LANES) / total)
