"""Rows with the user's own scores, against which a layout is tested."""

from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.measures.tolerances import FLOAT32_TOLERANCE, largest_error
from gbdtlr_export.model import reference
from gbdtlr_export.model.keyed_tables import extend
from gbdtlr_export.profiles.examples import ExampleRows
from gbdtlr_export.training.linear.design import Design, without_names
from gbdtlr_export.training.trees.fitted_trees import Trees

_FEWEST_DISTINCT_SCORES = 3  # fewer could match a wrong layout by chance


class Evidence:
    def __init__(self, trees: Trees, linear: Any, example: ExampleRows | None, scores: Any) -> None:
        if example is None:
            raise InputError("`scores` need their rows. Pass those as `example`.")
        self._linear, classes = without_names(linear), len(linear.classes_)
        self._rows = np.asarray(example.encoded, np.float64)
        self._leaves = reference.reached_leaves(
            trees.forest, extend(self._rows, trees.source.tables)
        )
        advice = "Give the regression's `predict_proba` for each row of `example`."
        try:
            self._scores = np.column_stack([np.asarray(scores, np.float64)])
        except (TypeError, ValueError):
            raise InputError(f"`scores` are not numbers. {advice}") from None
        shapes = [(len(self._rows), width) for width in (classes, 1 if classes == 2 else classes)]
        if self._scores.shape not in shapes or not len(self._rows):
            raise InputError(
                f"`scores` have the shape {np.shape(scores)}, for {len(self._rows):,} rows and "
                f"{classes} classes. {advice}"
            )
        if not ((self._scores >= 0) & (self._scores <= 1)).all():
            raise InputError(f"`scores` are not probabilities. {advice}")

    @property
    def is_varied(self) -> bool:
        """Whether the scores are enough to find a layout, and not only to confirm one."""
        return len(np.unique(self._scores, axis=0)) >= _FEWEST_DISTINCT_SCORES

    def error(self, design: Design) -> float:
        """The largest difference between the scores and those that this design gives."""
        found = self._linear.predict_proba(design.matrix(self._leaves, self._rows))
        return largest_error(found[:, -self._scores.shape[1] :], self._scores)

    def agrees_with(self, design: Design) -> bool:
        return self.error(design) <= FLOAT32_TOLERANCE
