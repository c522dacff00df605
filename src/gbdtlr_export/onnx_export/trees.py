"""A model's trees as one tree operator, and the matrix that it reads."""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.model import Forest, Model
from gbdtlr_export.model.arrays import Array, offsets_of
from gbdtlr_export.onnx_export.categories import gather_readings
from gbdtlr_export.onnx_export.ensemble import Ensemble, cuts_around, steps
from gbdtlr_export.onnx_export.graph import Graph
from gbdtlr_export.onnx_export.interface import Inputs
from gbdtlr_export.onnx_export.lookup import Groups, look_up
from gbdtlr_export.onnx_export.orderings import Runs, rank_categories


@dataclass(frozen=True)
class Routing:
    """Trees that lack only their weights.

    Attributes
    ----------
    source
        The matrix that they read.
    leaves, nodes
        The forest's leaves that are still there, and the ensemble's node for each.
    groups
        The categories that were looked up on the way, if any.
    """

    ensemble: Ensemble
    source: str
    leaves: Array
    nodes: Array
    groups: Groups | None


def route(graph: Graph, model: Model, inputs: Inputs, *, prune: bool) -> Routing:
    """Lay out the trees. With `prune`, a split whose leaves all weigh the same becomes a leaf."""
    forest = model.forest
    kept = _matters(model) if prune else np.ones(forest.split_count, bool)
    is_set = np.array([feature.is_categorical for feature in forest.features], bool)[forest.feature]
    readings = gather_readings(model, np.flatnonzero(kept & is_set).tolist())
    groups = look_up(graph, model.schema, inputs, readings) if readings else None

    parts, first_rank = [], 0
    runs: dict[int, Runs] = {}
    if (kept & ~is_set).any() or groups is None:
        parts, first_rank = [inputs.matrix("numeric")], len(model.schema.positions("numeric"))
    if groups is not None and (kept & is_set).any():
        ranks, runs = rank_categories(graph, groups, _traffic(forest))
        parts.append(ranks)
    if groups is not None and not parts:  # nothing is left to test, but the operator needs input
        parts.append(graph.cast(groups.tensor, np.float64))

    ensemble, reached = Ensemble(), []
    places = [inputs.place(feature.column) for feature in forest.features]
    for root in forest.roots.tolist():
        pending = [(root, ensemble.add_tree())]
        while pending:
            split, node = pending.pop()
            if split < 0 or not kept[split]:
                reached.append((~split if split < 0 else forest.spans.first[split], node))
                continue
            if split in runs:
                column, cuts = first_rank + runs[split].column, runs[split].cuts
                outside = int(forest.unseen_left[split])
                sides = [(outside + run) % 2 for run in range(len(cuts) + 1)]
                missing = sides[-1]  # no rank is NaN
            else:
                column, missing = places[forest.feature[split]], int(forest.missing_left[split])
                cuts, sides = _number_test(forest, split)
            subtrees = int(forest.right[split]), int(forest.left[split])
            if not cuts and missing == sides[0]:
                pending.append((subtrees[missing], node))
                continue
            children = ensemble.add_node(), ensemble.add_node()
            ensemble.split(
                node, column, cuts, [children[side] for side in sides], children[missing]
            )
            pending += zip(subtrees, children, strict=True)
    leaves, nodes = np.array(reached).T
    return Routing(ensemble, graph.join(parts), leaves, nodes, groups)


def _matters(model: Model) -> Array:
    weights, spans = model.regression.leaf_weights, model.forest.spans
    changes = offsets_of((weights[1:] != weights[:-1]).any(axis=1))
    matters: Array = changes[spans.end - 1] > changes[spans.first]
    return matters


def _traffic(forest: Forest) -> Array:
    """The training rows that reached each split or, where those are not known, its leaves."""
    below = np.append(0, np.cumsum(np.nan_to_num(forest.leaf_counts).clip(0, 1e18) + 1e-3))
    traffic: Array = below[forest.spans.end] - below[forest.spans.first]
    return traffic


def _number_test(forest: Forest, split: int) -> tuple[list[float], list[int]]:
    """A numeric split's cuts, and whether each stretch between them goes left."""
    threshold = float(forest.threshold[split])
    missing = forest.features[forest.feature[split]].missing
    if not len(missing):
        return [threshold], [True, False]
    cuts = np.union1d(cuts_around(missing), threshold)
    return steps(cuts, forest.goes_left(split, np.append(cuts, np.inf)))
