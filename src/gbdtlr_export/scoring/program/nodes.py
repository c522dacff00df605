"""The forest as nodes to walk, for trees that are too large for masks or a circuit."""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.jit.packing import U8, U32, Packed
from gbdtlr_export.model import Forest
from gbdtlr_export.model.arrays import joined, owners_of
from gbdtlr_export.model.checks import require
from gbdtlr_export.scoring.program.splits import BinnedForest

INPUT, CUT, CHILD = range(NODE_FIELDS := 3)
# A leaf's cut is this plus its number within its tree. No input exceeds that.
LEAF = 2**31
ABOVE_EVERY_CUT = LEAF - 1
ABREAST = 16  # the walks that take a step together


@dataclass(eq=False)
class Nodes(Packed):
    """A walk goes from a node to its `CHILD`, or to the node after that if `INPUT` exceeds `CUT`.

    A leaf is its own child, so a walk can take several steps before it looks whether it is done.
    Feature `f` has the inputs `2 * f`, its bin, and `2 * f + 1`, in which bin 0 is above every cut.
    From `first_set_input` on, a cut is the start of the split's bits in `sets`. `roots` is padded
    with leaves, since `ABREAST` walks are taken together.
    """

    roots: U32
    fields: U32
    first_set_input: int
    sets: U8
    usual_depth: int


def no_nodes() -> Nodes:
    return Nodes(np.empty(0), np.empty(0), 0, np.empty(0), 0)


def build_nodes(binned: BinnedForest) -> Nodes:
    """Each tree is laid out level by level, which keeps its most visited nodes together."""
    forest = binned.forest
    tree = owners_of(forest.split_offsets)
    rank = np.empty(forest.split_count, np.int64)
    rank[np.lexsort((forest.depths, tree))] = np.arange(forest.split_count)
    roots = forest.split_offsets[:-1] + forest.leaf_offsets[:-1]
    children = 2 * rank + tree + 1
    # By split, and by `~leaf` from the back.
    place = np.empty(forest.split_count + forest.leaf_count, np.int64)
    place[forest.roots], place[forest.left], place[forest.right] = roots, children, children + 1
    splits, leaves = place[: forest.split_count], place[::-1][: forest.leaf_count]

    sets = joined([bits.ravel() for bits in binned.sets])
    require(len(sets) < LEAF, "its category sets take over 2 GiB")
    fields = np.zeros((len(place), NODE_FIELDS), np.uint32)
    fields[splits, INPUT] = ABREAST * (2 * binned.feature + binned.zero_goes_right)
    is_number = binned.feature < binned.number_count
    fields[splits, CUT] = np.where(is_number, binned.cut, binned.set_starts())
    fields[splits, CHILD] = children
    first_leaves = forest.leaf_offsets[owners_of(forest.leaf_offsets)]
    fields[leaves, CUT] = LEAF + np.arange(forest.leaf_count) - first_leaves
    fields[leaves, CHILD] = leaves
    padded = np.append(roots, np.full(ABREAST, leaves[-1]))
    return Nodes(
        padded, fields, 2 * ABREAST * binned.number_count, sets, round(usual_depth(forest))
    )


def usual_depth(forest: Forest) -> float:
    """The splits that a training row met in a tree, on average; if unknown, as if all were even."""
    below, (first, _, end) = np.append(0, np.cumsum(forest.leaf_counts)), forest.spans
    if below[-1] == 0:
        return float(np.log2(np.diff(forest.leaf_offsets)).mean())
    return float((below[end] - below[first]).sum() / below[-1])
