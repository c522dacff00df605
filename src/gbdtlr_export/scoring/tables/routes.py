"""The tables that take one row to its leaves: masks where they fit, and nodes to walk."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdtlr_export.jit.packing import I32, I64, U8, U32, Packed, aligned_zeros
from gbdtlr_export.model import Forest
from gbdtlr_export.model.arrays import Array, joined, offsets_of, owners_of
from gbdtlr_export.scoring.tables.classes import Classes

MASK_CHUNK = 64
NODE_WORDS = 5
HIGHEST_KEY = 2**63 - 1


@dataclass(eq=False)
class Nodes(Packed):
    """The splits, as `NODE_WORDS` words each: input, left, right, and two for a 64-bit cut.

    Feature `f` has two inputs: `2 * f` puts a missing number below every cut, and `2 * f + 1`
    above. From `first_set_input` on, a cut is the start of the split's bits in `sets`. A negative
    child or root is `~` a leaf, counted within its tree.
    """

    roots: I32
    splits: I32
    first_set_input: int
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


def order_key(value: Any) -> Any:
    """An integer that is ordered as the number is, with room below and above for "missing"."""
    bits = np.float64(value + 0.0).view(np.int64)  # adding zero turns -0.0 into 0.0
    return bits ^ ((bits >> 63) & HIGHEST_KEY)


def build_nodes(forest: Forest, classes: Classes, *, for_masks: bool) -> Nodes:
    """A walk compares order keys, which saves a search among a deep forest's many thresholds."""
    is_set = classes.feature >= classes.number_count
    which = classes.feature[is_set] - classes.number_count
    set_starts = offsets_of([bits.size for bits in classes.sets])
    set_bytes = np.array([bits.shape[1] for bits in classes.sets], np.int64)
    cuts = classes.cut.copy() if for_masks else np.atleast_1d(order_key(forest.threshold))
    cuts[is_set] = set_starts[which] + classes.cut[is_set] * set_bytes[which]
    first_leaf = forest.leaf_offsets[owners_of(forest.split_offsets)]
    left, right = (np.where(c < 0, c + first_leaf, c) for c in (forest.left, forest.right))
    inputs = 2 * classes.feature + (is_set | ~forest.missing_left)
    return Nodes(
        roots=forest.roots.clip(-1),
        splits=np.column_stack((inputs, left, right, cuts.view(np.int32).reshape(-1, 2))),
        first_set_input=2 * classes.number_count,
        sets=joined([bits.ravel() for bits in classes.sets]),
    )


def _mask_offsets(forest: Forest) -> Array:
    """The byte of a row at which each tree's leaves start, and where the last tree's end."""
    return offsets_of((np.diff(forest.leaf_offsets) + 7) // 8)


def mask_width(forest: Forest) -> int:
    used = int(_mask_offsets(forest)[-1])
    return used + -used % MASK_CHUNK


def no_masks() -> Masks:
    return Masks(0, np.empty(0), np.empty(0), np.empty(0))


def blank_masks(forest: Forest, classes: Classes) -> Masks:
    """Masks that rule out no leaf yet."""
    width, first_rows = mask_width(forest), offsets_of(classes.counts)
    table = aligned_zeros(first_rows[-1] * width, np.uint8)
    table.fill(255)
    return Masks(width, first_rows, _mask_offsets(forest)[:-1], table)
