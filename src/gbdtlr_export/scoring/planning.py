"""Which kernels suit a model on a target. Costs are rough cycles, and affect only speed."""

from dataclasses import dataclass
from math import ceil, inf

import numpy as np

from gbdtlr_export.jit.targets import Target
from gbdtlr_export.scoring.tables.circuit import BLOCK, MOST_LEAF_BITS, NARROW, WIDE
from gbdtlr_export.scoring.tables.masks import mask_width
from gbdtlr_export.scoring.tables.program import NEVER
from gbdtlr_export.scoring.tables.splits import BinnedForest
from gbdtlr_export.scoring.tables.weights import Weights

MASK_BYTES = 32 * 2**20
BLOCK_SCRATCH_BYTES = 64 * 2**20

_CACHE_BYTES = 2**20
_CYCLES_TO_WAKE_A_THREAD = 500_000


@dataclass(frozen=True)
class Plan:
    """What `Program` says of its fields, and the fewest rows that are worth a thread."""

    uses_masks: bool
    fewest_for_block: int
    fewest_for_circuit: int
    rows_for_a_thread: int


def plan_for(binned: BinnedForest, weights: Weights, columns: int, target: Target) -> Plan:
    forest, features = binned.forest, len(binned.bin_counts)
    sizes = np.diff(forest.leaf_offsets)
    terms = len(weights.categories.groups) + len(weights.numbers.slopes)
    addends = len(weights.leaves.groups)

    # One row on its own.
    steps = np.log2(2 * sizes).sum() * (1.5 if binned.sets else 1)
    width = mask_width(forest)
    mask_bytes = int(binned.bin_counts.sum()) * width
    masks = features * width / target.vector_bytes * target.vector_cycles * _slowdown(mask_bytes)
    uses_masks = masks + 2 * forest.tree_count < 6 * steps and mask_bytes <= MASK_BYTES
    row: float = 10 * (features + terms) + 2 * addends + 50
    row += masks + 2 * forest.tree_count if uses_masks else 6 * steps

    # A row of a block, before it is routed, and the two ways to route a block.
    block_row = columns + 2 * (features + terms) + target.look_up_cycles * addends
    scratch = BLOCK * (8 * (columns + len(weights.bias)) + 4 * len(weights.term_picks.places))
    walk_scratch = scratch + 4 * BLOCK * (forest.tree_count + 2 * features)
    walk = 4 * steps if walk_scratch <= BLOCK_SCRATCH_BYTES else inf
    scratch += BLOCK * forest.tree_count * (1 if sizes.max() <= 256 else 4)
    narrow, wide = _circuit_costs(binned, target, BLOCK_SCRATCH_BYTES - scratch)

    saved = min(row - block_row, walk)
    if saved > 0 and wide / (BLOCK - 1) < saved:
        fewest_for_circuit = ceil((narrow if narrow / saved <= 8 * NARROW else wide) / saved) + 1
    else:
        fewest_for_circuit = NEVER
    # Where masks win for one row, a block's walk gains too little to be worth its nodes.
    walks = not uses_masks and walk < inf
    fewest_for_block = min(fewest_for_circuit, 16 if walks else NEVER)
    fastest = block_row + min(wide / BLOCK, saved)
    return Plan(
        uses_masks, fewest_for_block, fewest_for_circuit, ceil(_CYCLES_TO_WAKE_A_THREAD / fastest)
    )


def _circuit_costs(binned: BinnedForest, target: Target, room: int) -> tuple[float, float]:
    """The cycles for a block on narrow wires and on wide ones; infinite if it needs more `room`."""
    forest, most_leaves = binned.forest, np.diff(binned.forest.leaf_offsets).max()
    tests = 2 * int(binned.bin_counts[: binned.number_count].sum()) + sum(map(len, binned.sets))
    wires = tests + max(most_leaves, binned.bin_counts.max(initial=0))
    to_build = 16 * max((bits.size for bits in binned.sets), default=0)
    if WIDE * wires + to_build > room or most_leaves > 2**MOST_LEAF_BITS:
        return inf, inf
    parts = sum(int(np.bitwise_count(recipe.changes).sum()) for recipe in binned.set_recipes)

    def cycles(size: int) -> float:
        loads = 4 * (forest.split_count + tests) * _slowdown(size * wires) + parts
        return float(
            (loads + 40 * forest.tree_count)
            * ceil(size / target.vector_bytes)
            * target.vector_cycles
        )

    return cycles(NARROW), cycles(WIDE)


def _slowdown(size: int) -> float:
    """Of loads from all over so many bytes, as those outgrow the second-level cache."""
    return float(1 + np.log2(max(1, size / _CACHE_BYTES)) / 2)
