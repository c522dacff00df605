"""Reading, encoding and scoring a request in one call from Python."""

import numpy as np
from numba import types

from gbdtlr_export.inputs.compiled.buffers import floats_in
from gbdtlr_export.inputs.compiled.descriptors import encode_columns
from gbdtlr_export.inputs.compiled.python_rows import encode_row
from gbdtlr_export.inputs.compiled.python_values import Reader
from gbdtlr_export.inputs.compiled.request_steps import (
    REQUEST,
    close_request,
    open_request,
    read_request,
)
from gbdtlr_export.jit import inlined, kernel
from gbdtlr_export.jit.addresses import matrix_at, start_of
from gbdtlr_export.jit.memory import int64, no_items, run_of
from gbdtlr_export.jit.objects import acquire_gil, release_gil, type_id
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.kernels.dispatch import RESULTS, score
from gbdtlr_export.scoring.program.jobs import PREDICTION, Job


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
    leaf_ids: Array,
    leaves: Array,
) -> None:
    """`request_steps` explains the request's arguments, and `score` the others."""
    # Columns that lay a power of two apart would all compete for one set of the cache.
    width, pitch = len(reader.is_optional), count if count % 64 else count + 8
    columns, cells = open_request(reader, places, width * pitch + count)
    unfit = int64(-1)
    if read_request(reader, source, places, first, count, columns, cells, pitch):
        thread = release_gil()
        spare = run_of(cells, width * pitch, count)
        unfit = encode_columns(reader.maps, columns, count, cells, pitch, spare)
        if unfit < 0:
            rows = matrix_at(start_of(cells), 8, (count, width), (8, 8 * pitch))
            score(job, rows, wanted, scores, leaf_ids, leaves)
        acquire_gil(thread)
    close_request(reader, source, places, columns, cells, unfit)


@kernel(Job.numba_type(), Reader.numba_type(), types.intp, nogil=False)
def score_record(job: Job, reader: Reader, row: int) -> float:
    """Leaves one row's prediction in `job.rows.raw`, and returns its first output.

    It keeps the GIL, since getting that back can take far longer than scoring a row.
    """
    width, no_places = len(reader.is_optional), no_items(np.int64, 1)
    start, size, stride = int64(0), int64(0), int64(0)
    if reader.is_numeric and type_id(row) == reader.array_type:
        start, size, stride = floats_in(row, width)
    if start:
        _score_row(job, matrix_at(start, size, (1, width), (0, stride)))
    else:
        columns, cells = open_request(reader, no_places, width)
        if encode_row(reader, row, int64(0), cells, int64(1), start_of(columns)):
            _score_row(job, matrix_at(start_of(cells), 8, (1, width), (0, 8)))
        close_request(reader, row, no_places, columns, cells, int64(-1))
    return float(job.rows.raw[0])


@inlined
def _score_row(job: Job, row: Array) -> None:
    no_leaves = no_items(np.int32, 1), no_items(np.int32, 2)
    score(job, row, int64(PREDICTION), no_items(np.float64, 2), *no_leaves)
