"""The back ends under test, each keeping count of how it did."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from gbdtlr_export.errors import UnsupportedError
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.measures import tolerances
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array, batch_bounds
from gbdtlr_export.native.library import Library
from gbdtlr_export.parity.batches import Batch
from gbdtlr_export.parity.oracles import Answer
from gbdtlr_export.parity.report import EngineResult, Mismatch
from gbdtlr_export.scoring import Scorer

_MOST_MISMATCHES = 5

# Past these many leaves, a graph takes longer to build and load than the rest of the check.
_MOST_LEAVES = {"folded": np.inf, "leaves": 500_000, "one_hot": 100_000}
# The one-hot graph writes a value for each row and leaf: this many in one call, and in all.
_ONE_HOT_CELLS, _ALL_ONE_HOT_CELLS = 2**22, 2**27
_ONNX_ROWS = 1024


class BackEnd(ABC):
    def __init__(self, model: Model, name: str, tolerance: float) -> None:
        self._model, self._name, self.tolerance = model, name, tolerance
        self._rows, self._max_error = 0, 0.0
        self._wrong_leaves: int | None = None
        self.mismatches: dict[tuple[int, int], Mismatch] = {}

    @abstractmethod
    def check(self, batch: Batch, answer: Answer) -> None:
        """Run a batch, and compare with whatever the source gave for it."""

    def result(self) -> EngineResult:
        return EngineResult(
            self._name, self._rows, self._wrong_leaves, self._max_error, self.tolerance
        )

    def _compare_scores(self, found: Array, expected: Array) -> None:
        self._max_error = max(self._max_error, tolerances.largest_error(found, expected))

    def _compare_leaves(self, batch: Batch, start: int, found: Array, expected: Array) -> None:
        wrong = found != expected
        self._wrong_leaves = (self._wrong_leaves or 0) + int(np.count_nonzero(wrong))
        for tree in np.flatnonzero(wrong.any(axis=0))[:_MOST_MISMATCHES].tolist():
            row = int(wrong[:, tree].argmax())
            pair = int(found[row, tree]), int(expected[row, tree])
            split = _parting_split(self._model, tree, pair)
            if len(self.mismatches) < _MOST_MISMATCHES:
                where = _test_at(self._model, split, batch, start + row) if split >= 0 else ()
                self.mismatches.setdefault((tree, split), Mismatch(self._name, tree, *pair, *where))


class ScorerBackEnd(BackEnd):
    def __init__(self, model: Model) -> None:
        super().__init__(model, "Scorer", tolerances.SCORER_TOLERANCE)
        self.scorer = Scorer(model)

    def check(self, batch: Batch, answer: Answer) -> None:
        leaves, predictions = answer
        self._rows += len(batch.rows)
        if leaves is not None:
            self._compare_leaves(batch, 0, self.scorer.predict_leaves(batch.data), leaves)
        if predictions is not None:
            self._compare_scores(self.scorer.predict(batch.data), predictions)


class OnnxBackEnd(BackEnd):
    def __init__(self, model: Model, exported: Any) -> None:
        from gbdtlr_export.onnx_export import open_session, read_description

        self._session = open_session(exported)
        description = read_description(self._session)
        is_float32 = description["dtype"] == "float32"
        tolerance = tolerances.FLOAT32_TOLERANCE if is_float32 else tolerances.ONNX_TOLERANCE
        super().__init__(model, f"ONNX {description['graph']}", tolerance)
        self._step, self._most_rows = _ONNX_ROWS, 2**62
        if description["graph"] == "one_hot":
            self._step = min(_ONNX_ROWS, max(1, _ONE_HOT_CELLS // model.forest.leaf_count))
            self._most_rows = max(1, _ALL_ONE_HOT_CELLS // model.forest.leaf_count)

    def check(self, batch: Batch, answer: Answer) -> None:
        from gbdtlr_export.onnx_export import onnx_feed

        leaves, predictions = answer
        count = min(len(batch.rows), self._most_rows - self._rows)
        self._rows += count
        feed = onnx_feed(self._session, batch.data)
        names = [output.name for output in self._session.get_outputs()]
        for start, stop in batch_bounds(count, self._step):
            part = {name: values[start:stop] for name, values in feed.items()}
            outputs = dict(zip(names, self._session.run(names, part), strict=True))
            if leaves is not None and "leaves" in outputs:
                self._compare_leaves(batch, start, outputs["leaves"], leaves[start:stop])
            if predictions is not None:
                self._compare_scores(outputs["prediction"], predictions[start:stop])


class NativeBackEnd(BackEnd):
    """Every set of the library's kernels that this processor runs."""

    def __init__(self, model: Model, library: Library) -> None:
        super().__init__(model, "Native", tolerances.SCORER_TOLERANCE)
        self._library, self._encoder = library, Encoder(model.schema)

    def check(self, batch: Batch, answer: Answer) -> None:
        if answer.predictions is not None:
            self._rows += len(batch.rows)
            for found in self._library.predict(self._encoder.bind(batch.data)).values():
                self._compare_scores(found, answer.predictions)


def onnx_back_ends(model: Model, notes: set[str]) -> list[BackEnd]:
    """A back end for each graph that is practical. Adds a note on each other one."""
    from gbdtlr_export.onnx_export import to_onnx

    back_ends: list[BackEnd] = []
    graph: Any
    for graph, most in _MOST_LEAVES.items():
        if model.forest.leaf_count > most:
            notes.add(f"ONNX {graph} was left out: the model has over {most:,} leaves.")
            continue
        try:
            back_ends.append(OnnxBackEnd(model, to_onnx(model, graph=graph)))
        except UnsupportedError as error:
            notes.add(f"ONNX {graph} was left out. {error}")
    return back_ends


def _parting_split(model: Model, tree: int, leaf_ids: tuple[int, int]) -> int:
    """The split that has one of two leaves on each side; -1 if the tree lacks either leaf."""
    forest = model.forest
    start, end = forest.leaf_offsets[tree : tree + 2]
    leaves = start + np.flatnonzero(np.isin(forest.leaf_ids[start:end], leaf_ids))
    if len(leaves) < 2:
        return -1
    first, middle, last = forest.spans
    one, other = leaves[:2]
    return int(((first <= one) & (one < middle) & (middle <= other) & (other < last)).argmax())


def _test_at(model: Model, split: int, batch: Batch, row: int) -> tuple[str, Any, float | None]:
    """A split's column, a row's value in it, and its threshold."""
    feature = model.forest.feature_of(split)
    name = model.extended_names[feature.column]
    value = model.extend(batch.rows[row : row + 1]).item(feature.column)
    if np.isnan(value):
        value = None
    elif feature.column < len(model.schema.columns):
        value = Encoder(model.schema).bind(batch.data).values(feature.column).item(row)
    return name, value, None if feature.is_categorical else float(model.forest.threshold[split])
