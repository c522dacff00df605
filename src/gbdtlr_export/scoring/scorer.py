"""The in-process scorer."""

from collections.abc import Callable, Collection
from functools import partial
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy import ndarray

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.binding import ROW_RUN_CELLS, BoundTable, Request
from gbdtlr_export.inputs.compiled.hash_maps import fill_buckets
from gbdtlr_export.inputs.compiled.request_steps import place_lists
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.inputs.names import check_width
from gbdtlr_export.inputs.narrow_encoder import NarrowEncoder
from gbdtlr_export.inputs.tables import is_sparse
from gbdtlr_export.inputs.values import FLOAT_TYPES
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Model, require_model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.narrowing import is_wide
from gbdtlr_export.model.pruning import noticed_categories, pruned
from gbdtlr_export.scoring.contributions.engine import ContributionEngine, zeros_for
from gbdtlr_export.scoring.contributions.trees import ROWS
from gbdtlr_export.scoring.engine import NO_LEAVES, NO_SCORES, Engine
from gbdtlr_export.scoring.kernels.requests import score_record, score_request
from gbdtlr_export.scoring.program.circuit import BLOCK
from gbdtlr_export.scoring.program.jobs import LEAVES, LINK_LANES, PREDICTION, RAW
from gbdtlr_export.scoring.program.masks import rule_out_leaves
from gbdtlr_export.scoring.program.perfect_hashing import find_pilots
from gbdtlr_export.scoring.threads import run_on_threads, usable_cores

Output = Literal["prediction", "raw", "leaves", "contributions"]

_FLOATS = frozenset(FLOAT_TYPES)


