"""A model's program for contributions, and running it on encoded rows."""

from functools import partial
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array, batch_bounds
from gbdtlr_export.scoring.contributions.crediting import contribute
from gbdtlr_export.scoring.contributions.looking_up import fill_credits
from gbdtlr_export.scoring.contributions.program import ContributionProgram, build_program, new_job
from gbdtlr_export.scoring.contributions.trees import ROWS
from gbdtlr_export.scoring.engine import Jobs

MOST_CONTRIBUTIONS = 10**9  # in one call

# In steps: one split, at one point, for one row.
_STEPS_TO_WAKE_A_THREAD, _STEPS_IN_A_CALL = 10**6, 10**9
_CELLS_IN_A_CALL = 2**20


def zeros_for(model: Model, rows: int) -> Array:
    """Room for so many rows' contributions: (rows, outputs, columns + 1)."""
    shape = model.outputs, len(model.schema.columns) + 1
    if rows > (most := MOST_CONTRIBUTIONS // (shape[0] * shape[1])):
        count = rows * shape[0] * shape[1]
        raise InputError(
            f"These rows have {count:,} contributions, which take {8e-9 * count:,.0f} GB; the "
            f"limit for one call is {MOST_CONTRIBUTIONS:,}. "
            + (f"Pass at most {most:,} rows at a time." if most else "One row is past it.")
        )
    return np.zeros((rows, *shape))


def _steps_for_a_row(program: ContributionProgram) -> int:
    trees, tests = program.trees, np.diff(program.small_trees.test_starts)
    by_tree = np.where(tests, 3 * tests, np.diff(trees.split_starts) * (2 + trees.rule_sizes))
    others = 10 * (program.scoring.place_count + len(program.term_means) + 1)
    return int(by_tree[program.scoring.weights.leaves.groups].sum()) + others


class ContributionEngine:
    """Finds the contributions of encoded rows. Callers see to it that their width is right."""

    def __init__(self, model: Model) -> None:
        self._model, program = model, build_program(model)
        self._jobs, self._contribute = Jobs(partial(new_job, program)), contribute.load()
        fill_credits.load()((job := self._jobs.take()).address)
        self._jobs.give_back(job)
        steps = _steps_for_a_row(program)
        self.rows_for_a_thread = 2 * ROWS * (1 + _STEPS_TO_WAKE_A_THREAD // (2 * ROWS * steps))
        # Short calls let Ctrl-C through, and keep a float64 copy of float32 rows small.
        rows = min(_STEPS_IN_A_CALL // steps, _CELLS_IN_A_CALL // len(model.schema.columns))
        self._rows_in_a_call = ROWS * (1 + rows // ROWS)

    def fill(self, rows: Array, out: Array) -> None:
        """`out` holds zeros, and is laid out as by `zeros_for`."""
        job = self._jobs.take()
        for start, stop in batch_bounds(len(rows), self._rows_in_a_call):
            values = np.asarray(rows[start:stop], np.float64)
            self._contribute(job.address, values, out[start:stop].ravel(), out.shape[2])
        self._jobs.give_back(job)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy builds a program of its own, since a program holds addresses."""
        return ContributionEngine, (self._model,)
