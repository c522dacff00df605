"""The compiled way in to scoring: it picks a kernel by the number of rows."""

from gbdtlr_export.jit import helper
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.kernels.blocks import score_blocks
from gbdtlr_export.scoring.kernels.rows import score_rows
from gbdtlr_export.scoring.tables.program import Job


@helper
def score(job: Job, rows: Array, wanted: int, scores: Array, names: Array, leaves: Array) -> None:
    """Score a float matrix of encoded rows, of any strides. Take the job from `Engine.jobs`.

    `wanted` is PREDICTION or RAW to fill `scores` (rows, outputs), and LEAVES to fill `leaves`
    (rows, trees) with `names[leaf]`. The arrays that are not needed must be empty.
    """
    if len(rows) >= job.fewest_for_block:
        score_blocks(job.blocks, rows, wanted, scores, names, leaves)
    else:
        score_rows(job.rows, rows, wanted, scores, names, leaves)
