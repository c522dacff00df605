"""The in-process scorer."""

from collections.abc import Collection
from functools import partial
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy import ndarray

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.binding import NO_PLACES, BoundTable
from gbdtlr_export.inputs.describing import place_lists
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.inputs.names import check_width
from gbdtlr_export.inputs.values import FLOAT_TYPES
from gbdtlr_export.inputs.vocabulary import fill_slots
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Model, require_model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.pruning import noticed_categories, pruned
from gbdtlr_export.scoring.engine import Engine
from gbdtlr_export.scoring.kernels.requests import score_request
from gbdtlr_export.scoring.tables.circuit import BLOCK
from gbdtlr_export.scoring.tables.program import LEAVES, PREDICTION, RAW
from gbdtlr_export.scoring.threads import share_out, usable_cores

Output = Literal["prediction", "raw", "leaves", "positions"]

_FLOATS = frozenset(FLOAT_TYPES)
_NO_SCORES, _NO_LEAVES = np.empty((0, 0)), np.empty((0, 0), np.int32)
_NO_NAMES = np.empty(0, np.int32)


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
        # The shape of an array that is its own encoding.
        self._ready_shape = (len(model.schema.columns),) if model.schema.is_numeric else None
        # Kernels are loaded now, so that no request waits for a compile.
        self._score_request = score_request.load()
        fill_slots.load()
        place_lists.load()

    def predict(self, X: Any) -> Array:
        """Probabilities, or a regression's values: float64, (n,) or (n, classes)."""
        return self._scores(X, PREDICTION)

    def predict_raw(self, X: Any) -> Array:
        """The scores ahead of the link, such as log-odds: float64, (n,) or (n, classes)."""
        return self._scores(X, RAW)

    def predict_leaves(self, X: Any) -> Array:
        """The training library's own id of each leaf reached: int32, (n, trees)."""
        return self._leaves(self._encoder.bind(X), "leaves")

    def predict_one(self, row: Any) -> Any:
        """The prediction for a mapping, a sequence or a flat array: a float, or one per class."""
        if type(row) is ndarray and row.shape == self._ready_shape and row.dtype in _FLOATS:
            return self._engine.score_one(row)
        scores = _NO_SCORES if self._outputs == 1 else np.empty((1, self._outputs))
        jobs, reader, rows = self._engine.jobs, self._encoder.reader, [row]
        job = jobs.take()
        try:
            score = self._score_request(
                job.address, reader.address, id(rows), NO_PLACES, 0, 1,
                PREDICTION, scores, _NO_NAMES, _NO_LEAVES,
            )  # fmt: skip
        finally:
            jobs.give_back(job)
        return score if scores is _NO_SCORES else scores[0]

    def predict_encoded(self, rows: Array, output: Output = "prediction") -> Array:
        """For the package's own use: a matrix of results for encoded rows.

        "positions" are the leaves of every tree, in the forest's own numbering.
        """
        check_width(self.model.schema, rows.shape[1])
        rows = np.asarray(rows, None if rows.dtype in _FLOATS else np.float64)
        if output in ("leaves", "positions"):
            return self._leaves(rows, output)
        scores = np.empty((len(rows), self._outputs))
        self._fill(self._engine, rows, RAW if output == "raw" else PREDICTION, _NO_NAMES, scores)
        return scores

    def __reduce__(self) -> tuple[Any, ...]:
        options = {"threads": self._threads, "optional": self._encoder.optional}
        return partial(Scorer, **options), (self.model,)  # type: ignore[arg-type]

    @lazy
    def _leaf_engine(self) -> Engine:
        return self._engine if self._pruned is self.model else Engine.of_model(self.model)

    def _scores(self, X: Any, wanted: int) -> Array:
        is_ready = type(X) is ndarray and X.shape[1:] == self._ready_shape and X.dtype in _FLOATS
        if is_ready and (self._threads == 1 or len(X) < 2 * self._engine.rows_for_a_thread):
            scores = np.empty((len(X), self._outputs))
            self._engine.fill_scores(wanted, X, scores)
        else:
            table = self._encoder.bind(X)
            scores = np.empty((table.rows, self._outputs))
            self._fill(self._engine, table, wanted, _NO_NAMES, scores)
        return scores.ravel() if self._outputs == 1 else scores

    def _leaves(self, data: BoundTable | Array, output: Output) -> Array:
        forest = self.model.forest
        if output == "leaves":
            names, trees = forest.leaf_ids, self.model.source_trees
        else:
            names, trees = np.arange(forest.leaf_count, dtype=np.int32), forest.tree_count
        leaves = np.empty((len(data), trees), np.int32)
        self._fill(self._leaf_engine, data, LEAVES, names, leaves)
        return leaves

    def _fill(
        self, engine: Engine, data: BoundTable | Array, wanted: int, names: Array, out: Array
    ) -> None:
        """Fill `out` with the results for a table or for encoded rows, a run of rows at a time."""
        rows, threads = len(out), len(out) // engine.rows_for_a_thread
        run_rows = rows if isinstance(data, ndarray) else data.run_rows
        if 0 < rows <= run_rows and threads < 2:
            self._fill_run(engine, data, 0, wanted, names, out)
            return
        threads = min(threads, self._threads or usable_cores()) if threads > 1 else 1
        # Several runs for each thread, so that one that starts late or runs slowly delays little.
        step = min(run_rows, rows // (4 * threads - 3)) + 1
        step += -step % BLOCK if step > BLOCK // 4 else 0

        def fill_run(start: int) -> None:
            self._fill_run(engine, data, start, wanted, names, out[start : start + step])

        share_out(fill_run, range(0, rows, step), threads)

    def _fill_run(
        self,
        engine: Engine,
        data: BoundTable | Array,
        start: int,
        wanted: int,
        names: Array,
        out: Array,
    ) -> None:
        stop = start + len(out)
        if isinstance(data, ndarray) or data.is_encoded:
            rows = data[start:stop] if isinstance(data, ndarray) else data.encode(start, stop)
            if wanted == LEAVES:
                engine.fill_leaves(names, rows, out)
            else:
                engine.fill_scores(wanted, rows, out)
            return
        source, places, first = data.request(start, stop)
        scores, leaves = (_NO_SCORES, out) if wanted == LEAVES else (out, _NO_LEAVES)
        reader, job = self._encoder.reader, engine.jobs.take()
        try:
            self._score_request(
                job.address, reader.address, id(source), places, first, len(out),
                wanted, scores, names, leaves,
            )  # fmt: skip
        finally:
            engine.jobs.give_back(job)
