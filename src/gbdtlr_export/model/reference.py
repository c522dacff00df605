"""The slow, obvious evaluator: what a model means. Its functions take encoded rows."""

import numpy as np

from gbdtlr_export.errors import UnsupportedError
from gbdtlr_export.model.arrays import Array, owners_of
from gbdtlr_export.model.calibration import Calibration, Curve, Method
from gbdtlr_export.model.forest import Forest
from gbdtlr_export.model.model import Model


def reached_leaves(forest: Forest, rows: Array) -> Array:
    """(rows, trees): the leaf that each extended row reaches, in the forest's own numbering."""
    rows = np.asarray(rows, np.float64)
    leaves = np.empty((len(rows), forest.tree_count), np.int64)
    for tree, root in enumerate(forest.roots):
        pending = [(int(root), np.arange(len(rows)))]
        while pending:
            node, here = pending.pop()
            if node < 0:
                leaves[here, tree] = ~node
            elif len(here):
                column = forest.feature_of(node).column
                left = forest.goes_left(node, rows[here, column])
                pending += [(forest.left[node], here[left]), (forest.right[node], here[~left])]
    return leaves


def predict_leaves(model: Model, rows: Array) -> Array:
    """(rows, source trees): the source library's own leaf ids."""
    leaves = reached_leaves(model.forest, model.extend(rows))
    return model.forest.leaf_ids[leaves[:, : model.source_trees]]


def predict_raw(model: Model, rows: Array) -> Array:
    """(rows, outputs): the scores ahead of the link."""
    rows = model.extend(rows)
    places, factors = model.regression.design(reached_leaves(model.forest, rows), rows)
    raw = np.zeros((len(rows), model.outputs))
    for place, factor in zip(places.T, factors.T, strict=True):
        raw += factor[:, None] * model.regression.rows_at(place)
    return raw


def apply_link(model: Model, raw: Array) -> Array:
    """(rows, outputs): predictions from raw scores, which a calibration needs more than."""
    if model.calibration:
        raise UnsupportedError("A calibrated model's predictions do not follow from raw scores.")
    return _linked(model.link, model.link_scale * raw)


def predict(model: Model, rows: Array, raw: Array | None = None) -> Array:
    """(rows, outputs): the predictions. Pass the rows' `raw` scores if they are at hand."""
    if model.calibration:
        return calibrated(model.calibration, responses(model, model.calibration, rows))
    return apply_link(model, predict_raw(model, rows) if raw is None else raw)


def responses(model: Model, calibration: Calibration, rows: Array) -> Array:
    """(calibrators, rows, outputs): what the curves read."""
    if calibration.reads_raw:
        sums = predict_raw(model, rows)[None]
    else:
        dtype = np.float32 if calibration.in_float32 else np.float64
        sums = calibration.biases[:, None].repeat(len(rows), axis=1).astype(dtype)
        leaves = reached_leaves(model.forest, model.extend(rows))
        for calibrator, own in zip(owners_of(calibration.tree_offsets), leaves.T, strict=True):
            sums[calibrator] += model.regression.rows_at(1 + own).astype(dtype)
    scores = sums / calibration.divisors[:, None, None].astype(sums.dtype)
    return _linked(calibration.link, scores).astype(np.float64)


def calibrated(calibration: Calibration, responses: Array) -> Array:
    """(rows, outputs): predictions from responses."""
    total = np.zeros(responses.shape[1:])
    if margin := calibration.logit_margin:
        kept = responses.clip(margin, 1 - margin)
        responses = np.log(kept / (1 - kept))
    for calibrator, own in zip(calibration.calibrators, responses, strict=True):
        pairs = zip(calibrator.curves, own.T, strict=True)
        values = np.column_stack([_on_curve(calibration.method, *pair) for pair in pairs])
        if (outputs := values.shape[1]) > 1:
            whole = values.sum(axis=1, keepdims=True)
            values = np.divide(values, whole, np.full_like(values, 1 / outputs), where=whole > 0)
        total += values
    return np.asarray(total / len(responses))


def _on_curve(method: Method, curve: Curve, response: Array) -> Array:
    if method == "isotonic":
        return np.asarray(np.minimum(np.interp(response, *curve.points.T), 1))
    a, b = curve.points[0]
    with np.errstate(over="ignore"):
        return _linked("sigmoid", -(a * response + b))


def _linked(link: str, scores: Array) -> Array:
    """Scores in float32 stay so, but `exp` and the sum of softmax are rounded from float64."""

    def exp(values: Array) -> Array:
        return np.asarray(np.exp(values, dtype=np.float64), scores.dtype)

    with np.errstate(over="ignore"):
        if link == "sigmoid":
            return np.asarray(1 / (1 + exp(-scores)))
        if link == "softmax":
            powers = exp(scores - scores.max(axis=-1, keepdims=True))
            total = powers.sum(axis=-1, dtype=np.float64, keepdims=True)
            return np.asarray(powers / total.astype(scores.dtype))
        return exp(scores) if link == "exp" else scores
