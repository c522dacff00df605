"""All that one call of a library works with."""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.inputs.compiled.descriptors import DESCRIPTOR
from gbdtlr_export.inputs.compiled.hash_maps import Vocabularies
from gbdtlr_export.jit.packing import F64, I64, U8, Packed, aligned_zeros
from gbdtlr_export.model import MISSING, Model
from gbdtlr_export.native.interface import IS_ABSENT, NO_FAULT
from gbdtlr_export.scoring.program.circuit import BLOCK
from gbdtlr_export.scoring.program.jobs import Job

_MOST_CELLS = 2**20
SPARE_PITCH = 8


@dataclass(eq=False)
class Workspace(Packed):
    """Its arrays are scratch space, in the caller's memory.

    Attributes
    ----------
    absent_fault, absent_code
        What comes of a field that nobody gives: a fault or, in a sparse row, a value.
    adds_entries
        Whether a candidate's value adds to the visitor's, as hashed features that collide do.
    run_rows
        How many rows are encoded into `cells`, and then scored, at a time.
    places
        For each field, which of a candidate's values is its own; or -1.
    visitor_codes, visitor_faults
        For each field, the encoding of the visitor's value, or why there is none.
    """

    job: Job
    maps: Vocabularies
    is_numeric: int
    absent_fault: int
    absent_code: float
    adds_entries: int
    run_rows: int
    cells: F64
    spare: F64
    descriptors: U8
    places: I64
    visitor_codes: F64
    visitor_faults: I64
    test_scores: F64


def new_workspace(model: Model, maps: Vocabularies, job: Job, *, is_sparse: bool) -> Workspace:
    width = len(model.schema.columns)
    run_rows = max(1, min(BLOCK, _MOST_CELLS // width))
    pitch = run_rows + SPARE_PITCH * (run_rows >= 64)
    return Workspace(
        job,
        maps,
        model.schema.is_numeric,
        absent_fault=NO_FAULT if is_sparse else IS_ABSENT,
        absent_code=MISSING if model.schema.absent_is_missing else 0.0,
        adds_entries=is_sparse and not model.schema.named,
        run_rows=run_rows,
        cells=aligned_zeros(width * pitch, np.float64),
        spare=np.zeros(run_rows),
        descriptors=np.zeros(width * DESCRIPTOR.itemsize, np.uint8),
        places=np.zeros(width, np.int64),
        visitor_codes=np.zeros(width),
        visitor_faults=np.zeros(width, np.int64),
        test_scores=np.zeros(2 * BLOCK * model.outputs),
    )
