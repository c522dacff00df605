"""Which kernels suit a model. Costs are rough processor cycles, and affect only speed."""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.model import Model
from gbdtlr_export.scoring.tables.circuit import BLOCK, MOST_LEAF_BITS, WIRE
from gbdtlr_export.scoring.tables.classes import Classes
from gbdtlr_export.scoring.tables.columns import Places
from gbdtlr_export.scoring.tables.routes import mask_width

MASK_TABLE_BYTES = 32 * 2**20
BLOCK_SCRATCH_BYTES = 64 * 2**20

_TOP_SPLITS = 20_000
_CYCLES_TO_WAKE_A_THREAD = 500_000


@dataclass(frozen=True)
class Plan:
    """Single rows go by masks or else by walking; so do batches below `fewest_for_block` rows.

    Larger batches take a circuit: of the whole forest, or of its `top_levels` ahead of a walk.
    """

    uses_masks: bool
    fewest_for_block: float
    rows_for_a_thread: int
    top_levels: int = 0


def plan_for(model: Model, places: Places, classes: Classes) -> Plan:
    forest, features = model.forest, len(classes.counts)
    sizes, class_count = np.diff(forest.leaf_offsets), int(classes.counts.sum())
    terms = len(model.regression.term_rows) * model.outputs

    width = mask_width(forest)
    mask_cost = features * width / 16 + 2 * forest.tree_count
    walk_cost = 6 * np.log2(2 * sizes).sum()
    uses_masks = mask_cost < walk_cost and class_count * width <= MASK_TABLE_BYTES
    routing_cost = mask_cost if uses_masks else walk_cost
    row_cost = routing_cost + 12 * (features + terms) + 3 * forest.tree_count + 100

    set_count = sum(map(len, classes.sets))
    scratch = BLOCK * (8 * (len(places.columns) + model.outputs) + 2 * forest.tree_count)
    scratch += 16 * max((bits.size for bits in classes.sets), default=0)  # to wire the sets
    wires = WIRE * (2 * class_count + set_count + sizes.max())
    # A gate slows down as the wires outgrow the second-level cache.
    gate_cost = 4 * (1 + np.log2(max(1, WIRE * class_count / 2**20)))
    block_cost = gate_cost * (forest.split_count + class_count)
    block_cost += 15 * set_count + 60 * forest.tree_count
    fits = scratch + wires <= BLOCK_SCRATCH_BYTES and sizes.max() <= 2**MOST_LEAF_BITS
    if fits and block_cost < BLOCK / 3 * row_cost:
        batch_cost = block_cost / BLOCK + 2 * (features + terms) + forest.tree_count / 4
        return Plan(
            uses_masks, block_cost / row_cost, _rows_for_a_thread(min(batch_cost, row_cost))
        )

    above = np.cumsum(np.bincount(forest.depths))
    levels = int(np.searchsorted(above, _TOP_SPLITS))
    if levels and not uses_masks and scratch + 3 * WIRE * _TOP_SPLITS <= BLOCK_SCRATCH_BYTES:
        saved = 5 * levels * forest.tree_count
        return Plan(False, 10 * above[levels - 1] / saved, _rows_for_a_thread(row_cost), levels)
    return Plan(uses_masks, np.inf, _rows_for_a_thread(row_cost))


def _rows_for_a_thread(cost: float) -> int:
    return int(_CYCLES_TO_WAKE_A_THREAD / cost) + 1
