"""Reading, encoding and scoring a request in one call from Python."""

from gbdtlr_export.inputs.describing import REQUEST, close_request, open_request, read_request
from gbdtlr_export.inputs.descriptors import encode_columns
from gbdtlr_export.inputs.python_values import Reader
from gbdtlr_export.jit import kernel
from gbdtlr_export.jit.addresses import column_major, run_of
from gbdtlr_export.jit.memory import int64
from gbdtlr_export.jit.objects import acquire_gil, release_gil
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.kernels.dispatch import RESULTS, score
from gbdtlr_export.scoring.tables.program import Job


@kernel(Job.numba_type(), *REQUEST, *RESULTS, nogil=False)
def score_request(
    job: Job,
    reader: Reader,
    source: int,
    places: Array,
    first: int,
    count: int,
    wanted: int,
    scores: Array,
    names: Array,
    leaves: Array,
) -> float:
    """`inputs.describing` explains the request's arguments, and `score` the others.

    For a single row `scores` may be empty: its first output is also returned.
    """
    # Columns that lay a power of two apart would all compete for one set of the cache.
    width, pitch = len(reader.is_optional), count if count % 64 else count + 8
    columns, cells = open_request(reader, places, width * pitch + count)
    unfit = int64(-1)
    if read_request(reader, source, places, first, count, columns, cells, pitch):
        thread = release_gil()
        spare = run_of(cells, width * pitch, count)
        unfit = encode_columns(reader.maps, columns, count, cells, pitch, spare)
        if unfit < 0:
            score(job, column_major(cells, count, width, pitch), wanted, scores, names, leaves)
        acquire_gil(thread)
    close_request(reader, source, places, columns, cells, unfit)
    return float(job.rows.raw[0])
