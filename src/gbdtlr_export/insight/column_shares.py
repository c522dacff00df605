"""How often each column is missing, or holds a category that the model does not know."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from gbdtlr_export.insight.text import Report, aligned, percent
from gbdtlr_export.measures.json_data import json_ready
from gbdtlr_export.measures.metrics import ratio
from gbdtlr_export.model import UNSEEN, Feature, Model
from gbdtlr_export.model.arrays import Array

_LARGEST_DIRECT_CODE = 1 << 20


class ColumnShares(Report):
    """Counts missing and unseen values over any number of batches.

    It prints the columns that have either, unseen first, and prints nothing if there are none.
    """

    def __init__(self, model: Model) -> None:
        columns = model.schema.columns
        self.rows, self._total = 0, 0.0
        self._names = model.feature_names
        self._missing = np.zeros(len(columns))
        self._unseen = np.zeros(len(columns))
        self._unseen_tests: dict[int, list[Callable[[Array], Array]]] = {
            at: [partial(np.equal, UNSEEN)] for at, c in enumerate(columns) if c.kind != "numeric"
        }
        for feature in model.features:
            if feature.rule == "intervals":
                by_code = feature.code_slots(_LARGEST_DIRECT_CODE).slots == feature.size
                tests = self._unseen_tests.setdefault(feature.column, [])
                tests.append(partial(_are_unseen, feature, by_code))

    def update(self, rows: Array, repeats: Array | None = None) -> Array:
        """Count these encoded rows, and return which of them have an unseen category.

        `repeats` is how many rows of a full log each row of a sampled one stands for.
        """
        count: Any = np.count_nonzero if repeats is None else repeats.dot
        self._total += len(rows) if repeats is None else float(repeats.sum())
        self.rows += len(rows)
        # Counting a contiguous run of flags is several times faster than summing along an axis.
        self._missing += list(map(count, np.ascontiguousarray(np.isnan(rows).T)))
        has_unseen = np.zeros(len(rows), bool)
        for at, tests in self._unseen_tests.items():
            # A code that `refit` has learned is known to a term, though not to the trees.
            unseen = reduce(np.logical_and, (are_unseen(rows[:, at]) for are_unseen in tests))
            self._unseen[at] += count(unseen)
            has_unseen |= unseen
        return has_unseen

    def to_dict(self) -> dict[str, Any]:
        """Each column's name, with its "missing" and "unseen" share."""
        shares = {name: {"missing": m, "unseen": u} for name, m, u in self._shares()}
        return dict(json_ready(shares))

    def __str__(self) -> str:
        shares = sorted(self._shares(), key=lambda column: (-column[2], -column[1]))
        rows = [(name, percent(m), percent(u)) for name, m, u in shares if m > 0 or u > 0]
        return aligned(("Column", "missing", "unseen"), rows) if rows else ""

    def _shares(self) -> list[tuple[str, float, float]]:
        counts = zip(self._names, self._missing.tolist(), self._unseen.tolist(), strict=True)
        return [(name, ratio(m, self._total), ratio(u, self._total)) for name, m, u in counts]


def _are_unseen(feature: Feature, by_code: Array, values: Array) -> Array:
    """For numbers used as categories. Whole codes index `by_code`, which beats a search."""
    codes = np.fmin(np.fmax(values, 0), len(by_code) - 1).astype(np.intp)
    unseen: Array = by_code[codes]
    others = np.flatnonzero(codes != values)
    unseen[others] = feature.slots(values[others].astype(np.float64)) == feature.size
    return unseen
