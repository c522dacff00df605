"""From one row's classes to its leaves: by masks, or by walking."""

import numpy as np

from gbdtlr_export.jit import inlined, kernel, reads
from gbdtlr_export.jit.memory import item, lowest_bit, put, word_at
from gbdtlr_export.jit.vectors import choose, load, splat, store
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.tables.program import RowJob
from gbdtlr_export.scoring.tables.routes import MASK_CHUNK, Masks, Nodes


@inlined
def _goes_right(sets: Array, cut: int, class_: int) -> bool:
    if len(sets) == 0:
        return class_ > cut
    byte = item(sets, choose(cut < 0, ~cut + (class_ >> 3), 0))
    return bool(choose(cut < 0, (byte >> (class_ & 7)) & 1 == 0, class_ > cut))


@inlined
def walk(job: RowJob) -> None:
    """Take every tree down one level, again and again, dropping those that have reached a leaf.

    The steps of one pass do not depend on each other and have no branch, so the processor overlaps
    their cache misses.
    """
    nodes, walkers = job.nodes, job.walkers
    splits, sets, classes, leaves = nodes.splits, nodes.sets, job.classes, job.leaves
    active = 0
    for tree in range(len(nodes.roots)):
        put(leaves, tree, 0)
        put(walkers, 2 * active, tree)
        put(walkers, 2 * active + 1, item(nodes.roots, tree))
        active += item(nodes.roots, tree) >= 0
    while active:
        kept = 0
        for walker in range(active):
            tree, at = item(walkers, 2 * walker), 4 * item(walkers, 2 * walker + 1)
            class_ = np.int64(item(classes, item(splits, at)))
            child = item(splits, at + 2 + _goes_right(sets, item(splits, at + 1), class_))
            put(leaves, tree, ~child)
            put(walkers, 2 * kept, tree)
            put(walkers, 2 * kept + 1, child)
            kept += child >= 0
        active = kept


@inlined
def intersect_masks(job: RowJob) -> None:
    """A split that the row fails rules out the leaves on its left; the first leaf left is right."""
    masks, rows, possible = job.masks, job.mask_rows, job.possible
    for feature in range(len(rows)):
        row = item(masks.first_rows, feature) + item(job.classes, 2 * feature + 1)
        put(rows, feature, row * masks.width)
    for chunk in range(0, masks.width, MASK_CHUNK):
        bits = splat(np.uint8(255), MASK_CHUNK)
        for feature in range(len(rows)):
            bits &= load(masks.table, item(rows, feature) + chunk, MASK_CHUNK)
        store(possible, chunk, bits)
    for tree in range(len(masks.tree_starts)):
        start = at = np.int64(item(masks.tree_starts, tree))
        while word_at(possible, at) == 0:
            at += 8
        put(job.leaves, tree, 8 * (at - start) + lowest_bit(word_at(possible, at)))


@kernel(Masks.numba_type(), Nodes.numba_type(), reads(np.int64), reads(np.int64))
def fill_masks(masks: Masks, nodes: Nodes, first_bits: Array, end_bits: Array) -> None:
    """Clear each split's left leaves from the rows of the classes that it sends right."""
    table, width = masks.table, masks.width
    for split in range(len(first_bits)):
        input_, cut = nodes.splits[4 * split], nodes.splits[4 * split + 1]
        first_row, end_row = masks.first_rows[input_ >> 1], masks.first_rows[(input_ >> 1) + 1]
        missing_left = input_ & 1 == 0
        first, end = first_bits[split], end_bits[split]
        for byte in range(first >> 3, (end + 7) >> 3):
            bits = (1 << min(end - 8 * byte, 8)) - (1 << max(first - 8 * byte, 0))
            for class_ in range(end_row - first_row - missing_left):
                at = (first_row + class_) * width + byte
                put(table, at, item(table, at) & ~(bits * _goes_right(nodes.sets, cut, class_)))
