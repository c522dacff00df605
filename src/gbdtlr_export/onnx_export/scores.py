"""From trees to scores: the ways to weigh leaves, the regression's own terms, and the link."""

import numpy as np
from onnx import numpy_helper

from gbdtlr_export.model import BoostedLeaves, Model
from gbdtlr_export.model.arrays import Array, owners_of
from gbdtlr_export.model.pruning import pruned
from gbdtlr_export.onnx_export.bin_lookup import Bins
from gbdtlr_export.onnx_export.calibration import calibrated, sums_in_order
from gbdtlr_export.onnx_export.graph import Graph
from gbdtlr_export.onnx_export.interface import Inputs
from gbdtlr_export.onnx_export.stage import Stage
from gbdtlr_export.onnx_export.stage_plan import plan_stages

_FLOAT32_ROUNDING = 2.0**-24
_SAFE_SUM = 1e-9 / _FLOAT32_ROUNDING  # rounding it adds 1e-9 of the 1e-7 error that is allowed
_MOST_PARTS = 3


def add_scores(graph: Graph, model: Model, inputs: Inputs, kind: str) -> None:
    """Add everything between the inputs and the outputs of this kind of graph."""
    model = pruned(model) if kind == "folded" else model
    stages, bins = plan_stages(graph, model, inputs)
    terms = _category_terms(graph, model, bins) + _numeric_terms(graph, model, inputs)
    weights, boosted = model.regression.stored_leaves.copy(), model.regression.boosted
    if not boosted:
        # Every row reaches one leaf of the first tree, so those leaves can carry the bias.
        weights[: model.forest.leaf_offsets[1]] += model.regression.bias
    elif model.regression.bias.any():
        terms.append(graph.constant(model.regression.weights))

    is_whole_score = len(stages) == 1 and not terms
    # A curve can be steep enough to show any rounding of the sums.
    folds = kind == "folded" and not model.calibration
    parts = _float32_parts(model, weights, is_whole_score) if folds else None
    if parts is not None:
        sums = [_sum_folded(graph, model, stages, parts)]
    else:
        reached = _reached_leaves(graph, model, stages)
        hot = _one_hot(graph, model, reached) if kind == "one_hot" else ""
        if boosted:
            sums = [_sum_boosted(graph, boosted, reached, model.outputs)]
        elif hot:
            sums = _sum_one_hot(graph, model, hot, reached, weights)
        else:
            sums = [_sum_rows(graph, weights, reached)]

    sums += terms
    raw = sums[0] if len(sums) == 1 else graph.apply("Sum", *sums)
    if calibration := model.calibration:
        is_smooth = calibration.reads_raw and calibration.method == "sigmoid"
        takes_raw = is_smooth or model.regression.term_columns
        own_sums = raw if takes_raw else sums_in_order(graph, model, calibration, reached)
        prediction = calibrated(graph, calibration, own_sums)
    else:
        prediction = _link(graph, model, raw)
    prediction = graph.add_output("prediction", prediction, np.float64, model.outputs)
    is_raw = model.link == "identity" and model.link_scale == 1
    graph.add_output("raw", prediction if is_raw else raw, np.float64, model.outputs)
    if kind != "folded":
        of_source = graph.columns(reached, np.arange(model.source_trees))
        ids = graph.apply("Gather", model.forest.leaf_ids.astype(np.int64), of_source)
        graph.add_output("leaves", ids, np.int64, model.source_trees)
    if kind == "one_hot":
        graph.add_output("one_hot", hot, np.float64, model.source_leaves)


def _float32_parts(model: Model, weights: Array, is_whole_score: bool) -> list[Array] | None:
    """Cut the weights into parts whose sums are still exact enough once rounded to float32.

    The tree operator rounds each sum to float32. If the weights are truncated to multiples of a
    power of two so large that no sum needs over 24 bits, that rounding loses nothing. What was cut
    off is millions of times smaller, and becomes the next part.
    Returns None for weights so large that a few parts do not suffice.
    """

    def largest_sum(part: Array) -> float:
        by_tree = np.maximum.reduceat(np.abs(part), firsts := model.forest.leaf_offsets[:-1])
        if boosted := model.regression.boosted:
            return float(np.bincount(boosted.outputs[firsts], by_tree[:, 0]).max())
        return float(by_tree.sum(axis=0).max())

    # Rounding the final sum is a relative error of 6e-8, and the sigmoid only shrinks that.
    if is_whole_score and model.link == "sigmoid" and largest_sum(weights) < 1e6:
        return [weights]
    parts: list[Array] = []
    while (bound := largest_sum(weights)) * max(1, model.link_scale) > _SAFE_SUM:
        if len(parts) + 1 == _MOST_PARTS or not 1e-30 < bound < 1e30:
            return None
        step = 2 ** np.ceil(np.log2(bound)) * _FLOAT32_ROUNDING
        parts.append(np.trunc(weights / step) * step)
        weights = weights - parts[-1]
    return [*parts, weights]


