"""Choosing kernels by a model's shape, and running them on encoded rows."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types

from gbdtlr_export.inputs.values import FLOAT_TYPES
from gbdtlr_export.jit import kernel, reads, writes
from gbdtlr_export.model import Forest, Model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.kernels.blocks import score_blocks
from gbdtlr_export.scoring.kernels.routing import build_masks
from gbdtlr_export.scoring.kernels.rows import score_one, score_rows
from gbdtlr_export.scoring.planning import plan_for
from gbdtlr_export.scoring.tables.circuit import BLOCK, build_circuit
from gbdtlr_export.scoring.tables.classes import Classes, build_classes
from gbdtlr_export.scoring.tables.columns import Places, places_of
from gbdtlr_export.scoring.tables.program import (
    LEAVES,
    RowJob,
    Tables,
    new_block_job,
    new_row_job,
)
from gbdtlr_export.scoring.tables.routes import Nodes, build_nodes, no_masks
from gbdtlr_export.scoring.tables.tops import build_top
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


class _Runner:
    """A batch kernel and its idle jobs. A call takes a job to itself, so threads need no lock."""

    def __init__(self, function: Callable[..., None], new_job: Callable[[], Any]) -> None:
        self.new_job, self.idle = new_job, [new_job()]
        self._kernels = _entry_points(function, self.idle[0].numba_type(), 2, *_RESULTS)

    def run(self, rows: Array, wanted: int, scores: Array, names: Array, leaves: Array) -> None:
        try:
            job = self.idle.pop()
        except IndexError:
            job = self.new_job()
        self._run_job(job, rows, wanted, scores, names, leaves)
        self.idle.append(job)

    def _run_job(
        self, job: Any, rows: Array, wanted: int, scores: Array, names: Array, leaves: Array
    ) -> None:
        self._kernels[rows.dtype](job.address, rows, wanted, scores, names, leaves)


class _HeadStartRunner(_Runner):
    """Takes rows through the top of a deep forest by circuit, and walks from there."""

    def __init__(self, model: Model, tables: Tables, nodes: Nodes, levels: int) -> None:
        super().__init__(
            score_rows, lambda: new_row_job(tables, nodes, no_masks(), has_starts=True)
        )
        top, self._onward = build_top(model, nodes, levels)
        _, classes, top_tables = _prepare(top)
        self._top = _circuit_runner(top.forest, classes, top_tables)

    def _run_job(
        self, job: Any, rows: Array, wanted: int, scores: Array, names: Array, leaves: Array
    ) -> None:
        starts = job.starts.reshape(job.rows, -1)
        for first in range(0, len(rows), job.rows):
            run = slice(first, first + job.rows)
            self._top.run(rows[run], LEAVES, _NO_SCORES, self._onward, starts)
            super()._run_job(job, rows[run], wanted, scores[run], names, leaves[run])


def _prepare(model: Model) -> tuple[Places, Classes, Tables]:
    places = places_of(model)
    classes, weights = build_classes(model.forest, places), build_weights(model, places)
    leaf_starts = model.forest.leaf_offsets[:-1]
    return (
        places,
        classes,
        Tables(places.columns, classes.numbers, classes.categories, weights, leaf_starts),
    )


def _circuit_runner(forest: Forest, classes: Classes, tables: Tables) -> _Runner:
    circuit = build_circuit(forest, classes)
    return _Runner(score_blocks, lambda: new_block_job(tables, circuit))


class Engine:
    """A model's tables and loaded kernels. Callers see to it that rows have the model's width."""

    def __init__(self, model: Model) -> None:
        places, classes, tables = _prepare(model)
        forest, plan = model.forest, plan_for(model, places, classes)
        self.rows_for_a_thread = plan.rows_for_a_thread
        self._fewest_for_block = plan.fewest_for_block
        self._is_multiclass = model.outputs > 1

        nodes = build_nodes(forest, classes, for_masks=plan.uses_masks)
        masks = build_masks(forest, classes, nodes) if plan.uses_masks else no_masks()
        self._rows = self._blocks = _Runner(score_rows, lambda: new_row_job(tables, nodes, masks))
        self._score_one = _entry_points(score_one, RowJob.numba_type(), 1)
        self._idle = self._rows.idle
        if plan.top_levels:
            self._blocks = _HeadStartRunner(model, tables, nodes, plan.top_levels)
        elif plan.fewest_for_block <= BLOCK:
            self._blocks = _circuit_runner(forest, classes, tables)

    def score_one(self, row: Array) -> Any:
        """The prediction for a flat row."""
        try:
            job = self._idle.pop()
        except IndexError:
            job = self._rows.new_job()
        score = self._score_one[row.dtype](job.address, row)
        if self._is_multiclass:
            score = job.raw[:: job.rows].copy()
        self._idle.append(job)
        return score

    def fill_scores(self, wanted: int, rows: Array, out: Array) -> None:
        runner = self._blocks if len(rows) >= self._fewest_for_block else self._rows
        runner.run(rows, wanted, out, _NO_NAMES, _NO_LEAVES)

    def fill_leaves(self, names: Array, rows: Array, out: Array) -> None:
        """Write `names[leaf]` for as many trees as `out` has columns."""
        runner = self._blocks if len(rows) >= self._fewest_for_block else self._rows
        runner.run(rows, LEAVES, _NO_SCORES, names, out)
