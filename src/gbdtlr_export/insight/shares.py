"""How often each column is missing, or holds a category that the model does not know."""

from collections import defaultdict
from typing import Any

import numpy as np

from gbdtlr_export.insight.text import Report, json_ready, percent, table
from gbdtlr_export.model import UNSEEN, Feature, Model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.metrics import ratio


class ColumnShares(Report):
    """Counts missing and unseen values over any number of batches.

    It prints the columns that have either, unseen first, and prints nothing if there are none.
    """

    def __init__(self, model: Model) -> None:
        columns = model.schema.columns
        self.rows = 0
        self._names = model.feature_names
        self._missing = np.zeros(len(columns), np.int64)
        self._unseen = np.zeros(len(columns), np.int64)
        self._categorical = [at for at, column in enumerate(columns) if column.kind != "numeric"]
        self._coded: dict[int, list[Feature]] = defaultdict(list)
        for feature in model.forest.features + model.regression.category_terms:
            if feature.rule == "intervals":
                self._coded[feature.column].append(feature)

    def update(self, rows: Array) -> Array:
        """Count these encoded rows, and return which of them have an unseen category."""
        self.rows += len(rows)
        # Counting a contiguous run of flags is several times faster than summing along an axis.
        self._missing += list(map(np.count_nonzero, np.ascontiguousarray(np.isnan(rows).T)))
        has_unseen = np.zeros(len(rows), bool)
        for at in (*self._categorical, *self._coded):
            unseen = self._is_unseen(at, rows[:, at])
            self._unseen[at] += np.count_nonzero(unseen)
            has_unseen |= unseen
        return has_unseen

    def to_dict(self) -> dict[str, Any]:
        """Each column's name, with its "missing" and "unseen" share."""
        shares = {name: {"missing": m, "unseen": u} for name, m, u in self._shares()}
        return dict(json_ready(shares))

    def __str__(self) -> str:
        shares = sorted(self._shares(), key=lambda column: (-column[2], -column[1]))
        rows = [(name, percent(m), percent(u)) for name, m, u in shares if m > 0 or u > 0]
        return table(("Column", "missing", "unseen"), rows) if rows else ""

    def _is_unseen(self, position: int, values: Array) -> Array:
        if position not in self._coded:
            return np.equal(values, UNSEEN)
        codes = values.astype(np.float64)
        return np.all([each.slots(codes) == each.size for each in self._coded[position]], axis=0)

    def _shares(self) -> list[tuple[str, float, float]]:
        counts = zip(self._names, self._missing.tolist(), self._unseen.tolist(), strict=True)
        return [(name, ratio(m, self.rows), ratio(u, self.rows)) for name, m, u in counts]
