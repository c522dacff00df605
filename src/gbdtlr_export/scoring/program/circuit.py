"""The forest as a bit-sliced logic circuit, which routes a block of rows at once.

A *wire* holds one bit for each row of the block. Number a tree's leaves from left to right, and let
`from[k]` be the wire of the rows that reach leaf `k` or a later one. A split over the leaves
`first:end`, whose right side starts at `middle`, then takes a single gate:

    from[middle] = from[first] where the row would go right, else from[end]

Rows that never come to the split are in both of those wires or in neither, so its test does them no
harm. The bins of a numeric feature are the leaves of a tree as well, with one bit of the bin's
number as the test of each level, and its wires `from[k]` are just the tests that the splits need.
A symmetric tree takes no gate: the tests of its levels are already the bits of its leaf's number.

A wire of `n` bytes has row `r` in bit `r // n` of byte `r % n`. Transposing the bits of eight such
wires gives a byte for each row, in order, and the reverse: that is how bins enter and leaves leave.
"""

from dataclasses import dataclass, fields

import numpy as np

from gbdtlr_export.jit.packing import I64, U32, Packed
from gbdtlr_export.model.arrays import Array, grouped, joined, offsets_of, owners_of
from gbdtlr_export.scoring.program.splits import FROM_ALL, FROM_NONE, BinnedForest

# A wire's bytes: for a whole block, and for the few rows of a request.
WIDE, NARROW = 64, 16
BLOCK = 8 * WIDE
# The program counts in eighths of a wire, which an x86 address can scale to either width.
WIRE = 8
MOST_LEAF_BITS = 16
# Wires that every circuit has. `PLANES + b` is bit `b` of the bins, or of the leaves, at hand.
NONE, ALL, IS_MISSING, PLANES, FIRST_FREE = 0, 1, 2, 3, 35
RESULT, TEST, WHERE_SET, WHERE_CLEAR = range(GATE_FIELDS := 4)
PARTS_A_STEP = 4

# Trees are routed in groups whose wires stay in the first-level cache.
_GROUP_LEAVES = 256


@dataclass(eq=False)
class Circuit(Packed):
    """The circuit's program. Wires are given as their numbers times `WIRE`.

    Attributes
    ----------
    gates, stage_starts
        A stage of gates for each numeric feature, which makes its tests, and then one for each
        group of trees, `group_starts[g]:group_starts[g + 1]`. A gate's `WHERE_SET` has all the rows
        of its `WHERE_CLEAR`, so that an AND and an OR select between them.
    set_starts, set_results, part_starts, parts
        The tests of each categorical feature. Each is the XOR of its parts, among which are the
        wires of the feature's bins, from `FIRST_FREE` on.
    first_leaves, leaf_counts
        Each tree's wire `from[0]`, which the others follow.
    level_starts, level_tests
        Each symmetric tree's tests, from the root down. Other trees have none.
    """

    wire_count: int
    bin_counts: I64
    gates: U32
    stage_starts: I64
    set_starts: I64
    set_results: U32
    part_starts: U32
    parts: U32
    group_starts: I64
    first_leaves: I64
    leaf_counts: I64
    leaf_bits: I64
    level_starts: I64
    level_tests: U32


class _Wiring:
    """Hands out wires, and notes for each split the wire of the rows that would go right."""

    def __init__(self, binned: BinnedForest, shared: int) -> None:
        self.binned, self.count = binned, FIRST_FREE + shared
        self.tests = np.empty(binned.forest.split_count, np.int64)
        self.splits_of = grouped(binned.feature, len(binned.bin_counts))

    def take(self, count: int) -> Array:
        self.count += count
        return np.arange(self.count - count, self.count)


