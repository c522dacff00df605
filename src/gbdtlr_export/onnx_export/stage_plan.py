"""Planning how rows get to their leaves: what is looked up, and which trees run together."""

from itertools import pairwise

import numpy as np

from gbdtlr_export.model import Forest, Model
from gbdtlr_export.model.arrays import Array, offsets_of, owners_of
from gbdtlr_export.onnx_export.bin_lookup import Bins, look_up
from gbdtlr_export.onnx_export.binned_features import BinnedFeature, bin_features
from gbdtlr_export.onnx_export.derived_columns import derive
from gbdtlr_export.onnx_export.graph import Graph
from gbdtlr_export.onnx_export.interface import Inputs
from gbdtlr_export.onnx_export.orderings import MOST_ORDERS, plan_bundles, rank_bins
from gbdtlr_export.onnx_export.stage import Stage

# A forest with more category sets than this runs in stages, each with orders of its own. A stage
# is over before the next begins, so that a batch needs memory for one only.
_SETS_PER_STAGE = 6 * MOST_ORDERS
_MOST_STAGES = 8

_MEMBERS_WORTH_A_LOOKUP = 16  # in all the sets of one feature that a typical row meets
_LARGEST_SMALL_SET = 64

_SPLITS_WORTH_NEGATING = 300  # that a typical row meets
_MOST_NEGATED = 64  # numeric columns; negating costs a batch three more copies of each


def plan_stages(graph: Graph, model: Model, inputs: Inputs) -> tuple[list[Stage], Bins | None]:
    """Divide the trees into stages and add their input. Also returns the bins that it looked up."""
    forest, traffic = model.forest, _traffic(model.forest)
    features = [binned for binned in bin_features(model) if _is_worth_a_lookup(binned, traffic)]
    if not features:
        may_negate = traffic.sum() > _SPLITS_WORTH_NEGATING and inputs.number_count <= _MOST_NEGATED
        return [Stage(graph, forest, range(forest.tree_count), inputs, None, may_negate)], None
    plans = {
        trees: plan_bundles(
            features, range(*forest.split_offsets[[trees.start, trees.stop]]), traffic
        )
        for trees in _divide(forest, features)
    }
    # A lone stage of numeric codes can look its bundles up directly, which saves three operators.
    is_direct = len(plans) == 1 and model.schema.is_numeric and not model.regression.category_terms
    is_direct = is_direct and not model.tables_in_use
    wanted = [bundle for plan in plans.values() for bundle in plan] if is_direct else features
    width, stages = len(model.schema.columns), []
    bins = look_up(graph, model.schema, inputs, [b for b in wanted if b.feature.column < width])
    if model.tables_in_use:
        bins = derive(graph, model, inputs, bins, [b for b in wanted if b.feature.column >= width])
    # With ranks, the numbers are copied into a wider matrix anyway, so negating adds little.
    may_negate = inputs.number_count <= _MOST_NEGATED
    for trees, plan in plans.items():
        ranks = None
        if plan:
            ranks = rank_bins(graph, bins if is_direct else bins.coarsen(graph, plan))
        stages.append(Stage(graph, forest, trees, inputs, ranks, may_negate))
    return stages, bins


def _traffic(forest: Forest) -> Array:
    """For each split, the share of its tree's leaf counts below it; of leaves, if all are 0."""
    below = np.append(0, np.cumsum(forest.leaf_counts.clip(0, 1e9) + 1e-3))
    by_tree = np.diff(below[forest.leaf_offsets])[owners_of(forest.split_offsets)]
    traffic: Array = (below[forest.spans.end] - below[forest.spans.first]) / by_tree.clip(1e-3)
    return traffic


def _is_worth_a_lookup(binned: BinnedFeature, traffic: Array) -> bool:
    """A few small sets of numbers are quicker to test on the numbers themselves."""
    if binned.feature.rule == "vocabulary" or binned.weights is not None or binned.digits:
        return True
    members = np.array([len(slots) for slots in binned.sets.values()])
    met = members @ traffic[list(binned.sets)]
    return bool(met > _MEMBERS_WORTH_A_LOOKUP or members.max() > _LARGEST_SMALL_SET)


def _divide(forest: Forest, features: list[BinnedFeature]) -> list[range]:
    """Each stage's trees, with about as many category sets in one as in another."""
    splits = [split for binned in features for split in binned.sets]
    count = min(_MOST_STAGES, -(-len(splits) // _SETS_PER_STAGE))
    sets_before = offsets_of(np.isin(np.arange(forest.split_count), splits))[forest.split_offsets]
    starts = np.searchsorted(sets_before, np.linspace(0, len(splits), count, endpoint=False))
    return [range(*ends) for ends in pairwise(sorted({0, *starts.tolist(), forest.tree_count}))]
