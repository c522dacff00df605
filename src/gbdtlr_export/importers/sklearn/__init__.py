"""scikit-learn: gradient boosting of both kinds, forests, and single trees."""

from typing import Any

from sklearn import ensemble, tree

from gbdtlr_export.importers.sklearn.decision_trees import (
    ForestSource,
    GradientBoostingSource,
    takes_missing,
)
from gbdtlr_export.importers.sklearn.histogram_boosting import HistogramBoostingSource
from gbdtlr_export.importers.sklearn.sklearn_source import SklearnSource

__all__ = ["reader_for", "takes_missing"]

_READERS: dict[str, type[SklearnSource]] = {
    "HistGradientBoosting": HistogramBoostingSource,
    "GradientBoosting": GradientBoostingSource,
    "RandomForest": ForestSource,
    "ExtraTrees": ForestSource,
}


def reader_for(estimator: Any) -> type[SklearnSource] | None:
    """The kind of source that reads this estimator, if any does."""
    for family, reader in _READERS.items():
        kinds = tuple(getattr(ensemble, family + task) for task in ("Classifier", "Regressor"))
        if isinstance(estimator, kinds):
            return reader
    others = ensemble.RandomTreesEmbedding, tree.DecisionTreeClassifier, tree.DecisionTreeRegressor
    return ForestSource if isinstance(estimator, others) else None
