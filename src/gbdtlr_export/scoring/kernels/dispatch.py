"""The compiled way in to scoring: it picks a kernel by the number of rows."""

from functools import cache

import numpy as np
from numba import types

from gbdtlr_export.jit import Kernel, inlined, kernel, reads, writes
from gbdtlr_export.jit.compiler import caller
from gbdtlr_export.jit.memory import retyped
from gbdtlr_export.jit.targets import Target
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.kernels.blocks import score_blocks
from gbdtlr_export.scoring.kernels.rows import score_rows
from gbdtlr_export.scoring.program.jobs import BlockJob, Job, RowJob

RESULTS = (types.int64, writes(np.float64, 2), reads(np.int32), writes(np.int32, 2))
# One kernel serves both float types: it is handed the values' first bytes, and goes by `itemsize`.
_ANY_ROWS = reads(np.uint8, 2, "A")
_call_for_rows = caller(RowJob.numba_type(), _ANY_ROWS, *RESULTS)
_call_for_blocks = caller(BlockJob.numba_type(), _ANY_ROWS, *RESULTS)


@cache
def kernels_for(target: Target) -> tuple[Kernel, Kernel]:
    """The row kernel and the block kernel, whose addresses a `Job` holds."""
    return (
        kernel(RowJob.numba_type(target), _ANY_ROWS, *RESULTS)(score_rows),
        kernel(BlockJob.numba_type(target), _ANY_ROWS, *RESULTS)(score_blocks),
    )


@inlined
def score(
    job: Job, rows: Array, wanted: int, scores: Array, leaf_ids: Array, leaves: Array
) -> None:
    """Score a float matrix of encoded rows, of any strides. Take the job from `Engine.jobs`.

    `wanted` is PREDICTION or RAW to fill `scores` (rows, outputs), and LEAVES to fill `leaves`
    (rows, trees) with `leaf_ids[leaf]`. The other of those two must be empty.
    """
    any_rows = retyped(rows, np.uint8)
    if len(rows) >= job.rows.program.fewest_for_block:
        _call_for_blocks(job.block_kernel, (job.blocks, any_rows, wanted, scores, leaf_ids, leaves))
    else:
        _call_for_rows(job.row_kernel, (job.rows, any_rows, wanted, scores, leaf_ids, leaves))
