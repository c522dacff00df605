"""Planning how rows get to their leaves: what is looked up, and which trees run together."""

from itertools import pairwise

import numpy as np

from gbdtlr_export.model import Forest, Model
from gbdtlr_export.model.arrays import Array, offsets_of, owners_of
from gbdtlr_export.onnx_export.categories import Reading, gather_readings
from gbdtlr_export.onnx_export.graph import Graph
from gbdtlr_export.onnx_export.interface import Inputs
from gbdtlr_export.onnx_export.lookup import Groups, look_up
from gbdtlr_export.onnx_export.orderings import MOST_ORDERS, plan_lanes, rank_categories
from gbdtlr_export.onnx_export.stage import Stage

# Trees with more category sets than this are run in stages, each with orders of its own. A stage
# is over before the next begins, so that a batch needs memory for one only.
_SETS_PER_STAGE = 6 * MOST_ORDERS
_MOST_STAGES = 8

_MEMBERS_WORTH_A_LOOKUP = 16  # in all the sets of one feature that a typical row meets
_LARGEST_SMALL_SET = 64

_SPLITS_WORTH_NEGATING = 300  # that a typical row meets
_MOST_NEGATED = 64  # columns, each of which a batch then holds three more times


def route(graph: Graph, model: Model, inputs: Inputs) -> tuple[list[Stage], Groups | None]:
    """Lay out the trees and prepare their input. Also returns the categories that it looked up."""
    forest, traffic = model.forest, _traffic(model.forest)
    readings = [each for each in gather_readings(model) if _is_worth_a_lookup(each, traffic)]
    # Beside ranks, the numbers are copied anyway.
    negating_pays = bool(readings) or traffic.sum() > _SPLITS_WORTH_NEGATING
    may_negate = negating_pays and inputs.number_count <= _MOST_NEGATED
    if not readings:
        return [Stage(graph, forest, range(forest.tree_count), inputs, None, may_negate)], None
    plans = {
        trees: plan_lanes(
            readings, range(*forest.split_offsets[[trees.start, trees.stop]]), traffic
        )
        for trees in _divide(forest, readings)
    }
    # A lone stage of numeric codes can look its lanes up directly, which saves three operators.
    is_direct = len(plans) == 1 and model.schema.is_numeric and not model.regression.category_terms
    wanted = [lane for plan in plans.values() for lane in plan] if is_direct else readings
    groups, stages = look_up(graph, model.schema, inputs, wanted), []
    for trees, plan in plans.items():
        ranks = None
        if plan:
            ranks = rank_categories(graph, groups if is_direct else groups.narrow(graph, plan))
        stages.append(Stage(graph, forest, trees, inputs, ranks, may_negate))
    return stages, groups


def _traffic(forest: Forest) -> Array:
    """The share of training rows that reached each split or, if that is not known, of leaves."""
    below = np.append(0, np.cumsum(np.nan_to_num(forest.leaf_counts).clip(0, 1e9) + 1e-3))
    by_tree = np.diff(below[forest.leaf_offsets])[owners_of(forest.split_offsets)]
    traffic: Array = (below[forest.spans.end] - below[forest.spans.first]) / by_tree.clip(1e-3)
    return traffic


def _is_worth_a_lookup(reading: Reading, traffic: Array) -> bool:
    """A few small sets of numbers are quicker to test on the numbers themselves."""
    if reading.feature.rule == "vocabulary" or reading.weights is not None:
        return True
    members = np.array([len(slots) for slots in reading.sets.values()])
    met = members @ traffic[list(reading.sets)]
    return bool(met > _MEMBERS_WORTH_A_LOOKUP or members.max() > _LARGEST_SMALL_SET)


def _divide(forest: Forest, readings: list[Reading]) -> list[range]:
    """Each stage's trees, with about as many category sets in one as in another."""
    splits = [split for reading in readings for split in reading.sets]
    count = min(_MOST_STAGES, -(-len(splits) // _SETS_PER_STAGE))
    sets_before = offsets_of(np.isin(np.arange(forest.split_count), splits))[forest.split_offsets]
    starts = np.searchsorted(sets_before, np.linspace(0, len(splits), count, endpoint=False))
    return [range(*ends) for ends in pairwise(sorted({0, *starts.tolist(), forest.tree_count}))]