def build_circuit(binned: BinnedForest) -> Circuit:
    offsets, numbers = binned.forest.leaf_offsets, binned.number_count
    _, starts, group = np.unique(
        offsets[:-1] // _GROUP_LEAVES, return_index=True, return_inverse=True
    )
    group_starts = np.append(starts, binned.forest.tree_count)
    first_leaves = FIRST_FREE + offsets[:-1] - offsets[starts][group]
    # Each categorical feature, and then each group of trees, uses the same wires in turn.
    shared = np.append(np.diff(offsets[group_starts]), binned.bin_counts[numbers:]).max()
    wiring = _Wiring(binned, int(shared))

    stages = [_wire_number(wiring, feature) for feature in range(numbers)]
    sets = [_wire_sets(wiring, feature) for feature in range(numbers, len(binned.bin_counts))]
    results, part_counts, parts = ([found[at] for found in sets] for at in range(3))
    gates = np.vstack((*stages, _wire_trees(wiring, group, first_leaves)))
    gate_counts = [*map(len, stages), *np.add.reduceat(tree_gates(binned), starts)]
    level_starts = offsets_of(binned.symmetric_depths.clip(0))
    shifts = (binned.forest.split_offsets - level_starts)[owners_of(level_starts)]
    return Circuit(
        wire_count=wiring.count,
        bin_counts=binned.bin_counts,
        gates=gates * WIRE,
        stage_starts=offsets_of(gate_counts),
        set_starts=offsets_of(list(map(len, results))),
        set_results=joined(results) * WIRE,
        part_starts=offsets_of(joined(part_counts)),
        parts=joined(parts) * WIRE,
        group_starts=group_starts,
        first_leaves=first_leaves * WIRE,
        leaf_counts=np.diff(offsets),
        leaf_bits=_bit_lengths(np.diff(offsets) - 1),
        level_starts=level_starts,
        level_tests=wiring.tests[np.arange(len(shifts)) + shifts] * WIRE,
    )


def tree_gates(binned: BinnedForest) -> Array:
    """How many gates each tree takes."""
    return np.asarray(np.diff(binned.forest.split_offsets) * (binned.symmetric_depths < 0))


def _bit_lengths(numbers: Array) -> Array:
    return np.asarray(np.frexp(numbers)[1], np.int64)


def _wire_number(wiring: _Wiring, feature: int) -> Array:
    """Bin `k` is the middle of the bins that differ from it only up to its lowest set bit."""
    binned, splits = wiring.binned, wiring.splits_of[feature]
    count = binned.bin_counts[feature]
    from_bin = np.concatenate(([ALL], wiring.take(count - 1), np.full(count, NONE)))
    middle = np.arange(1, int(count))
    half = middle & -middle
    plane = PLANES + _bit_lengths(half) - 1
    gates = np.column_stack(
        (from_bin[middle], plane, from_bin[middle - half], from_bin[middle + half])
    )
    wiring.tests[splits] = from_bin[binned.cut[splits] + 1]

    splits = splits[binned.zero_goes_right[splits]]
    plain, which = np.unique(wiring.tests[splits], return_inverse=True)
    or_missing = wiring.take(len(plain))
    wiring.tests[splits] = or_missing[which]
    more = np.column_stack(np.broadcast_arrays(or_missing, IS_MISSING, ALL, plain))
    return np.vstack((gates[np.argsort(-half, kind="stable")], more))


def _wire_sets(wiring: _Wiring, feature: int) -> tuple[Array, Array, Array]:
    """A row is in one bin, so XOR with a bin's wire adds the bin to a set or removes it.

    Returns the tests' wires, how many parts each has, and the parts.
    """
    binned = wiring.binned
    order, nearest, changes = binned.set_recipes[feature - binned.number_count]
    wires, splits = wiring.take(len(order)), wiring.splits_of[feature]
    wiring.tests[splits] = wires[np.argsort(order)[binned.cut[splits]]]
    changed = np.flatnonzero(np.unpackbits(changes, bitorder="little").view(bool))
    owner, bin_ = np.divmod(changed, 8 * changes.shape[1])
    counts = np.bincount(owner, minlength=len(order))
    starts = offsets_of((counts // PARTS_A_STEP + 1) * PARTS_A_STEP)
    parts = np.full(starts[-1], NONE)
    parts[starts[1:] - 1] = np.select(
        [nearest == FROM_ALL, nearest == FROM_NONE], [ALL, NONE], wires - 1
    )
    parts[np.arange(len(owner)) + (starts - offsets_of(counts))[owner]] = FIRST_FREE + bin_
    return wires, np.diff(starts), parts


def _wire_trees(wiring: _Wiring, group: Array, first_leaves: Array) -> Array:
    forest = wiring.binned.forest
    tree, offsets = owners_of(forest.split_offsets), forest.leaf_offsets
    shift = (first_leaves - offsets[:-1])[tree]
    first, middle, end = forest.spans
    gates = np.column_stack(
        (
            middle + shift,
            wiring.tests,
            np.where(first == offsets[tree], ALL, first + shift),
            np.where(end == offsets[tree + 1], NONE, end + shift),
        )
    )
    # Level by level, so that no gate waits for the one just before it.
    order = np.lexsort((forest.depths, group[tree]))
    return gates[order[wiring.binned.symmetric_depths[tree[order]] < 0]]


def no_circuit() -> Circuit:
    return Circuit(0, *np.empty((len(fields(Circuit)) - 1, 0)))
