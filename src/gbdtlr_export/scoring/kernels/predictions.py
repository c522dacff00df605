"""From sums to predictions: a link or a calibration. Both kernels share it."""

import numpy as np

from gbdtlr_export.jit import inlined
from gbdtlr_export.jit.memory import int64, item, put, tail
from gbdtlr_export.jit.vectors import choose, load, splat, store
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.kernels.binning import clip
from gbdtlr_export.scoring.kernels.formulas import apply_link, as_float32, exp, log
from gbdtlr_export.scoring.program.curves import Curves
from gbdtlr_export.scoring.program.jobs import LINK_LANES
from gbdtlr_export.scoring.program.weights import CALIBRATED, SIGMOID, SOFTMAX, Weights


@inlined
def _float32_link(link: int, sums: Array, end: int, pitch: int, row: int) -> None:
    if link == SIGMOID:
        for at in range(row, end, pitch):
            odds = as_float32(exp(0.0 - load(sums, at, LINK_LANES)))
            store(sums, at, as_float32(1.0 / as_float32(1.0 + odds)))
    elif link == SOFTMAX:
        largest, total = load(sums, row, LINK_LANES), splat(0.0, LINK_LANES)
        for at in range(row, end, pitch):
            score = load(sums, at, LINK_LANES)
            largest = choose(score > largest, score, largest)
        for at in range(row, end, pitch):
            score = as_float32(exp(as_float32(load(sums, at, LINK_LANES) - largest)))
            store(sums, at, score)
            total += score
        for at in range(row, end, pitch):
            store(sums, at, as_float32(load(sums, at, LINK_LANES) / as_float32(total)))


@inlined
def _interpolate(curves: Curves, curve: int, response: float) -> float:
    knot, end = item(curves.offsets, curve), item(curves.offsets, curve + 1)
    x, left = clip(response, item(curves.x, knot), item(curves.x, end - 1)), end - knot
    while left > 1:
        half = left >> 1
        knot = choose(item(curves.x, knot + half) <= x, knot + half, knot)
        left -= half
    y = item(curves.slope, knot) * (x - item(curves.x, knot)) + item(curves.y, knot)
    return min(y, 1.0)


@inlined
def _apply_curve(curves: Curves, curve: int, responses: Array, rows: int) -> None:
    if curves.is_isotonic:
        for row in range(rows):
            put(responses, row, _interpolate(curves, curve, item(responses, row)))
        return
    for row in range(0, rows, LINK_LANES):
        response = load(responses, row, LINK_LANES)
        if len(curves.logit_margin):
            kept = clip(response, item(curves.logit_margin, 0), 1.0 - item(curves.logit_margin, 0))
            response = log(kept / (1.0 - kept))
        score = item(curves.x, curve) * response + item(curves.y, curve)
        store(responses, row, 1.0 / (1.0 + exp(score)))


@inlined
def _normalize(values: Array, outputs: int, pitch: int, row: int) -> None:
    total = splat(0.0, LINK_LANES)
    for at in range(row, outputs * pitch, pitch):
        total += load(values, at, LINK_LANES)
    for at in range(row, outputs * pitch, pitch):
        store(values, at, choose(total > 0.0, load(values, at, LINK_LANES) / total, 1 / outputs))


@inlined
def _calibrate(weights: Weights, raw: Array, sums: Array, pitch: int, rows: int) -> None:
    """`sums` has a run for each output of each calibrator, and may be `raw` itself."""
    curves, outputs = weights.curves, len(weights.bias)
    count, end = len(curves.divisors), outputs * pitch
    for calibrator in range(count):
        own, divisor = tail(sums, calibrator * end), item(curves.divisors, calibrator)
        for row in range(0, rows, LINK_LANES):
            for at in range(row, end, pitch):
                store(own, at, load(own, at, LINK_LANES) / divisor)
            if curves.in_float32:
                _float32_link(curves.link, own, end, pitch, row)
        if not curves.in_float32:
            apply_link(curves.link, np.float64(1.0), own, outputs, pitch, rows)
        for output in range(outputs):
            _apply_curve(curves, calibrator * outputs + output, tail(own, output * pitch), rows)
        for row in range(0, rows * int64(outputs > 1), LINK_LANES):
            _normalize(own, outputs, pitch, row)

    for row in range(0, rows, LINK_LANES):
        for at in range(row, end, pitch):
            total = splat(0.0, LINK_LANES)
            for calibrator in range(count):
                total += load(sums, calibrator * end + at, LINK_LANES)
            store(raw, at, total / np.float64(count))


@inlined
def put_predictions(weights: Weights, raw: Array, apart: Array, pitch: int, rows: int) -> None:
    """Set `raw`, a run of rows for each output, from itself or from the sums that were `apart`."""
    if weights.link != CALIBRATED:
        apply_link(weights.link, weights.link_scale, raw, len(weights.bias), pitch, rows)
    else:
        _calibrate(weights, raw, apart if len(apart) else raw, pitch, rows)
