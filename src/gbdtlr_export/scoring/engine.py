"""A forest's program and loaded kernels, and running them on encoded rows."""

from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from gbdtlr_export.jit import kernel, reads
from gbdtlr_export.jit.targets import Target, host_target
from gbdtlr_export.model import Forest, Model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.kernels.dispatch import RESULTS, kernels_for, score
from gbdtlr_export.scoring.program.jobs import LEAVES, Job, Program, new_block_job, new_row_job
from gbdtlr_export.scoring.program_builder import ProgramBuilder

NO_SCORES, NO_LEAVES = np.empty((0, 0)), np.empty((0, 0), np.int32)
NO_LEAF_IDS = np.empty(0, np.int32)

AnyJob = TypeVar("AnyJob")


def _score(
    job: Job, rows: Array, wanted: int, scores: Array, leaf_ids: Array, leaves: Array
) -> None:
    score(job, rows, wanted, scores, leaf_ids, leaves)


_SCORE = {
    np.dtype(dtype): kernel(Job.numba_type(), reads(dtype, 2, "A"), *RESULTS)(_score)
    for dtype in (np.float64, np.float32)
}


class Jobs(Generic[AnyJob]):
    """Idle jobs. A call takes one to itself and gives it back, so threads need no lock."""

    def __init__(self, new_job: Callable[[], AnyJob]) -> None:
        self._new_job, self._idle = new_job, [new_job()]
        self.give_back = self._idle.append

    def take(self) -> AnyJob:
        try:
            return self._idle.pop()
        except IndexError:
            return self._new_job()


def _new_job(program: Program, target: Target) -> Job:
    for_rows, for_blocks = (compiled.address for compiled in kernels_for(target))
    return Job(new_row_job(program), for_rows, new_block_job(program), for_blocks)


class Engine:
    """Scores encoded rows, or only routes them. Callers see to it that their width is right."""

    @classmethod
    def of_model(cls, model: Model, target: Target | None = None) -> "Engine":
        return cls(ProgramBuilder.of_model(model), target or host_target())

    @classmethod
    def of_forest(cls, forest: Forest, width: int) -> "Engine":
        return cls(ProgramBuilder.of_forest(forest, width), host_target())

    def __init__(self, builder: ProgramBuilder, target: Target) -> None:
        self.program, self.rows_for_a_thread = builder.program_for(target)
        self.jobs = Jobs(partial(_new_job, self.program, target))
        self._score = {dtype: entry.load() for dtype, entry in _SCORE.items()}

    def fill(self, rows: Array, wanted: int, out: Array, leaf_ids: Array = NO_LEAF_IDS) -> None:
        """Write scores, or `leaf_ids[leaf]` for as many trees as `out` has columns."""
        job = self.jobs.take()
        if wanted == LEAVES:
            self._score[rows.dtype](job.address, rows, wanted, NO_SCORES, leaf_ids, out)
        else:
            self._score[rows.dtype](job.address, rows, wanted, out, leaf_ids, NO_LEAVES)
        self.jobs.give_back(job)
