"""From rows' inputs to their leaves: by masks, or by walking."""

import numpy as np

from gbdtlr_export.jit import helper, inlined, kernel, reads
from gbdtlr_export.jit.memory import item, lowest_bit, put, word_at
from gbdtlr_export.jit.vectors import choose, load, splat, store
from gbdtlr_export.model import Forest
from gbdtlr_export.model.arrays import Array, owners_of
from gbdtlr_export.scoring.tables.classes import Classes
from gbdtlr_export.scoring.tables.program import RowJob
from gbdtlr_export.scoring.tables.routes import MASK_CHUNK, NODE_WORDS, Masks, Nodes, blank_masks


@inlined
def _goes_right(nodes: Nodes, at: int, value: int) -> int:
    """The test of the split at this word, for the value of its input."""
    cut = np.int64(word_at(nodes.splits, at + 3))
    if len(nodes.sets) == 0:
        return int(value > cut)
    is_set = item(nodes.splits, at) >= nodes.first_set_input
    byte = item(nodes.sets, choose(is_set, cut + (value >> 3), 0))
    return int(choose(is_set, (byte >> (value & 7)) & 1 == 0, value > cut))


@helper
def walk(job: RowJob, rows: int, shift: int) -> None:
    """Send a walker down each tree for each row, taking as few trees at a time as fill a crowd.

    A batch thus stays on one tree while that is in the cache. The steps of one pass have no branch
    and do not depend on each other, so the processor overlaps their cache misses.
    """
    roots, splits, starts = job.nodes.roots, job.nodes.splits, job.starts
    nodes, places, inputs, leaves = job.walker_nodes, job.walker_places, job.inputs, job.leaves
    first, row_bits = 0, (1 << shift) - 1
    while first < len(roots):
        active, end = 0, min(first + (len(nodes) >> shift), len(roots))
        for row in range(rows):
            for tree in range(first, end):
                node = item(starts, row * len(roots) + tree) if len(starts) else item(roots, tree)
                put(leaves, (tree << shift) + row, ~node)
                put(nodes, active, node)
                put(places, active, (tree << shift) + row)
                active += node >= 0
        while active:
            for walker in range(active):
                at, row = NODE_WORDS * item(nodes, walker), item(places, walker) & row_bits
                value = item(inputs, (item(splits, at) << shift) + row)
                put(nodes, walker, item(splits, at + 1 + _goes_right(job.nodes, at, value)))
            kept = 0
            for walker in range(active):
                node, place = item(nodes, walker), item(places, walker)
                put(leaves, place, ~node)
                put(nodes, kept, node)
                put(places, kept, place)
                kept += node >= 0
            active = kept
        first = end


@inlined
def intersect_masks(job: RowJob, row: int, shift: int) -> None:
    """Each split that sends a row right rules out the leaves on its left.

    Whether or not the row comes to those splits, the first leaf that remains is the row's own.
    """
    masks, starts, possible = job.masks, job.mask_starts, job.possible
    for feature in range(len(starts)):
        class_ = item(job.inputs, ((2 * feature + 1) << shift) + row)
        put(starts, feature, (item(masks.first_rows, feature) + class_) * masks.width)
    for chunk in range(0, masks.width, MASK_CHUNK):
        bits = splat(np.uint8(255), MASK_CHUNK)
        for feature in range(len(starts)):
            bits &= load(masks.table, item(starts, feature) + chunk, MASK_CHUNK)
        store(possible, chunk, bits)
    for tree in range(len(masks.tree_starts)):
        start = at = np.int64(item(masks.tree_starts, tree))
        while word_at(possible, at) == 0:
            at += 8
        put(job.leaves, (tree << shift) + row, 8 * (at - start) + lowest_bit(word_at(possible, at)))


def build_masks(forest: Forest, classes: Classes, nodes: Nodes) -> Masks:
    masks = blank_masks(forest, classes)
    first_bits = 8 * masks.tree_starts.astype(np.int64)
    shift = (first_bits - forest.leaf_offsets[:-1])[owners_of(forest.split_offsets)]
    first, middle, _ = forest.spans
    _fill_masks.load()(masks.address, nodes.address, first + shift, middle + shift)
    return masks


@kernel(Masks.numba_type(), Nodes.numba_type(), reads(np.int64), reads(np.int64))
def _fill_masks(masks: Masks, nodes: Nodes, first_bits: Array, end_bits: Array) -> None:
    """Clear each split's left leaves from the rows of the classes that it sends right."""
    table, width = masks.table, masks.width
    for split in range(len(first_bits)):
        input_ = nodes.splits[NODE_WORDS * split]
        first_row, end_row = masks.first_rows[input_ >> 1], masks.first_rows[(input_ >> 1) + 1]
        missing_left = input_ & 1 == 0
        first, end = first_bits[split], end_bits[split]
        for byte in range(first >> 3, (end + 7) >> 3):
            bits = (1 << min(end - 8 * byte, 8)) - (1 << max(first - 8 * byte, 0))
            for class_ in range(end_row - first_row - missing_left):
                at = (first_row + class_) * width + byte
                put(
                    table,
                    at,
                    item(table, at) & ~(bits * _goes_right(nodes, NODE_WORDS * split, class_)),
                )
