"""The oracle for a `GBDTLRClassifier`, whose own predictions are not independent of ours."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from gbdtlr_export.errors import InputError
from gbdtlr_export.importers import Source, adopt_as_converted
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.lazy import lazy
from gbdtlr_export.measures.tolerances import SCORER_TOLERANCE, largest_error
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.parity import plain_evaluator
from gbdtlr_export.parity.oracles import Answer, Oracle, Refused, ask_library


class ClassifierOracle(Oracle):
    """Takes leaves from the library, and reads the data and adds the terms by `plain_evaluator`.

    The estimator's own `predict_proba`, which runs the fitted regression, must agree with that.
    `model` is the estimator's `to_model()`.
    """

    def __init__(self, estimator: Any, model: Model) -> None:
        super().__init__(type(estimator).__name__, model.schema)
        self._estimator, self._model, self._encoder = estimator, model, Encoder(model.schema)

    def leaves(self, data: Any) -> Array:
        return np.asarray(self._estimator.apply(data))

    def answer(self, data: Any) -> Answer:
        return self._answer(data, self.leaves(data))

    def answer_untouched(self, X: Any, rows: int) -> Answer:
        """Trees that the estimator trained have only seen its codes. Adopted ones can take `X`."""
        if isinstance(self._estimator.trees, FrozenEstimator):
            try:
                leaves = ask_library(self._adopted_trees.library_leaves, X, rows)
                return self._answer(X, leaves.astype(np.int32))
            except (Refused, InputError) as error:
                self.notes.add(f"The library got the given rows through the estimator ({error}).")
        return self.answer(X)

    def _answer(self, data: Any, leaves: Array) -> Answer:
        predictions = plain_evaluator.predict(self._model, leaves, self._read(data))
        own = self._estimator.predict_proba(data)[:, -self._model.outputs :]
        if largest_error(own, predictions) > SCORER_TOLERANCE:
            self.problems.add(
                "The estimator's predict_proba is not the sum of its weights for the library's "
                "leaves and its terms."
            )
        return Answer(leaves, predictions)

    def _read(self, data: Any) -> Array:
        """Encoded rows, by the plain reading of each column that has one."""
        rows = np.array(self._encoder.encode(data), np.float64)
        matrix = plain_evaluator.read_matrix(self.schema, data)
        if matrix is not None and np.array_equal(rows, matrix, equal_nan=True):
            return rows
        columns = plain_evaluator.read_columns(self.schema, data)
        for name, ours, second in zip(self.schema.names, rows.T, columns, strict=True):
            if second is None or len(second) != len(ours):
                self.notes.add(
                    "Some given columns are not plain numbers or text in an array, a frame, a "
                    "dict or a list, so how they were read was not checked."
                )
            elif not np.array_equal(ours, second, equal_nan=True):
                self.problems.add(f"The values of column {name!r} were not read as they stand.")
                ours[:] = second
        return rows

    @lazy
    def _adopted_trees(self) -> Source:
        return adopt_as_converted(self._estimator.trees_, self._model)
