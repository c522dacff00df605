"""The `Source` for a `GBDTLRClassifier` that is inside a pipeline or a calibrated classifier."""

from typing import Any

import numpy as np

from gbdtlr_export.importers.source import Source, wrapper_predict
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array


class EstimatorSource(Source):
    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator
        self._whole: Model = estimator.to_model()
        whole = self._whole
        self.schema, self.tables, self.forest = whole.schema, whole.tables, whole.forest
        self.extra_trees = whole.extra_trees
        self.has_numeric_terms = bool(whole.regression.numeric_terms)

    def to_model(self) -> Model:
        return self._whole

    def library_leaves(self, X: Any) -> Array:
        return np.asarray(self._estimator.apply(X))

    def library_predict(self, X: Any) -> Array:
        return wrapper_predict(self._estimator, X, self._whole.outputs)

    def _library_input(self, rows: Array) -> Any:
        return rows if self.schema.is_numeric else self._encoder.decode(rows)
