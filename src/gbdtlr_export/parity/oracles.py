"""What a model is held against: its library, or the reference evaluator."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from gbdtlr_export.importers import Source
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.model import Model, Schema, reference
from gbdtlr_export.model.arrays import Array

# By which polars and Arrow tables, and sparse matrices, take a form that every library reads.
_OWN_CONVERSIONS = ("to_pandas", "toarray")


class Answer(NamedTuple):
    """The (rows, trees) leaf ids and the predictions that the back ends must give, where known."""

    leaves: Array | None
    predictions: Array | None


class Refused(Exception):
    """The library did not take the caller's rows in the form in which they came."""


class Oracle(ABC):
    """The right answers. `leaves` and `answer` take data in any form that a `Scorer` does.

    Attributes
    ----------
    sums_in_float32, scores_missing
        As in `Source`.
    problems, notes
        Lines for the report, gathered during a comparison.
    """

    sums_in_float32 = False
    scores_missing = True

    def __init__(self, name: str, schema: Schema) -> None:
        self.name, self.schema = name, schema
        self.problems: set[str] = set()
        self.notes: set[str] = set()

    @abstractmethod
    def leaves(self, data: Any) -> Array: ...

    @abstractmethod
    def answer(self, data: Any) -> Answer: ...

    def answer_untouched(self, X: Any, rows: int) -> Answer:
        """The answer for the caller's own `X`, which a library must get just as it is."""
        return self.answer(X)


class LibraryOracle(Oracle):
    def __init__(self, source: Source, given: Any) -> None:
        super().__init__(
            type(given).__name__ if source.is_live else "the model file", source.schema
        )
        self._source = source
        self.sums_in_float32, self.scores_missing = source.sums_in_float32, source.scores_missing

    def leaves(self, data: Any) -> Array:
        return self._source.leaves(data)

    def answer(self, data: Any) -> Answer:
        return Answer(self._source.leaves(data), self._source.predict(data))

    def answer_untouched(self, X: Any, rows: int) -> Answer:
        """If the library refuses the container, that may convert itself. Our code never does."""
        try:
            return self._library_answer(X, rows)
        except Refused as refused:
            method = next((name for name in _OWN_CONVERSIONS if hasattr(X, name)), None)
            if method is None:
                raise
            try:
                answer = self._library_answer(getattr(X, method)(), rows)
            except (Refused, ImportError):
                raise refused from None
            self.notes.add(f"The library refused the given rows, and got their `{method}()`.")
            return answer

    def _library_answer(self, X: Any, rows: int) -> Answer:
        predictions = ask_library(self._source.library_predict, X, rows)
        leaves = ask_library(self._source.library_leaves, X, rows)
        return Answer(leaves.astype(np.int32), predictions.astype(np.float64))


class ReferenceOracle(Oracle):
    def __init__(self, model: Model) -> None:
        super().__init__("the reference evaluator", model.schema)
        self._model, self._encoder = model, Encoder(model.schema)

    def leaves(self, data: Any) -> Array:
        return reference.predict_leaves(self._model, self._encoder.encode(data))

    def answer(self, data: Any) -> Answer:
        return Answer(self.leaves(data), reference.predict(self._model, self._encoder.encode(data)))


def ask_library(method: Any, X: Any, rows: int) -> Array:
    """(rows, any): what a library gives for `X`."""
    try:
        return np.reshape(method(X), (rows, -1))
    except Exception as error:  # Each library has errors of its own, with no closer base.
        cause = str(error).strip().partition("\n")[0][:200]
        raise Refused(f"{type(error).__name__}: {cause}") from error
