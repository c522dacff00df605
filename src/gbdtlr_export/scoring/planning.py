"""Which kernels suit a model on a target. Costs are rough cycles, and affect only speed."""

from dataclasses import dataclass
from math import ceil, inf, log2

import numpy as np

from gbdtlr_export.jit.targets import Target
from gbdtlr_export.scoring.program.circuit import BLOCK, MOST_LEAF_BITS, NARROW, WIDE, tree_gates
from gbdtlr_export.scoring.program.jobs import NEVER
from gbdtlr_export.scoring.program.masks import MASK_CHUNK, mask_width
from gbdtlr_export.scoring.program.nodes import usual_depth
from gbdtlr_export.scoring.program.splits import BinnedForest
from gbdtlr_export.scoring.program.weights import Weights

MASK_BYTES = 32 * 2**20
BLOCK_SCRATCH_BYTES = 64 * 2**20

_FEWEST_FOR_A_BLOCK_WALK = 24
_CYCLES_TO_WAKE_A_THREAD = 500_000


@dataclass(frozen=True)
class Plan:
    """`Program` explains the kernels. A thread is worth waking for `rows_for_a_thread`."""

    uses_masks: bool
    fewest_for_block: int
    fewest_for_circuit: int
    rows_for_a_thread: int
    uses_symmetry: bool = False


def plan_for(binned: BinnedForest, weights: Weights, columns: int, target: Target) -> Plan:
    trees, features = binned.forest.tree_count, len(binned.bin_counts)
    terms = len(weights.categories.groups) + len(weights.numbers.slopes)
    addends = len(weights.leaves.groups)

    # A row on its own, and a row of a block apart from its routing.
    by_masks = _mask_cycles(binned, target)
    by_walking = trees * (usual_depth(binned.forest) + 2) * (7 if binned.sets else 3.5)
    by_symmetry = _symmetry_cycles(binned, by_walking)
    uses_symmetry = by_symmetry < min(by_masks, by_walking)
    uses_masks = by_masks < by_walking and not uses_symmetry
    row = min(by_masks, by_walking, by_symmetry) + 12 * (features + terms) + 2 * addends + 50
    block_row = columns + 3 * (features + terms) + target.look_up_cycles * addends

    room = BLOCK_SCRATCH_BYTES / BLOCK - 8 * (columns + len(weights.bias))
    room -= 4 * len(weights.term_picks.places)
    # Where a walk loses for one row, a block's walk would gain too little to be worth its nodes.
    block_walks = not (uses_masks or uses_symmetry) and 4 * trees + 8 * features <= room
    without_circuit = 0.7 * by_walking if block_walks else row - block_row

    narrow, wide = _circuit_cycles(binned, target, room)
    fewest_for_circuit = NEVER
    if wide < (BLOCK - 1) * without_circuit:
        suits_narrow = narrow < 8 * NARROW * without_circuit
        fewest_for_circuit = ceil((narrow if suits_narrow else wide) / without_circuit) + 1
    fewest_for_block = min(fewest_for_circuit, _FEWEST_FOR_A_BLOCK_WALK if block_walks else NEVER)
    fastest = block_row + min(wide / BLOCK, without_circuit)
    for_a_thread = ceil(_CYCLES_TO_WAKE_A_THREAD / fastest)
    return Plan(uses_masks, fewest_for_block, fewest_for_circuit, for_a_thread, uses_symmetry)


def _symmetry_cycles(binned: BinnedForest, by_walking: float) -> float:
    """To route one row, walking the trees after the symmetric ones; infinite if those are few."""
    count = binned.leading_symmetric
    tests = count * binned.symmetric_depths[:count].max(initial=0)
    patterns = 8 * sum(bits.size for bits in binned.sets)
    walked = 1 - count / binned.forest.tree_count
    if not tests or walked > 0.5 or patterns > MASK_BYTES:
        return inf
    return float(0.8 * tests + count + 3 * len(binned.bin_counts) + walked * by_walking)


def _mask_cycles(binned: BinnedForest, target: Target) -> float:
    """To route one row; infinite if the masks would be too large."""
    width = mask_width(binned.forest)
    size = int(binned.bin_counts.sum()) * width
    chunk = MASK_CHUNK / target.vector_bytes * target.vector_cycles
    chunk += 2 * _doublings_past_cache(size)
    cycles = len(binned.bin_counts) * width / MASK_CHUNK * chunk + binned.forest.tree_count
    return cycles if size <= MASK_BYTES else inf


def _circuit_cycles(binned: BinnedForest, target: Target, room: float) -> tuple[float, float]:
    """To route a block on narrow wires, and on wide ones; infinite past `room` bytes a row."""
    forest, most_leaves = binned.forest, np.diff(binned.forest.leaf_offsets).max()
    tests = int(1.5 * binned.bin_counts[: binned.number_count].sum()) + sum(map(len, binned.sets))
    wires = tests + max(most_leaves, binned.bin_counts.max(initial=0))
    leaf_bytes = forest.tree_count * (1 if most_leaves <= 256 else 4)
    to_build = 16 * max((bits.size for bits in binned.sets), default=0)
    if leaf_bytes + (WIDE * wires + to_build) / BLOCK > room or most_leaves > 2**MOST_LEAF_BITS:
        return inf, inf
    gates = int(tree_gates(binned).sum() + binned.symmetric_depths.clip(0).sum() / 2) + tests
    parts = sum(int(np.bitwise_count(recipe.changes).sum()) for recipe in binned.set_recipes)

    def cycles(size: int) -> float:
        loads = 4 * gates * (1 + _doublings_past_cache(size * wires) / 2) + parts
        loads += 30 * forest.tree_count
        vectors = ceil(size / target.vector_bytes) * target.vector_cycles
        return float(loads * vectors + gates + parts / 2 + 40 * forest.tree_count)

    return cycles(NARROW), cycles(WIDE)


def _doublings_past_cache(size: int) -> float:
    """Loads from all over so many bytes slow down as those outgrow the second-level cache."""
    return log2(max(1, size / 2**20))
