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
ROW_PITCH = 8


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
    """For scoring a row at a time. `raw` has an output every `ROW_PITCH`."""

    tables: Tables
    nodes: Nodes
    masks: Masks
    values: F64
    classes: U32
    mask_rows: I64
    possible: U8
    walkers: I32
    leaves: U32
    term_rows: U32
    raw: F64


@dataclass(eq=False)
class BlockJob(Packed):
    """For scoring a block at a time. `values` and `raw` have a run of rows every `PITCH`."""

    tables: Tables
    circuit: Circuit
    values: F64
    entries: I32
    answers: U32
    wires: U8
    leaves: U16
    raw: F64


def new_row_job(tables: Tables, nodes: Nodes, masks: Masks) -> RowJob:
    trees, features = len(nodes.roots), len(tables.numbers.places) + len(tables.categories.places)
    return RowJob(
        tables,
        nodes,
        masks,
        values=np.zeros(len(tables.columns)),
        classes=np.zeros(2 * features, np.uint32),
        mask_rows=np.zeros(features, np.int64),
        possible=np.zeros(masks.width + 8, np.uint8),  # the last tree is read as a whole word too
        walkers=np.zeros(2 * trees, np.int32),
        leaves=np.zeros(trees, np.uint32),
        term_rows=np.zeros(len(tables.weights.terms.places), np.uint32),
        raw=np.zeros(len(tables.weights.bias) * ROW_PITCH),
    )


def new_block_job(tables: Tables, circuit: Circuit) -> BlockJob:
    job = BlockJob(
        tables,
        circuit,
        values=aligned_zeros(len(tables.columns) * PITCH, np.float64),
        entries=np.zeros(BLOCK, np.int32),
        answers=np.zeros(BLOCK, np.uint32),
        wires=aligned_zeros(circuit.wire_count * WIRE, np.uint8),
        leaves=aligned_zeros(len(tables.leaf_starts) * BLOCK, np.uint16),
        raw=np.zeros(len(tables.weights.bias) * PITCH),
    )
    job.wires[ALL * WIRE : (ALL + 1) * WIRE] = 255
    return job
