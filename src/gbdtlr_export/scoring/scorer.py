"""The in-process scorer."""

from collections.abc import Callable, Collection
from functools import cached_property, partial
from numbers import Integral
from typing import Any, Literal

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs import bind
from gbdtlr_export.inputs.binding import FLOAT_TYPES
from gbdtlr_export.inputs.names import check_optional
from gbdtlr_export.inputs.records import RowEncoder
from gbdtlr_export.inputs.vocabulary import prepare_vocabularies
from gbdtlr_export.model import Model, require_model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.pruning import pruned
from gbdtlr_export.scoring.engine import Engine
from gbdtlr_export.scoring.tables.circuit import BLOCK
from gbdtlr_export.scoring.tables.program import PREDICTION, RAW
from gbdtlr_export.scoring.threads import share_out, usable_cores

Output = Literal["prediction", "raw", "leaves", "positions"]

_FLOAT64 = FLOAT_TYPES[0]
_CHUNK_CELLS = 2**20  # bounds the memory that encoding takes
_CYCLES_FOR_A_THREAD = 500_000  # less work than this does not pay for waking one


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
        self._threads = threads
        self._optional = check_optional(model.schema, optional)
        self._weighed = pruned(model)
        self._engine = Engine(self._weighed)
        self._encode_row = RowEncoder(model.schema, self._optional).encode
        # The shape of an array that is its own encoding.
        self._ready_shape = (len(model.schema.columns),) if model.schema.is_numeric else None
        prepare_vocabularies(model.schema)

    def predict(self, X: Any) -> Array:
        """Probabilities, or a regression's values: float64, (n,) or (n, classes)."""
        return self._score(X, "prediction")

    def predict_raw(self, X: Any) -> Array:
        """The scores ahead of the link, such as log-odds: float64, (n,) or (n, classes)."""
        return self._score(X, "raw")

    def predict_leaves(self, X: Any) -> Array:
        """The training library's own id of each leaf reached: int32, (n, trees)."""
        return self._score(X, "leaves")

    def predict_one(self, row: Any) -> Any:
        """The prediction for a mapping, a sequence or a flat array: a float, or one per class."""
        if not (
            type(row) is np.ndarray and row.shape == self._ready_shape and row.dtype is _FLOAT64
        ):
            row = self._encode_row(row)
        return self._engine.score_one(row)

    def predict_encoded(self, rows: Array, output: Output = "prediction") -> Array:
        """For the package's own use: a matrix of results for encoded rows.

        "positions" are the leaves of every tree, in the forest's own numbering.
        """
        if rows.dtype not in FLOAT_TYPES or rows.shape[1:] != (len(self.model.feature_names),):
            raise InputError(f"A {rows.dtype} array of shape {rows.shape} is not encoded rows.")
        return self._run(lambda start, stop: rows[start:stop], len(rows), output)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Scorer, threads=self._threads, optional=self._optional), (self.model,)

    @cached_property
    def _leaf_engine(self) -> Engine:
        return self._engine if self._weighed is self.model else Engine(self.model)

    def _score(self, X: Any, output: Output) -> Array:
        if type(X) is np.ndarray and X.shape[1:] == self._ready_shape and X.dtype in FLOAT_TYPES:
            found = self._run(lambda start, stop: X[start:stop], len(X), output)
        else:
            table = bind(self.model.schema, X, self._optional)
            found = self._run(table.encode, table.rows, output)
        return found[:, 0] if found.shape[1] == 1 and output != "leaves" else found

    def _run(self, encode: Callable[[int, int], Array], rows: int, output: Output) -> Array:
        model = self.model
        if output == "prediction" or output == "raw":
            engine, out = self._engine, np.empty((rows, model.outputs))
            fill = partial(engine.fill_scores, PREDICTION if output == "prediction" else RAW)
        elif output == "leaves":
            engine, out = self._leaf_engine, np.empty((rows, model.source_trees), np.int32)
            fill = partial(engine.fill_leaves, model.forest.leaf_ids)
        else:
            engine, out = self._leaf_engine, np.empty((rows, model.forest.tree_count), np.int32)
            fill = partial(engine.fill_leaves, np.arange(model.forest.leaf_count, dtype=np.int32))

        most = _CHUNK_CELLS // len(model.schema.columns) + 1
        threads = int(rows * engine.batch_cost // _CYCLES_FOR_A_THREAD)
        if threads > 1:
            threads = min(threads, self._threads or usable_cores())
        if threads <= 1 and rows <= most:
            fill(encode(0, rows), out)
            return out

        step = min(most, -(-rows // max(threads, 1)))
        step += -step % BLOCK if step > BLOCK else 0

        def fill_chunk(start: int) -> None:
            stop = min(start + step, rows)
            fill(encode(start, stop), out[start:stop])

        share_out(fill_chunk, range(0, rows, step), threads)
        return out
