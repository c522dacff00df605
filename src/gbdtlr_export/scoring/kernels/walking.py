"""Walking down trees, many walks at a time."""

import numpy as np

from gbdtlr_export.jit import inlined
from gbdtlr_export.jit.addresses import start_of
from gbdtlr_export.jit.memory import int64, item, prefetch, put, tail, word_at
from gbdtlr_export.jit.vectors import Lanes, choose, store
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.program.nodes import (
    ABOVE_EVERY_CUT,
    ABREAST,
    CHILD,
    CUT,
    INPUT,
    LEAF,
    NODE_FIELDS,
    SET,
    Nodes,
)

_NODES_IN_A_LINE = 5  # of the cache


@inlined
def put_inputs(inputs: Array, start: int, feature: int, bins: Lanes) -> None:
    """Store the two inputs of a feature that `Nodes` describes, for `ABREAST` walkers."""
    store(inputs, start + 2 * ABREAST * feature, bins)
    store(inputs, start + 2 * ABREAST * feature + ABREAST, choose(bins == 0, ABOVE_EVERY_CUT, bins))


@inlined
def _step(nodes: Nodes, node: int, inputs: Array, start: int, has_sets: bool) -> int:
    at = NODE_FIELDS * int64(node)
    input_, cut = int64(item(nodes.fields, at + INPUT)), int64(item(nodes.fields, at + CUT))
    value = int64(item(inputs, start + input_))
    child = int64(item(nodes.fields, at + CHILD))
    if has_sets:
        is_set = np.uint64(cut - SET) < np.uint64(LEAF - SET)
        word = word_at(nodes.sets, choose(is_set, cut - SET + (value >> 6) * 8, 0))
        child += int64(word >> np.uint64(value & 63)) & 1
    return int(child + (value > cut))


@inlined
def _cut_at(nodes: Nodes, node: int) -> int:
    return int(item(nodes.fields, NODE_FIELDS * int64(node) + CUT))


@inlined
def _walk(
    nodes: Nodes,
    at: Array,
    count: int,
    walkers: Array,
    inputs: Array,
    pitch: int,
    fetched: int,
    has_sets: bool,
) -> int:
    for _ in range(nodes.usual_depth):
        for group in range((count + ABREAST - 1) // ABREAST):
            prefetch(start_of(nodes.fields) + 4 * NODE_FIELDS * fetched)
            fetched += _NODES_IN_A_LINE if pitch else 0
            theirs, own_inputs = tail(at, group * ABREAST), tail(inputs, group * pitch)
            for lane in range(ABREAST):
                put(theirs, lane, _step(nodes, item(theirs, lane), own_inputs, lane, has_sets))

    for walker in range(count):
        put(walkers, walker, walker)
    while count:
        kept = 0
        for index in range(count):
            walker = int64(item(walkers, index))
            put(walkers, kept, walker)
            kept += _cut_at(nodes, item(at, walker)) < LEAF
        count = kept
        for index in range(count):
            prefetch(start_of(nodes.fields) + 4 * NODE_FIELDS * fetched)
            fetched += _NODES_IN_A_LINE if pitch else 0
            walker = int64(item(walkers, index))
            start = walker // ABREAST * pitch + walker % ABREAST
            node = _step(nodes, item(at, walker), inputs, start, has_sets)
            put(at, walker, _step(nodes, node, inputs, start, has_sets))
    return fetched


@inlined
def walk(
    nodes: Nodes, at: Array, count: int, walkers: Array, inputs: Array, pitch: int, fetched: int
) -> int:
    """Turn the node that each of `count` walkers is `at` into the number of its leaf.

    The `inputs` of each `ABREAST` walkers lie `pitch` apart. All go to the usual depth, a level at
    a time, and those that are not done then carry on in passes. No step has a branch and no walker
    waits for another, so the processor overlaps their cache misses.

    Meanwhile it prefetches the next tree's nodes, from `fetched` on, and returns how far it got.
    """
    if len(nodes.sets):
        fetched = _walk(nodes, at, count, walkers, inputs, pitch, fetched, True)
    else:
        fetched = _walk(nodes, at, count, walkers, inputs, pitch, fetched, False)
    for walker in range(count + -count % ABREAST):
        put(at, walker, max(0, _cut_at(nodes, item(at, walker)) - LEAF))
    return fetched
