"""Carrying a model's `TERM_SUMS` through a refit, so that they cover every row it learned from."""

import numpy as np

from gbdtlr_export.model import Model, Regression
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.baseline import TERM_SUMS, recorded_term_sums


class TermSums:
    """The sums by place. `model` is `parent` with any added terms; its `learning` ones gain ids."""

    def __init__(self, parent: Model, model: Model, learning: list[int]) -> None:
        rows, categories = model.regression.term_rows, len(model.regression.category_terms)
        self._first_term, self._learning = 1 + model.forest.tree_count, learning
        self._unseen = rows[1:][learning] - 2
        self._sums, self._rows = np.zeros(rows[-1]), 0
        if (known := recorded_term_sums(parent)) is not None:
            added = rows[len(parent.regression.category_terms)]
            self._sums[np.r_[0, rows[0] : added, rows[categories] : rows[-1]]] = known
        self._known_totals = _category_totals(self._sums, model.regression)

    def add(self, places: Array, factors: Array, entries: Array, counted: Array) -> None:
        """Count some rows of a `Regression.design`. `entries` are those of `LearnedIds.place`."""
        places, factors = places[counted, self._first_term :], factors[counted, self._first_term :]
        if (room := places.max(initial=0) + 1) > len(self._sums):
            self._sums = np.pad(self._sums, (0, room + room // 8 - len(self._sums)))
        # A new id may take the place of one that left, whose rows then count no longer.
        are_new = (entries[counted] >= 0) & (places[:, self._learning] != self._unseen)
        for term, is_new in zip(self._learning, are_new.T, strict=True):
            if len(arrivals := np.flatnonzero(is_new)[::-1]):
                taken, last = np.unique(places[arrivals, term], return_index=True)
                at = taken.searchsorted(places[:, term]).clip(max=len(taken) - 1)
                is_early = np.arange(len(places)) < arrivals[last][at]
                factors[is_early & (taken[at] == places[:, term]), term] = self._sums[taken] = 0
        np.add.at(self._sums, places.ravel(), factors.ravel())
        self._rows += len(places)

    def sections(self, order: Array, regression: Regression) -> dict[str, Array]:
        """For the final `regression`, whose weights are those at the places `order`."""
        rows = regression.term_rows
        if len(rows) == 1:
            return {}
        # In a term that learns no ids, new ones copy the place of "unseen", which follows them.
        own = len(order) - 1 - np.unique(order[::-1], return_index=True)[1]
        sums = np.zeros(len(order))
        sums[own] = self._sums[order[own]]
        # The rows of the ids that left are now unseen.
        lost = self._known_totals + self._rows - _category_totals(sums, regression)
        sums[rows[1 : 1 + len(lost)] - 2] += lost
        return {TERM_SUMS: np.append(sums[0] + self._rows, sums[rows[0] :])}


def _category_totals(sums: Array, regression: Regression) -> Array:
    rows = regression.term_rows[: len(regression.category_terms) + 1]
    return np.add.reduceat(sums[: rows[-1]], rows[:-1])
