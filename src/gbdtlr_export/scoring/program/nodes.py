"""The forest as nodes to walk, for trees that are too large for masks or a circuit."""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.jit.packing import U8, U32, Packed
from gbdtlr_export.model import Forest
from gbdtlr_export.model.arrays import joined, owners_of
from gbdtlr_export.model.checks import require
from gbdtlr_export.scoring.program.splits import BinnedForest

INPUT, CUT, CHILD = range(NODE_FIELDS := 3)
# A categorical split's cut is SET plus where its bits start, and a leaf's is LEAF plus its number
# within its tree. No input exceeds either.
SET, LEAF = 2**30, 2**31
ABOVE_EVERY_CUT = SET - 1
ABREAST = 16  # the walks that take a step together


@dataclass(eq=False)
class Nodes(Packed):
    """A walk goes from a node to its `CHILD`, or to the node after that if `INPUT` exceeds `CUT`.

    A leaf is its own child, so a walk can take several steps before it looks whether it is done.
    Feature `f` has the inputs `2 * f`, its bin, and `2 * f + 1`, in which bin 0 is above every cut.
    `sets` has the bins that go right at each categorical split, after a word of zeros that all
    other nodes read. `roots` is padded with leaves, since `ABREAST` walks are taken together.
    """

    roots: U32
    fields: U32
    sets: U8
    usual_depth: int


def no_nodes() -> Nodes:
    return Nodes(np.empty(0), np.empty(0), np.empty(0), 0)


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

    # The zeros at the end let the last set be read by words.
    zeros = [np.zeros(8, np.uint8)] if binned.sets else []
    sets = joined([*zeros, *(~bits.ravel() for bits in binned.sets), *zeros])
    require(len(sets) < LEAF - SET, "its category sets take over 1 GiB")
    fields = np.zeros((len(place), NODE_FIELDS), np.uint32)
    fields[splits, INPUT] = ABREAST * (2 * binned.feature + binned.zero_goes_right)
    is_number = binned.feature < binned.number_count
    fields[splits, CUT] = np.where(is_number, binned.cut, SET + 8 + binned.set_starts())
    fields[splits, CHILD] = children
    first_leaves = forest.leaf_offsets[owners_of(forest.leaf_offsets)]
    fields[leaves, CUT] = LEAF + np.arange(forest.leaf_count) - first_leaves
    fields[leaves, CHILD] = leaves
    padded = np.append(roots, np.full(ABREAST, leaves[-1]))
    return Nodes(padded, fields, sets, round(usual_depth(forest)))


def usual_depth(forest: Forest) -> float:
    """The splits that a training row met in a tree, on average; if unknown, as if all were even."""
    below, (first, _, end) = np.append(0, np.cumsum(forest.leaf_counts)), forest.spans
    if below[-1] == 0:
        return float(np.log2(np.diff(forest.leaf_offsets)).mean())
    return float((below[end] - below[first]).sum() / below[-1])
