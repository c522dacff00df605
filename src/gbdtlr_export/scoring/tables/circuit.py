"""The forest as a logic circuit, which routes a block of rows at once.

A *wire* holds one bit for each row of the block. Number a tree's leaves from left to right, and let
`from[k]` be the wire of the rows that reach leaf `k` or a later one. A split over the leaves
`first:end`, whose right side starts at `middle`, then takes a single gate:

    from[middle] = from[first] where the row would go right, else from[end]

Rows that never come to the split are in both of those wires or in neither, so its test does them no
harm. The search tree of a numeric feature is a tree as well, with a level's comparisons as the test
of all its nodes, and its wires `from[k]` are just the tests that the forest's splits need.
"""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.jit.packing import I64, U32, Packed
from gbdtlr_export.model import Forest
from gbdtlr_export.model.arrays import Array, grouped, joined, offsets_of, owners_of
from gbdtlr_export.scoring.tables.classes import Classes, search_tree
from gbdtlr_export.scoring.tables.weights import bits_per_leaf

BLOCK = 512
WIRE = BLOCK // 8
MOST_LEAF_BITS = 16
NONE, ALL, PLANES = 0, 1, 2

# Trees are routed in groups whose wires stay in the first-level cache.
_GROUP_LEAVES = 256


@dataclass(eq=False)
class Circuit(Packed):
    """The circuit's program. Wires are given as byte offsets.

    Attributes
    ----------
    inputs
        Each feature's first wire. A number has "is missing", then a wire per level of its search;
        a categorical feature has a wire per class.
    gates
        (result, test, where set, where clear). Stage 0 makes the numeric tests; stage `g + 1`
        routes the trees `group_starts[g]:group_starts[g + 1]`, each after its parent.
    sets, parts
        (result, end of its parts): a categorical test is the XOR of its parts.
    trees
        (wire of its leaf 0, leaves, bits in a leaf's number).
    """

    wire_count: int
    inputs: I64
    gates: U32
    stage_starts: I64
    sets: U32
    parts: U32
    group_starts: I64
    trees: I64


class _Wiring:
    """Hands out wires, and notes for each split the wire of the rows that would go right."""

    def __init__(self, forest: Forest, classes: Classes) -> None:
        self.count = PLANES + MOST_LEAF_BITS
        self.forest, self.classes = forest, classes
        self.tests = np.empty(forest.split_count, np.int64)

    def take(self, count: int) -> Array:
        self.count += count
        return np.arange(self.count - count, self.count)


def build_circuit(forest: Forest, classes: Classes) -> Circuit:
    wiring = _Wiring(forest, classes)
    levels = classes.numbers.levels
    inputs = wiring.count + offsets_of(np.append(1 + levels, classes.counts[len(levels) :]))
    wiring.count = int(inputs[-1])
    number_gates = _wire_numbers(wiring, inputs)
    sets, parts = _wire_sets(wiring, inputs)
    tree_gates, group_starts, trees = _wire_trees(wiring)
    return Circuit(
        wire_count=wiring.count,
        inputs=inputs * WIRE,
        gates=np.vstack((number_gates, tree_gates)) * WIRE,
        stage_starts=np.append(0, len(number_gates) + forest.split_offsets[group_starts]),
        sets=sets * (WIRE, 1),
        parts=parts * WIRE,
        group_starts=group_starts,
        trees=trees * (WIRE, 1, 1),
    )


def _wire_numbers(wiring: _Wiring, inputs: Array) -> Array:
    classes, numbers = wiring.classes, wiring.classes.numbers
    searches = {depth: search_tree(depth) for depth in set(numbers.levels.tolist())}
    firsts = wiring.count + offsets_of(numbers.counts)
    gates = [np.empty((0, 4), np.int64)]
    for feature, (count, depth) in enumerate(zip(numbers.counts, numbers.levels, strict=True)):
        middle, half = searches[depth]
        from_class = np.concatenate(([ALL], wiring.take(count), np.full(2**depth - count, NONE)))
        level = inputs[feature] + 1 + np.repeat(np.arange(depth), 2 ** np.arange(depth))
        ends = from_class[middle - half], from_class[middle + half]
        gates.append(np.column_stack((from_class[middle], level, *ends))[middle <= count])

    # NaN exceeds no threshold, so only splits that send it right need a gate more.
    is_number = classes.feature < len(numbers.counts)
    wiring.tests[is_number] = firsts[classes.feature[is_number]] + classes.cut[is_number]
    splits = np.flatnonzero(is_number & ~wiring.forest.missing_left)
    plain, example, which = np.unique(wiring.tests[splits], return_index=True, return_inverse=True)
    wires, is_missing = wiring.take(len(plain)), inputs[classes.feature[splits[example]]]
    wiring.tests[splits] = wires[which]
    return np.vstack(
        (*gates, np.column_stack((wires, is_missing, np.full_like(wires, ALL), plain)))
    )


def _wire_sets(wiring: _Wiring, inputs: Array) -> tuple[Array, Array]:
    """A row is in one class, so XOR with a class's wire adds the class to a set or removes it.

    Each set starts from whichever is nearest: all classes, none, or the next smaller set. The last
    makes nested sets, which ordered categories give, as cheap as thresholds.
    """
    classes = wiring.classes
    results, sizes, parts = [], [], []
    splits = grouped(classes.feature, len(classes.counts))
    for feature, left_sets in enumerate(classes.sets, classes.number_count):
        order = np.argsort(np.bitwise_count(left_sets).sum(axis=1), kind="stable")
        left, wires = left_sets[order], wiring.take(len(order))
        every_class = np.packbits(np.ones(classes.counts[feature], bool), bitorder="little")
        previous = np.vstack((np.zeros_like(every_class), left[:-1]))
        changes = np.stack((left, left ^ every_class, left ^ previous))
        nearest = np.bitwise_count(changes).sum(axis=2).argmin(axis=0)
        change = changes[nearest, np.arange(len(order))]
        changed = np.flatnonzero(np.unpackbits(change, bitorder="little").view(bool))
        owner, class_ = np.divmod(changed, 8 * len(every_class))
        counts = np.bincount(owner, minlength=len(order))
        bases = np.select([nearest == 0, nearest == 1], [ALL, NONE], wires - 1)
        parts.append(np.insert(inputs[feature] + class_, offsets_of(counts)[:-1], bases))
        sizes.append(counts + 1)
        results.append(wires)
        wiring.tests[splits[feature][order]] = wires
    return np.column_stack((joined(results), np.cumsum(joined(sizes)))), joined(parts)


def _wire_trees(wiring: _Wiring) -> tuple[Array, Array, Array]:
    forest = wiring.forest
    offsets, sizes = forest.leaf_offsets, np.diff(forest.leaf_offsets)
    _, starts, group = np.unique(
        offsets[:-1] // _GROUP_LEAVES, return_index=True, return_inverse=True
    )
    group_starts = np.append(starts, forest.tree_count)
    shared = wiring.take(np.diff(offsets[group_starts]).max())[0]  # every group uses these wires
    shift = shared - offsets[starts][group]

    tree = owners_of(forest.split_offsets)
    first, middle, end = forest.spans
    gates = np.column_stack(
        (
            middle + shift[tree],
            wiring.tests,
            np.where(first == offsets[tree], ALL, first + shift[tree]),
            np.where(end == offsets[tree + 1], NONE, end + shift[tree]),
        )
    )
    # Level by level, so that no gate waits for the one just before it.
    order = np.lexsort((forest.depths, group[tree]))
    trees = np.column_stack((offsets[:-1] + shift, sizes, bits_per_leaf(sizes)))
    return gates[order], group_starts, trees
