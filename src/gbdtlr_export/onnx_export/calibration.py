"""A calibration as operators. Tensors here are (rows, calibrators, outputs)."""

import numpy as np

from gbdtlr_export.model import Calibration, Model
from gbdtlr_export.model.arrays import grouped, owners_of
from gbdtlr_export.onnx_export.graph import Graph


def sums_in_order(graph: Graph, model: Model, calibration: Calibration, reached: str) -> str:
    """Each calibrator's sums of leaves, added one by one so that they have the library's bits."""
    forest, regression, outputs = model.forest, model.regression, model.outputs
    dtype = np.float32 if calibration.in_float32 else np.float64
    leaves = graph.apply("Gather", regression.stored_leaves.astype(dtype), reached)
    addends = graph.apply("Flatten", leaves)
    boosted = regression.boosted
    served = boosted.outputs[forest.leaf_offsets[:-1], None] if boosted else np.arange(outputs)
    sum_of_addend = (owners_of(calibration.tree_offsets)[:, None] * outputs + served).ravel()

    # A column of zeros is put first. It fills up the shorter sums, and stands where the bias goes.
    by_sum = grouped(sum_of_addend, len(calibration.curves))
    places = np.zeros((len(by_sum), 1 + max(map(len, by_sum))), np.int64)
    for row, own in zip(places, by_sum, strict=True):
        row[1 : 1 + len(own)] = 1 + own
    biases = np.zeros(places.shape, dtype)
    biases[:, 0] = calibration.biases.ravel()
    arranged = graph.columns(graph.apply("Pad", addends, [0, 1, 0, 0]), places)
    running = graph.apply("CumSum", graph.apply("Add", arranged, biases), 2)
    return graph.apply("Gather", running, places.shape[1] - 1, axis=2)


def calibrated(graph: Graph, calibration: Calibration, sums: str) -> str:
    """(rows, outputs): the predictions, from a matrix with a column for each curve."""
    count, outputs = shape = calibration.biases.shape
    responses = _responses(graph, calibration, graph.apply("Reshape", sums, [0, *shape]))
    if margin := calibration.logit_margin:
        kept = graph.apply("Min", graph.apply("Max", responses, margin), 1 - margin)
        responses = graph.apply("Log", graph.apply("Div", kept, graph.apply("Sub", 1.0, kept)))
    if calibration.method == "isotonic":
        values = _interpolated(graph, calibration, responses)
    else:
        a, b = calibration.knots.x.reshape(shape), calibration.knots.y.reshape(shape)
        odds = graph.apply("Exp", graph.apply("Add", graph.apply("Mul", responses, a), b))
        values = graph.apply("Div", 1.0, graph.apply("Add", odds, 1.0))
    if outputs > 1:
        total = graph.apply("ReduceSum", values, [2])
        shares = graph.apply("Div", values, total)
        values = graph.apply("Where", graph.apply("Greater", total, 0.0), shares, 1 / outputs)
    return graph.apply("Div", graph.apply("ReduceSum", values, [1], keepdims=0), float(count))


def _responses(graph: Graph, calibration: Calibration, sums: str) -> str:
    dtype = np.float32 if calibration.in_float32 else np.float64

    def exp(scores: str) -> str:  # A runtime's own float32 `exp` is not rounded correctly.
        return graph.cast(graph.apply("Exp", graph.cast(scores, np.float64)), dtype)

    scores = graph.apply("Div", sums, calibration.divisors[:, None].astype(dtype))
    if calibration.link == "sigmoid":
        odds = exp(graph.apply("Neg", scores))
        scores = graph.apply("Div", dtype(1), graph.apply("Add", odds, dtype(1)))
    elif calibration.link == "softmax":
        scores = exp(graph.apply("Sub", scores, graph.apply("ReduceMax", scores, axes=[2])))
        # Without `Abs`, ONNX Runtime may drop the two casts, and with them the rounding.
        total = graph.apply("ReduceSum", graph.cast(graph.apply("Abs", scores), np.float64), [2])
        scores = graph.apply("Div", scores, graph.cast(total, dtype))
    return graph.cast(scores, np.float64)


def _interpolated(graph: Graph, calibration: Calibration, responses: str) -> str:
    """A binary search for the knot at or below each response, in all the curves at once."""
    knots, shape = calibration.knots, calibration.biases.shape
    first, last = knots.offsets[:-1].reshape(shape), knots.offsets[1:].reshape(shape) - 1
    x = graph.apply("Min", graph.apply("Max", responses, knots.x[first]), knots.x[last])
    knot, xs, end = graph.constant(first), graph.constant(knots.x), graph.constant(last)
    for bit in reversed(range(int((last - first).max()).bit_length())):
        ahead = graph.apply("Min", graph.apply("Add", knot, 2**bit), end)
        is_short = graph.apply("Less", x, graph.apply("Gather", xs, ahead))
        knot = graph.apply("Where", is_short, knot, ahead)
    run = graph.apply("Sub", x, graph.apply("Gather", xs, knot))
    rise = graph.apply("Mul", graph.apply("Gather", knots.slope, knot), run)
    return graph.apply("Min", graph.apply("Add", rise, graph.apply("Gather", knots.y, knot)), 1.0)
