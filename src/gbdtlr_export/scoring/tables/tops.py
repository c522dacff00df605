"""The upper levels of a forest that is too large for a circuit, as a model that is not."""

import numpy as np

from gbdtlr_export.model import Model, Regression
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.pruning import part_of
from gbdtlr_export.scoring.tables.routes import NODE_WORDS, Nodes


def build_top(model: Model, nodes: Nodes, levels: int) -> tuple[Model, Array]:
    """The top, and for each of its leaves the child in `nodes` from which a walk carries on."""
    splits = model.forest.depths < levels
    forest, _ = part_of(model.forest, np.ones(model.forest.tree_count, bool), splits)
    onward = np.full(forest.leaf_count, ~0, np.int32)
    children = nodes.splits.reshape(-1, NODE_WORDS)[splits, 1:3].T
    for side, child in zip((forest.left, forest.right), children, strict=True):
        onward[~side[side < 0]] = child[side < 0]
    weightless = Regression.of_leaves(np.zeros((forest.leaf_count, 1)))
    return Model(model.schema, forest, weightless, "identity"), onward
