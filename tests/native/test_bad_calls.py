"""A bad call gets a status and a message that names the cause, and spoils no later call."""

import ctypes

import numpy as np
import pytest

from gbdtlr_export.native import interface
from gbdtlr_export.native.interface import BAD_CALL, BAD_VALUE, BAD_WORKSPACE
from tests.support.native import ABSENT, Caller, Refused, values_of
from tests.support.random_models import random_model

RECORD = [1.5, "é", 2, 3, 1, 0]
NUMBERS, TEXT = np.zeros(4), np.frombuffer(b"abcd", np.uint8)


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    return Caller(random_model(3), tmp_path_factory.mktemp("native"))


def assert_refused(caller, call, status, cause):
    before = caller.record(RECORD)
    with pytest.raises(Refused) as refusal:
        call()
    assert refusal.value.args[0] == status
    assert cause in refusal.value.args[1]
    assert (caller.record(RECORD) == before).all()
    assert caller.library.functions.gbdtlr_message(caller.library.workspaces[caller.kernels]) == b""


@pytest.mark.parametrize(
    ("value", "status", "cause"),
    [
        (ABSENT, BAD_VALUE, "is absent"),
        (7, BAD_VALUE, "holds a number, but the model expects a string"),
        ((interface.TEXT, 3, 0), BAD_CALL, "has a null pointer"),
        ((interface.INT32, 0, 0), BAD_CALL, "has a type that"),
        ((-1, 0, 0), BAD_CALL, "has a type that"),
    ],
)
def test_a_bad_value_is_named_with_its_row(caller, value, status, cause):
    bad, cause = [1.5, value, *RECORD[2:]], f"field 'site' {cause}"
    assert_refused(caller, lambda: caller.record(bad), status, cause)
    rows = [RECORD] * 600 + [bad]
    assert_refused(caller, lambda: caller.candidates(rows), status, f"row 600: {cause}")
    assert_refused(caller, lambda: caller.candidates([[1]], bad, [0]), status, cause)
    assert_refused(caller, lambda: caller.candidates([["a"], [ABSENT]], bad, [1]), status, cause)


@pytest.mark.parametrize(
    ("positions", "cause"),
    [([0, 6], "a position is not"), ([-1, 0], "a position is not"), ([2, 2], "'count' is among")],
)
def test_bad_positions_are_refused(caller, positions, cause):
    assert_refused(caller, lambda: caller.candidates([[1, 1]], RECORD, positions), BAD_CALL, cause)


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        ("score", (values_of(RECORD), 5), "the model has 6 fields, not 5"),
        ("score", (None, 6), "null pointer"),
        ("score_candidates", (None, 6, None, None, 6, 2), "null pointer"),
        ("score_candidates", (None, 6, values_of(RECORD), None, 6, -1), "negative"),
        ("score_candidates", (None, 6, values_of(RECORD), None, 7, 1), "7 values"),
        ("score_candidates", (None, 6, values_of(RECORD), None, -1, 1), "-1 values"),
        ("score_candidates", (None, 6, values_of(RECORD), None, 3, 1), "need their positions"),
        ("score_columns", (None, 6, 1), "null pointer"),
        ("score_matrix", (None, 6, 1), "null pointer"),
    ],
)
def test_bad_counts_and_null_pointers_are_refused(caller, function, arguments, cause):
    assert_refused(caller, lambda: caller.call(function, *arguments, rows=1), BAD_CALL, cause)


def test_one_row_with_no_values_and_no_visitor_is_refused(caller):
    def call():
        caller.call("score_candidates", None, 6, None, None, 0, 1, rows=1)

    assert_refused(caller, call, BAD_VALUE, "field 'price' is absent")


def test_no_rows_need_no_data(caller):
    assert caller.call("score_candidates", None, 6, None, None, 6, 0, rows=0).size == 0
    assert caller.call("score_columns", None, 6, 0, rows=0).size == 0


def test_a_matrix_cannot_hold_strings(caller):
    def call():
        caller.call("score_matrix", np.zeros(6), 6, 1, rows=1)

    assert_refused(caller, call, BAD_VALUE, "field 'site' holds a number")


def text(*offsets, **others):
    return {"type": interface.TEXT, "values": TEXT, "offsets": np.int32(offsets)} | others


@pytest.mark.parametrize(
    ("position", "column", "status", "cause"),
    [
        (0, {}, BAD_VALUE, "'price' is absent"),
        (0, {"type": 11}, BAD_CALL, "'price' has a type"),
        (0, {"type": interface.FLOAT64}, BAD_CALL, "'price' has a null pointer"),
        (0, {"type": interface.FLOAT64, "values": NUMBERS, "skip": -1}, BAD_CALL, "negative skip"),
        (0, text(0, 1, 2), BAD_VALUE, "'price' holds text"),
        (1, {"type": interface.INT64, "values": NUMBERS}, BAD_VALUE, "'site' holds a number"),
        (1, text(0, 3, 2), BAD_CALL, "'site' has a negative skip, or offsets"),
        (1, text(-4, 0, 2), BAD_CALL, "'site' has a negative skip, or offsets"),
        (1, text(0, 1, 2, values=0), BAD_CALL, "'site' has a null pointer"),
        (1, text(offsets=0), BAD_CALL, "'site' has a null pointer"),
        (3, {"type": interface.FLOAT64, "values": NUMBERS + 0.5}, BAD_VALUE, "'user' holds"),
    ],
)
def test_a_bad_column_is_named(caller, position, column, status, cause):
    columns = [{"type": interface.MISSING_VALUE}] * 6
    columns[position] = column
    assert_refused(caller, lambda: caller.columns(columns, 2), status, cause)


def test_only_a_workspace_that_this_library_set_up_in_place_is_used(caller, tmp_path):
    functions, own = caller.library.functions, caller.library.workspaces[caller.kernels]
    other = Caller(random_model(4), tmp_path)
    small, unaligned = np.ones(100, np.uint8), np.ones(len(own) + 1, np.uint8)[1:]
    assert functions.gbdtlr_init_narrow(small.ctypes.data, len(small), 1, 512) == BAD_WORKSPACE
    assert functions.gbdtlr_init_narrow(None, len(own), 1, 512) == BAD_WORKSPACE
    copy = np.frombuffer(own, np.uint8).copy()
    for workspace in (ctypes.c_void_p(), unaligned, copy, other.library.workspaces[other.kernels]):
        with pytest.raises(Refused, match="not set up") as refusal:
            caller.record(RECORD, workspace=workspace)
        assert refusal.value.args[0] == BAD_WORKSPACE
    assert functions.gbdtlr_init_narrow(unaligned.ctypes.data, len(own), 1, 512) == interface.OK
    assert (caller.record(RECORD, workspace=unaligned) == caller.record(RECORD)).all()


def test_a_caller_with_room_for_fewer_scores_gets_none(tmp_path):
    caller = Caller(random_model(1, outputs=3), tmp_path)
    workspace = caller.library.workspaces[caller.kernels]
    assert (
        caller.library.functions.gbdtlr_init_narrow(workspace, len(workspace), 1, 512) == BAD_CALL
    )
    with pytest.raises(Refused, match="gives 3 scores a row, not 1"):
        caller.record(RECORD)
