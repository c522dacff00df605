"""The tables that take one row to its leaves: masks where they fit, and nodes to walk."""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.jit.packing import I32, I64, U8, U32, Packed, aligned_zeros
from gbdtlr_export.model import Forest
from gbdtlr_export.model.arrays import joined, offsets_of, owners_of
from gbdtlr_export.scoring.tables.classes import Classes

MASK_CHUNK = 64


@dataclass(eq=False)
class Nodes(Packed):
    """The splits, as (input, cut, left, right).

    Feature `f` has two inputs: `2 * f` gives a missing number the lowest class, and `2 * f + 1` the
    highest. A negative cut is `~` the start of the split's bits in `sets`. A negative child or root
    is `~` a leaf, counted within its tree.
    """

    roots: I32
    splits: I32
    sets: U8


@dataclass(eq=False)
class Masks(Packed):
    """For each class of each feature, a row of `width` bytes: the leaves that it leaves possible.

    A tree's leaves are bits, left to right, from byte `tree_starts[tree]` of the row. With a width
    of zero there are no masks.
    """

    width: int
    first_rows: I64
    tree_starts: U32
    table: U8


def build_nodes(forest: Forest, classes: Classes) -> Nodes:
    is_set = classes.feature >= classes.number_count
    which = classes.feature[is_set] - classes.number_count
    set_starts = offsets_of([bits.size for bits in classes.sets])
    set_bytes = np.array([bits.shape[1] for bits in classes.sets], np.int64)
    cut = classes.cut.copy()
    cut[is_set] = ~(set_starts[which] + cut[is_set] * set_bytes[which])
    first_leaf = forest.leaf_offsets[owners_of(forest.split_offsets)]
    left, right = (np.where(c < 0, c + first_leaf, c) for c in (forest.left, forest.right))
    inputs = 2 * classes.feature + (is_set | ~forest.missing_left)
    return Nodes(
        roots=forest.roots.clip(-1),
        splits=np.column_stack((inputs, cut, left, right)),
        sets=joined([bits.ravel() for bits in classes.sets]),
    )


def mask_width(forest: Forest) -> int:
    return int(-(-((np.diff(forest.leaf_offsets) + 7) // 8).sum() // MASK_CHUNK) * MASK_CHUNK)


def no_masks() -> Masks:
    return Masks(0, np.empty(0), np.empty(0), np.empty(0))


def build_masks(forest: Forest, classes: Classes, nodes: Nodes) -> Masks:
    from gbdtlr_export.scoring.kernels.routing import fill_masks

    width, first_rows = mask_width(forest), offsets_of(classes.counts)
    tree_starts = offsets_of((np.diff(forest.leaf_offsets) + 7) // 8)[:-1]
    table = aligned_zeros(first_rows[-1] * width, np.uint8)
    table.fill(255)
    masks = Masks(width, first_rows, tree_starts, table)
    shift = (8 * tree_starts - forest.leaf_offsets[:-1])[owners_of(forest.split_offsets)]
    fill_masks.load()(
        masks.address, nodes.address, forest.spans.first + shift, forest.spans.middle + shift
    )
    return masks
