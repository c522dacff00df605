"""The in-process scorer."""

from collections.abc import Callable, Collection
from functools import partial
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy import ndarray

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.binding import BoundTable, bind
from gbdtlr_export.inputs.names import check_optional
from gbdtlr_export.inputs.records import RowEncoder
from gbdtlr_export.inputs.values import FLOAT_TYPES
from gbdtlr_export.inputs.vocabulary import narrowed, prepare_vocabularies
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Column, Model, Schema, require_model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.pruning import noticed_categories, pruned
from gbdtlr_export.scoring.engine import Engine
from gbdtlr_export.scoring.tables.circuit import BLOCK
from gbdtlr_export.scoring.tables.program import PREDICTION, RAW
from gbdtlr_export.scoring.threads import share_out, usable_cores

Output = Literal["prediction", "raw", "leaves", "positions"]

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
        self._optional = check_optional(model.schema, optional)
        self._schema = narrowed(model.schema, noticed_categories(model))
        self._weighed = pruned(model)
        self._engine = Engine.of_model(self._weighed)
        self._encode_row = RowEncoder(self._schema, self._optional).encode
        # The shape of an array that is its own encoding.
        self._ready_shape = (len(model.schema.columns),) if model.schema.is_numeric else None
        prepare_vocabularies(model.schema)

    def predict(self, X: Any) -> Array:
        """Probabilities, or a regression's values: float64, (n,) or (n, classes)."""
        return self._scores(X, PREDICTION)

    def predict_raw(self, X: Any) -> Array:
        """The scores ahead of the link, such as log-odds: float64, (n,) or (n, classes)."""
        return self._scores(X, RAW)

    def predict_leaves(self, X: Any) -> Array:
        """The training library's own id of each leaf reached: int32, (n, trees)."""
        return self._leaves(bind(self._schema, X, self._optional), "leaves")

    def predict_one(self, row: Any) -> Any:
        """The prediction for a mapping, a sequence or a flat array: a float, or one per class."""
        if type(row) is ndarray and row.shape == self._ready_shape and row.dtype in _FLOATS:
            return self._engine.score_one(row)
        return self._engine.score_one(self._encode_row(row))

    def predict_encoded(self, rows: Array, output: Output = "prediction") -> Array:
        """For the package's own use: a matrix of results for encoded rows.

        "positions" are the leaves of every tree, in the forest's own numbering.
        """
        table = bind(self._encoded_schema, rows)
        if output in ("leaves", "positions"):
            return self._leaves(table, output)
        return self._table_scores(table, RAW if output == "raw" else PREDICTION)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Scorer, threads=self._threads, optional=self._optional), (self.model,)

    @lazy
    def _leaf_engine(self) -> Engine:
        return self._engine if self._weighed is self.model else Engine.of_model(self.model)

    @lazy
    def _encoded_schema(self) -> Schema:
        return Schema(tuple(map(Column, self.model.feature_names)))

    def _scores(self, X: Any, wanted: int) -> Array:
        is_ready = type(X) is ndarray and X.shape[1:] == self._ready_shape and X.dtype in _FLOATS
        if is_ready and (self._threads == 1 or len(X) < 2 * self._engine.rows_for_a_thread):
            scores = np.empty((len(X), self._outputs))
            self._engine.fill_scores(wanted, X, scores)
        else:
            scores = self._table_scores(bind(self._schema, X, self._optional), wanted)
        return scores.ravel() if self._outputs == 1 else scores

    def _table_scores(self, table: BoundTable, wanted: int) -> Array:
        scores = np.empty((table.rows, self._outputs))
        self._fill(partial(self._engine.fill_scores, wanted), table, scores)
        return scores

    def _leaves(self, table: BoundTable, output: Output) -> Array:
        forest = self.model.forest
        if output == "leaves":
            names, trees = forest.leaf_ids, self.model.source_trees
        else:
            names, trees = np.arange(forest.leaf_count, dtype=np.int32), forest.tree_count
        leaves = np.empty((table.rows, trees), np.int32)
        self._fill(partial(self._leaf_engine.fill_leaves, names), table, leaves)
        return leaves

    def _fill(self, fill: Callable[[Array, Array], None], table: BoundTable, out: Array) -> None:
        threads = table.rows // self._engine.rows_for_a_thread
        threads = min(threads, self._threads or usable_cores()) if threads > 1 else 1
        # Several runs for each thread, so that one that starts late or runs slowly delays little.
        step = min(table.run_rows, table.rows // (4 * threads - 3) + 1)
        step += -step % BLOCK if step > BLOCK // 4 else 0

        def fill_run(start: int) -> None:
            stop = min(start + step, table.rows)
            fill(table.encode(start, stop), out[start:stop])

        share_out(fill_run, range(0, table.rows, step), threads)
