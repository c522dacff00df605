"""The one compiled function that `shim.c` calls: it encodes a request and scores it."""

import numpy as np
from numba import types

from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.addresses import array_at, matrix_at, rows_at, start_of, value_at
from gbdtlr_export.jit.memory import int64, item, no_items, put
from gbdtlr_export.measures.tolerances import SCORER_TOLERANCE
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.native.columns import describe, encode_described
from gbdtlr_export.native.interface import (
    NO_FAULT,
    SCORE_COLUMNS,
    SCORE_MATRIX,
    SCORE_RECORDS,
    SELF_TEST,
    WRONG_SCORE,
)
from gbdtlr_export.native.records import (
    VALUE_BYTES,
    Outcome,
    add_visitor,
    encode_candidates,
    encode_matrix_row,
    encode_record,
    read_visitor,
)
from gbdtlr_export.native.workspace import SPARE_PITCH, Workspace
from gbdtlr_export.scoring.kernels.dispatch import score
from gbdtlr_export.scoring.kernels.predictions import put_predictions
from gbdtlr_export.scoring.program.circuit import BLOCK
from gbdtlr_export.scoring.program.jobs import LINK_LANES, PREDICTION, RAW, Job

# `request` in `shim.c`. Pointers are addresses, and 0 where the caller gave NULL.
_REQUEST = np.dtype(
    [
        (name, np.int64)
        for name in ("action", "visitor", "data", "positions", "width", "rows", "prediction", "raw")
    ]
)
ARGUMENTS = (Workspace.numba_type(), types.intp)


def run(workspace: Workspace, address: int) -> Outcome:
    given = value_at(address, _REQUEST)
    if given.action == SELF_TEST:
        return _self_test(workspace, given.data, given.rows, given.prediction, given.raw)
    return _score_request(
        workspace, given.action, given.visitor, given.data, given.positions, given.width,
        given.rows, given.prediction, given.raw,
    )  # fmt: skip


@helper
def _score_request(
    workspace: Workspace,
    action: int,
    visitor: int,
    data: int,
    positions: int,
    width: int,
    rows: int,
    prediction: int,
    raw: int,
) -> Outcome:
    job, fields, cells = workspace.job, len(workspace.places), start_of(workspace.cells)
    if action == SCORE_MATRIX and workspace.is_numeric:
        _score_encoded(job, matrix_at(data, 8, (rows, fields), (8 * fields, 8)), prediction, raw)
        return NO_FAULT, -1, -1
    if action != SCORE_COLUMNS and (rows, width, visitor, positions) == (1, fields, 0, 0):
        is_matrix = action == SCORE_MATRIX
        outcome = (
            encode_matrix_row(workspace, data) if is_matrix else encode_record(workspace, data)
        )
        if not outcome[0]:
            _score_encoded(job, matrix_at(cells, 8, (1, fields), (0, 8)), prediction, raw)
        return outcome

    if action == SCORE_RECORDS:
        outcome = read_visitor(workspace, visitor, positions, width)
    else:
        outcome = describe(workspace, data, action == SCORE_MATRIX, rows)
    # Columns that lay a power of two apart would all compete for one set of the cache.
    step = min(rows, workspace.run_rows)
    pitch, first = step if step % 64 else step + SPARE_PITCH, 0
    while first < rows and not outcome[0]:
        count = min(step, rows - first)
        if action == SCORE_RECORDS:
            outcome = encode_candidates(workspace, data, width, first, count, pitch)
            if workspace.adds_entries and visitor and not outcome[0]:
                candidates = data + first * width * VALUE_BYTES
                outcome = add_visitor(workspace, visitor, candidates, width, count, pitch)
        else:
            outcome = encode_described(workspace, count, pitch)
        if not outcome[0]:
            done = 8 * first * _outputs(job)
            encoded = matrix_at(cells, 8, (count, fields), (8, 8 * pitch))
            _score_encoded(job, encoded, prediction and prediction + done, raw and raw + done)
        first += count
    return outcome


@inlined
def _outputs(job: Job) -> int:
    return len(job.rows.program.weights.bias)


@helper
def _score_encoded(job: Job, encoded: Array, prediction: int, raw: int) -> None:
    rows, outputs = len(encoded), _outputs(job)
    follows_from_raw = raw != 0 and len(job.rows.apart) == 0
    no_leaves = no_items(np.int32, 1), no_items(np.int32, 2)
    if raw:
        score(job, encoded, int64(RAW), rows_at(raw, rows, outputs), *no_leaves)
    if prediction and not follows_from_raw:
        score(job, encoded, int64(PREDICTION), rows_at(prediction, rows, outputs), *no_leaves)
    if not (prediction and follows_from_raw):
        return
    given, linked = rows_at(raw, rows, outputs), rows_at(prediction, rows, outputs)
    lanes = job.rows.raw
    for first in range(0, rows, LINK_LANES):
        count = min(LINK_LANES, rows - first)
        for output in range(outputs):
            for lane in range(count):
                put(lanes, output * LINK_LANES + lane, given[np.uint64(first + lane), output])
        put_predictions(job.rows.program.weights, lanes, job.rows.apart, int64(LINK_LANES), count)
        for output in range(outputs):
            for lane in range(count):
                linked[np.uint64(first + lane), output] = item(lanes, output * LINK_LANES + lane)


@helper
def _self_test(workspace: Workspace, records: int, rows: int, prediction: int, raw: int) -> Outcome:
    """Each record alone; all as a batch; and the last as a visitor, to fill a whole block."""
    fields, outputs, none = len(workspace.places), _outputs(workspace.job), int64(0)
    found = start_of(workspace.test_scores)
    found_raw = found + 8 * BLOCK * outputs
    for trial in range(rows + 2):
        fills_block = trial > rows
        first = trial if trial < rows else rows - 1 if fills_block else 0
        count = 1 if trial < rows else BLOCK if fills_block else rows
        record = records + first * fields * VALUE_BYTES
        visitor, width = (record, none) if fills_block else (none, fields)
        outcome = _score_request(
            workspace, int64(SCORE_RECORDS), visitor, record, none, width, count, found, found_raw
        )
        is_right = outcome[0] == NO_FAULT
        for row in range(count):
            at, expected = 8 * row * outputs, 8 * min(first + row, rows - 1) * outputs
            is_right &= _agree(found + at, prediction + expected, outputs)
            is_right &= _agree(found_raw + at, raw + expected, outputs)
        if not is_right:
            return WRONG_SCORE, -1, -1
    return NO_FAULT, -1, -1


@helper
def _agree(found: int, expected: int, count: int) -> bool:
    ours, theirs = array_at(found, np.float64, count), array_at(expected, np.float64, count)
    for at in range(count):
        error = abs(ours[at] - theirs[at]) / max(1.0, abs(theirs[at]))
        if not (ours[at] == theirs[at] or error <= SCORER_TOLERANCE):
            return False
    return True
