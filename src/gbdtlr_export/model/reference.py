"""The slow, obvious evaluator: what a model means. Its functions take encoded rows."""

import numpy as np

from gbdtlr_export.model.arrays import Array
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
    """(rows, outputs): predictions from raw scores."""
    scores = model.link_scale * raw
    with np.errstate(over="ignore"):
        if model.link == "sigmoid":
            scores = 1 / (1 + np.exp(-scores))
        elif model.link == "exp":
            scores = np.exp(scores)
        elif model.link == "softmax":
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
            scores /= scores.sum(axis=1, keepdims=True)
    return scores


def predict(model: Model, rows: Array) -> Array:
    """(rows, outputs): the predictions."""
    return apply_link(model, predict_raw(model, rows))