class Scorer:
    """Scores rows on compiled kernels. It can be shared by threads, forked and pickled.

    A row gets the same bits whatever the batch, the thread count or the processor.

    Parameters
    ----------
    threads
        The most threads that one large batch may use; by default, one for each usable core.
    optional
        Columns that named input may leave out. They are then missing.
    """

    def __init__(
        self, model: Model, *, threads: int | None = None, optional: Collection[str] = ()
    ) -> None:
        require_model(model)
        if threads is not None and not (isinstance(threads, Integral) and threads > 0):
            raise InputError(f"threads is {threads!r}. Give a positive whole number, or None.")
        self.model = model
        self._threads, self._outputs = threads, model.outputs
        self._encoder = Encoder(model.schema, optional, noticed_categories(model))
        self._pruned = pruned(model)
        self._engine = Engine.of_model(self._pruned)
        self._is_numeric, self._row_shape = model.schema.is_numeric, (len(model.schema.columns),)
        self._leaf_ids = model.forest.leaf_ids
        self._few_rows = min(self._engine.rows_for_a_thread, ROW_RUN_CELLS // self._row_shape[0])
        # Kernels are loaded now, so that no request waits for a compile.
        self._score_record, self._score_request = score_record.load(), score_request.load()
        for kernel in (fill_buckets, place_lists, rule_out_leaves, find_pilots):
            kernel.load()

    def predict(self, X: Any) -> Array:
        """Probabilities, or a regression's values: float64, (n,) or (n, classes)."""
        return self._scores(X, PREDICTION)

    def predict_raw(self, X: Any) -> Array:
        """The scores ahead of the link, such as log-odds: float64, (n,) or (n, classes)."""
        return self._scores(X, RAW)

    def predict_leaves(self, X: Any) -> Array:
        """The training library's own id of each leaf reached: int32, (n, trees)."""
        scorer, data = self._bind(X)
        return scorer._leaves(data)

    def predict_contributions(self, X: Any) -> Array:
        """Each column's SHAP value, and last the expected raw score; they add up to `predict_raw`.

        float64, (n, columns + 1) or (n, classes, columns + 1). The first call loads a kernel.
        """
        scorer, data = self._bind(X)
        found = zeros_for(self.model, len(data))
        if scorer is self:
            self._contribute(data, found)
        else:
            narrow = scorer._contribute(data, zeros_for(scorer.model, len(data)))
            found[..., np.append(self._narrow[1].columns, -1)] = narrow
        return found[:, 0] if self._outputs == 1 else found

    def predict_one(self, row: Any) -> Any:
        """The prediction for a mapping, a sequence or a flat array: a float, or one per class."""
        jobs = self._engine.jobs
        job = jobs.take()
        try:
            score = self._score_record(job.address, self._encoder.reader.address, id(row))
            return score if self._outputs == 1 else job.rows.raw[::LINK_LANES].copy()
        finally:
            jobs.give_back(job)

    def predict_encoded(self, rows: Array, output: Output = "prediction") -> Array:
        """For the package's own use: results for encoded rows, with an axis for even one output."""
        check_width(self.model.schema, rows.shape[1])
        rows = np.asarray(rows, None if rows.dtype in _FLOATS else np.float64)
        if output == "leaves":
            return self._leaves(rows)
        if output == "contributions":
            return self._contribute(rows, zeros_for(self.model, len(rows)))
        scores = np.empty((len(rows), self._outputs))
        self._fill(self._engine, rows, RAW if output == "raw" else PREDICTION, scores)
        return scores

    def __reduce__(self) -> tuple[Any, ...]:
        options = {"threads": self._threads, "optional": self._encoder.optional}
        return partial(Scorer, **options), (self.model,)  # type: ignore[arg-type]

    @lazy
    def _leaf_engine(self) -> Engine:
        return self._engine if self._pruned is self.model else Engine.of_model(self.model)

    @lazy
    def _contribution_engine(self) -> ContributionEngine:
        return ContributionEngine(self.model)  # not the pruned one, which has lost its leaf counts

    @lazy
    def _narrow(self) -> tuple["Scorer", NarrowEncoder]:
        encoder = NarrowEncoder(self.model)
        return Scorer(encoder.model, threads=self._threads), encoder

    def _bind(self, X: Any) -> tuple["Scorer", BoundTable]:
        """Wide sparse rows go to a scorer of just the columns in use, which are made dense."""
        data = self._encoder.bind(X)
        if data.matrix is None or not (is_wide(self.model) and is_sparse(data.matrix)):
            return self, data
        scorer, encoder = self._narrow
        return scorer, encoder.bind(data.matrix)

    def _scores(self, X: Any, wanted: int) -> Array:
        engine = self._engine
        is_matrix = type(X) is ndarray and X.shape[1:] == self._row_shape and X.dtype in _FLOATS
        if is_matrix and 0 < len(X) <= self._few_rows:  # a request, where each call counts
            scores = np.empty((len(X), self._outputs))
            if self._is_numeric:
                engine.fill(X, wanted, scores)
            else:
                self._send(engine, (X, self._encoder.locator.in_order, 0), wanted, scores)
        else:
            scorer, data = (self, X) if is_matrix and self._is_numeric else self._bind(X)
            scores = np.empty((len(data), self._outputs))
            scorer._fill(scorer._engine, data, wanted, scores)
        return scores.ravel() if self._outputs == 1 else scores

    def _leaves(self, data: BoundTable | Array) -> Array:
        leaves = np.empty((len(data), self.model.source_trees), np.int32)
        self._fill(self._leaf_engine, data, LEAVES, leaves)
        return leaves

    def _contribute(self, data: BoundTable | Array, out: Array) -> Array:
        engine = self._contribution_engine

        def fill_run(start: int, run: Array) -> None:
            stop = start + len(run)
            engine.fill(
                data[start:stop] if isinstance(data, ndarray) else data.encode(start, stop), run
            )

        self._in_runs(fill_run, data, out, engine.rows_for_a_thread, ROWS)
        return out

    def _fill(self, engine: Engine, data: BoundTable | Array, wanted: int, out: Array) -> None:
        fill_run = partial(self._fill_run, engine, data, wanted)
        self._in_runs(fill_run, data, out, engine.rows_for_a_thread, BLOCK)

    def _in_runs(
        self,
        fill_run: Callable[[int, Array], None],
        data: BoundTable | Array,
        out: Array,
        rows_for_a_thread: int,
        block: int,
    ) -> None:
        """Fill `out` with the results for a table or for encoded rows, a run of rows at a time."""
        rows, threads = len(out), len(out) // rows_for_a_thread
        run_rows = rows if isinstance(data, ndarray) else data.run_rows
        threads = min(threads, self._threads or usable_cores()) if threads > 1 else 1
        if threads == 1 and 0 < rows <= run_rows:
            fill_run(0, out)
            return
        # Several runs for each thread, so that one that starts late or runs slowly delays little.
        balanced = max(rows // (16 * threads), rows_for_a_thread // 2)
        step = min(run_rows, balanced if threads > 1 else rows) + 1
        step += -step % block if step > block // 4 else 0
        run_on_threads(lambda at: fill_run(at, out[at : at + step]), range(0, rows, step), threads)

    def _fill_run(
        self, engine: Engine, data: BoundTable | Array, wanted: int, start: int, out: Array
    ) -> None:
        stop, leaf_ids = start + len(out), self._leaf_ids
        if isinstance(data, ndarray):
            engine.fill(data[start:stop], wanted, out, leaf_ids)
        elif data.is_encoded:
            engine.fill(data.encode(start, stop), wanted, out, leaf_ids)
        else:
            self._send(engine, data.request(start, stop), wanted, out)

    def _send(self, engine: Engine, request: Request, wanted: int, out: Array) -> None:
        source, places, first = request
        scores, leaves = (NO_SCORES, out) if wanted == LEAVES else (out, NO_LEAVES)
        reader, job = self._encoder.reader, engine.jobs.take()
        try:
            self._score_request(
                job.address, reader.address, id(source), places, first, len(out),
                wanted, scores, self._leaf_ids, leaves,
            )  # fmt: skip
        finally:
            engine.jobs.give_back(job)
