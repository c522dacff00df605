"""From the model of a pipeline's last step to one that reads the pipeline's raw columns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from gbdtlr_export.importers.pipelines.raw_columns import RawColumn
from gbdtlr_export.importers.pipelines.slots import Shown, Slotter
from gbdtlr_export.importers.pipelines.splits import Splits, levels_of
from gbdtlr_export.importers.pipelines.terms import Terms
from gbdtlr_export.importers.pipelines.traces import Trace, applied
from gbdtlr_export.model import (
    MISSING,
    UNSEEN,
    Feature,
    Forest,
    KeyedTable,
    Model,
    NumericTerm,
    Part,
    Schema,
    table_columns,
)
from gbdtlr_export.model.arrays import Array, grouped
from gbdtlr_export.model.credited_columns import merged_credit

# With more categories than this, a number for each is smaller than a set for each split.
_FEW_CATEGORIES = 255


class Folding:
    """The last step's tables and forest on the raw `columns`, given a trace for each of its own.

    Attributes
    ----------
    tables
        The last step's, and then those that hold the numbers of large encodings.
    """

    def __init__(
        self,
        columns: Mapping[int, RawColumn],
        traces: Sequence[Trace],
        tables: Sequence[KeyedTable],
        forest: Forest,
    ) -> None:
        self._columns, self._traces, self._slotter = columns, traces, Slotter(columns)
        self._old_forest = forest
        self.tables: list[KeyedTable] = []
        # Where each derived column now is or, for a key's position, what it shows.
        self._derived: dict[int, int | Shown] = {}
        for table, start in zip(tables, table_columns(len(traces), tables).tolist(), strict=False):
            self._carry(table, start)
        splits = Splits(forest)
        for feature, own in zip(
            forest.features, grouped(forest.feature, len(forest.features)), strict=True
        ):
            if len(own):
                self._fold_splits(splits, feature, own)
        self.forest, self._old_leaves = splits.build()

    def model(self, last: Model, schema: Schema) -> Model:
        """The last step's model, on the raw columns."""
        terms, names = self._terms(last), last.feature_names
        signs = {names.index(name): s for name, s in last.metadata.get("monotone", {}).items()}
        regression, calibration = terms.build(self._old_leaves), last.calibration
        if calibration and regression.term_columns:  # which move the one calibrator's bias
            moved = replace(calibration.calibrators[0], bias=regression.bias)
            calibration = replace(calibration, calibrators=(moved,))
        return replace(
            last,
            schema=schema,
            tables=tuple(self.tables),
            forest=replace(self.forest, leaf_counts=last.forest.leaf_counts[self._old_leaves]),
            regression=regression,
            calibration=calibration,
            # Even if empty, or `refit` would apply the last step's parameter by position.
            metadata=last.metadata | {"monotone": self._monotone(signs)},
            sections=terms.sections() | merged_credit([last]),
        )

    def _terms(self, last: Model) -> Terms:
        terms, old = Terms(last), last.regression
        every: list[Feature | NumericTerm] = [*old.category_terms, *old.numeric_terms]
        for term, bounds in zip(every, pairwise(old.term_rows.tolist()), strict=True):
            rows, place = slice(*bounds), self._place(term.column)
            if isinstance(term, Feature):
                terms.as_categories(term, rows, self._shown(term))
            elif place is not None:
                terms.keep(replace(term, column=place), rows)
            elif self._is_stepwise(trace := self._traces[term.column]):
                terms.as_categories(term, rows, self._slotter.shown(trace))
            else:
                terms.as_line(term, rows, trace, self._columns[trace.column])
        return terms

    def _monotone(self, signs: Mapping[int, int]) -> dict[str, int]:
        """The constraints on the last step's columns that also hold for a raw one."""
        uses, found = Counter(trace.column for trace in self._traces), {}
        for at, sign in signs.items():
            trace = self._traces[at]
            has_exceptions = any(v == v for each in trace.operations for v in each.exceptions)
            if uses[trace.column] == 1 and not (has_exceptions or trace.up_to_lookup):
                low, high = applied(trace.operations, np.array([-np.inf, np.inf]))
                found[self._columns[trace.column].column.name] = sign if low < high else -sign
        return found

    def _fold_splits(self, splits: Splits, feature: Feature, own: Array) -> None:
        if (place := self._place(feature.column)) is not None:
            splits.move(own, replace(feature, column=place))
            return
        if not feature.is_categorical:
            trace = self._traces[feature.column]
            if not self._slotter.is_categorical(trace):
                own = splits.as_thresholds(own, trace, self._columns[trace.column])
                if len(own):
                    levels = levels_of(feature, self._old_forest.threshold[own])
                    splits.as_sets(own, self._slotter.shown(trace, levels))
                return
        shown = self._shown(feature)
        if len(shown.slots) <= _FEW_CATEGORIES or feature.column >= len(self._traces):
            splits.as_sets(own, shown)
            return
        values, groups = np.unique(shown.by_slot(), return_inverse=True)
        if feature.is_categorical and 2 * len(values) > len(groups):  # Its sets are small as it is.
            splits.as_sets(own, shown)
            return
        keys, numbers = np.arange(len(values))[:, None], np.append(values, MISSING)[:, None]
        start = self._add(KeyedTable((Part(shown.feature, groups),), keys, numbers, ("encoded",)))
        if feature.is_categorical:
            positions = Feature.of_vocabulary(start, len(values))
            splits.as_sets(own, Shown.of_all(positions, np.append(numbers, MISSING)))
        else:
            splits.move(own, replace(feature, column=start + 1))

    def _carry(self, table: KeyedTable, old_start: int) -> None:
        """Key a table on raw columns. The keys that no raw row can have are left out."""
        parts, digits = [], []
        for part, old_digits in zip(table.parts, table.keys.T, strict=True):
            shown = self._shown(part.feature)
            possible, groups = np.unique(part.digits(shown.by_slot()), return_inverse=True)
            is_plain = np.array_equal(groups, np.arange(len(groups)))
            parts.append(Part(shown.feature, None if is_plain else groups))
            renumbered = np.full(part.size, -1)
            renumbered[possible] = np.arange(len(possible))
            digits.append(renumbered[old_digits])
        keys = np.column_stack(digits)
        kept = np.flatnonzero((keys >= 0).all(axis=1))
        numbers = table.numbers[np.append(kept, -1)]
        start = self._add(replace(table, parts=tuple(parts), keys=keys[kept], numbers=numbers))
        positions = Feature.of_vocabulary(start, len(kept))
        self._derived[old_start] = Shown.of_all(positions, np.append(kept, (UNSEEN, MISSING)))
        self._derived |= {old_start + at: start + at for at in range(1, 1 + len(table.names))}

    def _add(self, table: KeyedTable) -> int:
        """Returns the table's position column."""
        self.tables.append(table)
        return int(table_columns(len(self._columns), self.tables)[-2])

    def _place(self, column: int) -> int | None:
        """Where a column of numbers now is, if nothing has changed them."""
        if column >= len(self._traces):
            return place if isinstance(place := self._derived[column], int) else None
        trace = self._traces[column]
        return None if trace.operations else self._columns[trace.column].place

    def _shown(self, feature: Feature) -> Shown:
        """What a feature of the last step is shown."""
        if isinstance(derived := self._derived.get(feature.column), Shown):
            return derived
        return self._slotter.shown(self._traces[feature.column], levels_of(feature))

    def _is_stepwise(self, trace: Trace) -> bool:
        return self._slotter.is_categorical(trace) or any(each.outputs for each in trace.operations)
