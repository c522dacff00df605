"""All that a kernel is handed: the tables, and scratch space of its own."""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.jit.packing import F64, I32, I64, U8, U16, U32, Packed, aligned_zeros
from gbdtlr_export.scoring.tables.circuit import ALL, BLOCK, WIRE, Circuit
from gbdtlr_export.scoring.tables.classes import Numbers
from gbdtlr_export.scoring.tables.lookups import Lookups
from gbdtlr_export.scoring.tables.routes import Masks, Nodes
from gbdtlr_export.scoring.tables.weights import Weights

PREDICTION, RAW, LEAVES = range(3)

# Runs of a block's values lie a cache line further apart than they must; at 4096 bytes apart they
# would all compete for one set of the cache.
PITCH = BLOCK + 8
LINK_LANES = 8

_WALKERS = BLOCK
_WALK_CELLS = 2**18


@dataclass(eq=False)
class Tables(Packed):
    """What both kernels read. `leaf_starts` is each tree's first leaf in the forest."""

    columns: I64
    numbers: Numbers
    categories: Lookups
    weights: Weights
    leaf_starts: I64


@dataclass(eq=False)
class RowJob(Packed):
    """For scoring up to `rows` rows, each on its own.

    `values` has a run for each row, and `raw` a run of `rows` for each output. `inputs` and
    `leaves` have a run for each input and tree, `2**shift` long: enough for the rows at hand.
    `starts`, unless it is empty, has the nodes from which each row walks in place of the roots.
    """

    tables: Tables
    nodes: Nodes
    masks: Masks
    rows: int
    values: F64
    inputs: I64
    mask_starts: I64
    possible: U8
    starts: I32
    walker_nodes: I32
    walker_places: U32
    leaves: U32
    term_rows: U32
    raw: F64


@dataclass(eq=False)
class BlockJob(Packed):
    """For scoring a block at a time. `values` and `raw` have a run of rows every `PITCH`."""

    tables: Tables
    circuit: Circuit
    ahead: I64
    values: F64
    entries: I32
    answers: U32
    wires: U8
    leaves: U16
    raw: F64


@dataclass(eq=False)
class Job(Packed):
    """All that one call needs. From `fewest_for_block` rows on, it scores a block at a time."""

    rows: RowJob
    blocks: BlockJob
    fewest_for_block: int


def new_row_job(tables: Tables, nodes: Nodes, masks: Masks, has_starts: bool = False) -> RowJob:
    trees, features = len(nodes.roots), len(tables.numbers.places) + len(tables.categories.places)
    cells = len(tables.columns) + 2 * features + trees + len(tables.weights.bias)
    rows = LINK_LANES if masks.width else min(BLOCK, _WALK_CELLS // cells + 1)
    rows = max(LINK_LANES, 1 << (rows.bit_length() - 1))
    return RowJob(
        tables,
        nodes,
        masks,
        rows,
        values=np.zeros(rows * len(tables.columns)),
        inputs=np.zeros(rows * 2 * features, np.int64),
        mask_starts=np.zeros(features, np.int64),
        possible=np.zeros(masks.width + 8, np.uint8),  # the last tree is read as a whole word too
        starts=np.zeros(rows * trees if has_starts else 0, np.int32),
        walker_nodes=np.zeros(_WALKERS, np.int32),
        walker_places=np.zeros(_WALKERS, np.uint32),
        leaves=np.zeros(rows * trees, np.uint32),
        term_rows=np.zeros(len(tables.weights.terms.places), np.uint32),
        raw=np.zeros(rows * len(tables.weights.bias)),
    )


def new_block_job(tables: Tables, circuit: Circuit) -> BlockJob:
    job = BlockJob(
        tables,
        circuit,
        ahead=np.zeros(3, np.int64),
        values=aligned_zeros(len(tables.columns) * PITCH, np.float64),
        entries=np.zeros(BLOCK, np.int32),
        answers=np.zeros(BLOCK, np.uint32),
        wires=aligned_zeros(circuit.wire_count * WIRE, np.uint8),
        leaves=aligned_zeros(len(tables.leaf_starts) * BLOCK, np.uint16),
        raw=np.zeros(len(tables.weights.bias) * PITCH),
    )
    job.wires[ALL * WIRE : (ALL + 1) * WIRE] = 255
    return job