def _sum_folded(graph: Graph, model: Model, stages: list[Stage], parts: list[Array]) -> str:
    weights, outputs, sums = np.hstack(parts), model.outputs, []
    for stage in stages:
        own = weights[stage.leaves]
        rows, columns = np.nonzero(own)
        boosted = model.regression.boosted
        targets = columns * outputs + boosted.outputs[stage.leaves[rows]] if boosted else columns
        entries = stage.nodes[rows], targets, own[rows, columns]
        sums.append(stage.ensemble.write(graph, stage.matrix, len(parts) * outputs, *entries))
    widened = graph.cast(graph.join(sums), np.float64)
    addends = len(stages) * len(parts)
    if addends == 1:
        return widened
    if outputs == 1:
        return graph.apply("ReduceSum", widened, [1])
    by_addend = graph.apply("Reshape", widened, [0, addends, outputs])
    return graph.apply("ReduceSum", by_addend, [1], keepdims=0)


def _reached_leaves(graph: Graph, model: Model, stages: list[Stage]) -> str:
    """(rows, trees): the forest's leaf numbers.

    The operator gives each leaf's place within its tree, which is small enough for float32.
    """
    offsets, found = model.forest.leaf_offsets, []
    for stage in stages:
        trees = owners_of(offsets)[stage.leaves]
        entries = stage.nodes, trees - stage.trees.start, stage.leaves - offsets[trees]
        found.append(stage.ensemble.write(graph, stage.matrix, len(stage.trees), *entries))
    return graph.apply("Add", graph.cast(graph.join(found), np.int64), offsets[:-1])


def _sum_rows(graph: Graph, weights: Array, rows: str) -> str:
    return graph.apply("ReduceSum", graph.apply("Gather", weights, rows), [1], keepdims=0)


def _sum_boosted(graph: Graph, boosted: BoostedLeaves, reached: str, outputs: int) -> str:
    served = graph.apply("Gather", graph.compact_constant(boosted.outputs, np.int32), reached)
    values = graph.apply("Gather", boosted.values, reached)
    zeros = _filled(graph, reached, outputs, 0.0)
    return graph.apply("ScatterElements", zeros, served, values, axis=1, reduction="add")


def _filled(graph: Graph, as_tall_as: str, width: int, value: float) -> str:
    shape = graph.apply("Concat", graph.apply("Shape", as_tall_as, end=1), [width], axis=0)
    return graph.apply("ConstantOfShape", shape, value=numpy_helper.from_array(np.array([value])))


def _one_hot(graph: Graph, model: Model, reached: str) -> str:
    """The source trees' one-hot leaves, by tree and then by leaf id."""
    forest, trees, width = model.forest, model.source_trees, model.source_leaves
    order = forest.one_hot_order[:width]
    places = graph.apply("Gather", np.argsort(order), graph.columns(reached, np.arange(trees)))
    zeros, ones = _filled(graph, places, width, 0.0), _filled(graph, places, trees, 1.0)
    return graph.apply("ScatterElements", zeros, places, ones, axis=1)


def _sum_one_hot(graph: Graph, model: Model, hot: str, reached: str, weights: Array) -> list[str]:
    forest = model.forest
    sums = [graph.apply("MatMul", hot, weights[forest.one_hot_order[: model.source_leaves]])]
    if model.extra_trees:
        extra = graph.columns(reached, np.arange(model.source_trees, forest.tree_count))
        sums.append(_sum_rows(graph, weights, extra))
    return sums


def _category_terms(graph: Graph, model: Model, bins: Bins | None) -> list[str]:
    if bins is None or not model.regression.category_terms:
        return []
    by_bin = [
        np.zeros((len(binned.examples), model.outputs))
        if binned.weights is None
        else binned.weights[binned.examples]
        for binned in bins.features
    ]
    return [_sum_rows(graph, np.vstack(by_bin), bins.tensor)]


def _numeric_terms(graph: Graph, model: Model, inputs: Inputs) -> list[str]:
    terms = model.regression.numeric_terms
    if not terms:
        return []
    low, high, center, scale = np.array(
        [(term.low, term.high, term.center, term.scale) for term in terms], np.float64
    ).T
    slopes, if_missing = model.regression.numeric_weights.transpose(1, 0, 2)

    values = inputs.numbers([term.column for term in terms])
    is_missing = graph.apply("IsNaN", values)
    clipped = graph.apply("Min", graph.apply("Max", values, low), high)
    centered = graph.apply("Where", is_missing, 0.0, graph.apply("Sub", clipped, center))
    # ONNX Runtime would fuse a division into the product, and round the divisor to float32.
    return [
        graph.apply("MatMul", centered, slopes / scale[:, None]),
        graph.apply("MatMul", graph.cast(is_missing, np.float64), if_missing),
    ]


def _link(graph: Graph, model: Model, raw: str) -> str:
    scores = raw if model.link_scale == 1 else graph.apply("Mul", raw, float(model.link_scale))
    operators = {"sigmoid": "Sigmoid", "softmax": "Softmax", "exp": "Exp"}
    return graph.apply(operators[model.link], scores) if model.link in operators else scores
