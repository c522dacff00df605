"""The regression of a `GBDTLRClassifier`, restated on raw columns."""

from dataclasses import replace

import numpy as np

from gbdtlr_export.importers.pipelines.cells import are_exceptions, cells_of, intervals_of
from gbdtlr_export.importers.pipelines.raw_columns import RawColumn
from gbdtlr_export.importers.pipelines.slots import Shown
from gbdtlr_export.importers.pipelines.traces import Trace, applied
from gbdtlr_export.model import Feature, Model, NumericTerm, Regression
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.baseline import TERM_SUMS, mean_factors, recorded_term_sums


class Terms:
    """A regression whose terms are restated one at a time, each given by its `rows` of weights.

    All that one categorical feature decides, such as its one-hot columns, becomes one term. How
    many training rows had each slot is not known, but the term's mean is: it is moved to the bias,
    so that contributions are still measured from it.
    """

    def __init__(self, model: Model) -> None:
        self._old = regression = model.regression
        self._bias, recorded = regression.bias.copy(), recorded_term_sums(model)
        self._count = 1.0 if recorded is None else recorded[0]
        self._means = np.append(np.zeros(regression.term_rows[0]), mean_factors(model))
        self._number_means: list[Array] = []
        squares = regression.gradient_squares
        self._squares = np.zeros_like(regression.weights) if squares is None else squares
        # Each term's weights and sums of squared gradients. `_shared` adds to every slot.
        self._categories: dict[Feature, Array] = {}
        self._shared: dict[Feature, Array] = {}
        self._numbers: list[tuple[NumericTerm, Array]] = []

    def keep(self, term: NumericTerm, rows: slice) -> None:
        self._numbers.append((term, np.array([self._old.weights[rows], self._squares[rows]])))
        self._number_means.append(self._means[rows])

    def as_categories(self, term: Feature | NumericTerm, rows: slice, shown: Shown) -> None:
        added, squares = self._added(term, rows, shown.values)
        own = self._category_term(shown.feature)
        own[0, shown.slots] += added[:-1] - added[-1]
        own[1, shown.slots] = np.maximum(own[1, shown.slots], squares[:-1])
        mean = self._means[rows] @ self._old.weights[rows]
        self._shared[shown.feature] += added[-1] - mean
        self._bias += mean
        if len(shown.slots) > shown.feature.size:  # so that only the unseen slot is not listed
            own[1, -2] = np.maximum(own[1, -2], squares[-1])

    def as_line(self, term: NumericTerm, rows: slice, trace: Trace, raw: RawColumn) -> None:
        """Scalers keep a line straight, so only its ends, its center and its scale move."""
        straight = [operation for operation in trace.operations if not operation.exceptions]
        reach = np.sort(applied(straight, np.array([-np.inf, np.inf]))).clip(term.low, term.high)
        ends = cells_of(straight, [reach[0], np.nextafter(reach[1], -np.inf)])
        middle = cells_of(straight, [np.clip(term.center, *reach)])[0]
        low, high = ends[0], intervals_of(ends)[-1, 0]
        points = np.array([low, high, np.clip(middle, low, high)])
        first, last, offset = term.standardize(applied(straight, points))
        slope = (last - first) / (high - low)
        line = NumericTerm(raw.place, low, high, points[2], 1 / abs(slope))

        weight = self._old.weights[rows][0]
        self._bias += offset * weight
        if_missing = self._added(term, rows, applied(trace.operations, raw.missing))[0][0]
        weights = np.sign(slope) * weight, if_missing - offset * weight
        self._numbers.append((line, np.array([weights, self._squares[rows]])))
        value, missing = self._means[rows]
        self._number_means.append(
            np.array([np.sign(slope) * (value - offset * (1 - missing)), missing])
        )

        # The numbers that an imputer replaces are off the line.
        ends = cells_of(trace.operations)
        if (are_off := are_exceptions(trace.operations, ends)).any():
            wanted = self._added(term, rows, applied(trace.operations, ends[are_off]))[0]
            given = np.outer(np.sign(slope) * line.standardize(ends[are_off]) + offset, weight)
            feature = Feature.of_intervals(raw.place, intervals_of(ends))
            self._category_term(feature)[0, np.flatnonzero(are_off)] = wanted - given

    def build(self, leaves: Array) -> Regression:
        """`leaves` are the old numbers of the forest's leaves."""
        old = self._old
        if (
            boosted := old.boosted
        ):  # whose leaves stay in their trees, and so serve the same outputs
            return replace(old, boosted=replace(boosted, values=boosted.values[leaves]))
        for feature, own in self._categories.items():
            own[0] += self._shared[feature]
        start = np.array([old.weights, self._squares])[:, np.append(0, 1 + leaves)]
        start[0, 0] = self._bias
        parts = [start, *self._categories.values(), *(own for _, own in self._numbers)]
        weights, squares = np.concatenate(parts, axis=1)
        return Regression(
            weights,
            tuple(self._categories),
            tuple(term for term, _ in self._numbers),
            None if old.gradient_squares is None else squares,
        )

    def sections(self) -> dict[str, Array]:
        if not (self._categories or self._numbers):
            return {}
        slots = np.zeros(sum(feature.size + 2 for feature in self._categories))
        return {TERM_SUMS: self._count * np.concatenate(([1], slots, *self._number_means))}

    def _category_term(self, feature: Feature) -> Array:
        if feature not in self._categories:
            self._categories[feature] = np.zeros((2, feature.size + 2, self._old.outputs))
            self._shared[feature] = np.zeros(self._old.outputs)
        return self._categories[feature]

    def _added(
        self, term: Feature | NumericTerm, rows: slice, values: Array
    ) -> tuple[Array, Array]:
        """(values, outputs): what an old term adds, and its weights' gradient sums."""
        values, factors = values.astype(np.float64), np.ones(len(values))
        if isinstance(term, Feature):
            places = term.slots(values)
        else:
            places = np.isnan(values).astype(np.int64)
            factors = np.where(places, 1.0, term.standardize(values))
        return factors[:, None] * self._old.weights[rows][places], self._squares[rows][places]
