"""Choosing kernels by a model's shape, and running them on encoded rows."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types

from gbdtlr_export.inputs.values import FLOAT_TYPES
from gbdtlr_export.jit import kernel, reads, writes
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.kernels.dispatch import score
from gbdtlr_export.scoring.kernels.routing import build_masks
from gbdtlr_export.scoring.kernels.rows import score_one
from gbdtlr_export.scoring.planning import plan_for
from gbdtlr_export.scoring.tables.circuit import BLOCK, build_circuit
from gbdtlr_export.scoring.tables.classes import Classes, build_classes
from gbdtlr_export.scoring.tables.columns import Places, places_of
from gbdtlr_export.scoring.tables.program import (
    LEAVES,
    Job,
    RowJob,
    Tables,
    new_block_job,
    new_row_job,
)
from gbdtlr_export.scoring.tables.routes import build_nodes, no_masks
from gbdtlr_export.scoring.tables.weights import build_weights

_NO_SCORES, _NO_LEAVES = np.empty((0, 0)), np.empty((0, 0), np.int32)
_NO_NAMES = np.empty(0, np.int32)
_RESULTS = (types.int64, writes(np.float64, 2), reads(np.int32), writes(np.int32, 2))


@cache
def _entry_points(
    function: Callable[..., Any], job: Any, dimensions: int, *rest: Any
) -> dict[Any, Any]:
    """One for each float type of the rows, whatever their layout."""
    return {
        dtype: kernel(job, reads(dtype, dimensions, "A"), *rest)(function).load()
        for dtype in FLOAT_TYPES
    }


class Jobs:
    """Idle jobs. A call takes one to itself and gives it back, so threads need no lock."""

    def __init__(self, new_job: Callable[[], Job]) -> None:
        self._new_job, self._idle = new_job, [new_job()]
        self.give_back = self._idle.append

    def take(self) -> Job:
        try:
            return self._idle.pop()
        except IndexError:
            return self._new_job()


def _prepare(model: Model) -> tuple[Places, Classes, Tables]:
    places = places_of(model)
    classes, weights = build_classes(model.forest, places), build_weights(model, places)
    leaf_starts = model.forest.leaf_offsets[:-1]
    return (
        places,
        classes,
        Tables(places.columns, classes.numbers, classes.categories, weights, leaf_starts),
    )


def _score(job: Job, rows: Array, wanted: int, scores: Array, names: Array, leaves: Array) -> None:
    score(job, rows, wanted, scores, names, leaves)


class Engine:
    """A model's tables and loaded kernels. Callers see to it that rows have the model's width."""

    def __init__(self, model: Model) -> None:
        places, classes, tables = _prepare(model)
        forest, plan = model.forest, plan_for(model, places, classes)
        self.rows_for_a_thread = plan.rows_for_a_thread
        self._is_multiclass = model.outputs > 1

        nodes = build_nodes(forest, classes, for_masks=plan.uses_masks)
        masks = build_masks(forest, classes, nodes) if plan.uses_masks else no_masks()
        has_circuit = plan.fewest_for_block <= BLOCK and not plan.top_levels
        circuit = build_circuit(forest, classes) if has_circuit else None

        def new_job() -> Job:
            rows = new_row_job(tables, nodes, masks)
            if circuit is None:
                return Job(rows, rows, 2**62)  # type: ignore[arg-type]
            return Job(rows, new_block_job(tables, circuit), int(plan.fewest_for_block))

        self.jobs = Jobs(new_job)
        self._score = _entry_points(_score, Job.numba_type(), 2, *_RESULTS)
        self._score_one = _entry_points(score_one, RowJob.numba_type(), 1)

    def score_one(self, row: Array) -> Any:
        """The prediction for a flat row."""
        job = self.jobs.take()
        score = self._score_one[row.dtype](job.rows.address, row)
        if self._is_multiclass:
            score = job.rows.raw[:: job.rows.rows].copy()
        self.jobs.give_back(job)
        return score

    def fill_scores(self, wanted: int, rows: Array, out: Array) -> None:
        self._run(rows, wanted, out, _NO_NAMES, _NO_LEAVES)

    def fill_leaves(self, names: Array, rows: Array, out: Array) -> None:
        """Write `names[leaf]` for as many trees as `out` has columns."""
        self._run(rows, LEAVES, _NO_SCORES, names, out)

    def _run(self, rows: Array, wanted: int, scores: Array, names: Array, leaves: Array) -> None:
        job = self.jobs.take()
        self._score[rows.dtype](job.address, rows, wanted, scores, names, leaves)
        self.jobs.give_back(job)
