"""Growing trees, and choosing the number that they see for each category."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any

import numpy as np

from gbdtlr_export.importers import adopt
from gbdtlr_export.importers.catboost.catboost_source import CatBoostSource
from gbdtlr_export.model import Feature, KeyedTable, Part, Recoding, Schema
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.crosses import Cross
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.data.sparse_values import SparseValues, Values
from gbdtlr_export.training.linear.column_blocks import Levels
from gbdtlr_export.training.trees.counters import one_by_one, out_of_fold
from gbdtlr_export.training.trees.defaults import limits_for_counted_rows
from gbdtlr_export.training.trees.fitted_trees import Trees
from gbdtlr_export.training.trees.libraries import Library
from gbdtlr_export.training.trees.target_statistics import TargetStatistics, split_by_fold
from gbdtlr_export.training.trees.view import Lookup, View

_FEW_CATEGORIES = 32


@dataclass(frozen=True)
class Recipe:
    """How to grow trees.

    Attributes
    ----------
    is_default
        Whether the estimator is ours to tune, rather than the user's.
    prefers_statistics
        Whether a column of many categories is shown as target statistics even where the library
        could split it into sets, which overfits when most categories are rare.
    crosses
        Their target statistics follow the table's own columns, unless the library has counters.
    """

    library: Library
    schema: Schema
    seed: int
    is_default: bool = False
    prefers_statistics: bool = False
    crosses: tuple[Cross, ...] = ()

    def __post_init__(self) -> None:
        if self.library.has_counters:
            object.__setattr__(self, "crosses", ())

    def with_params(self, **changes: Any) -> "Recipe":
        return replace(self, library=self.library.with_params(**changes))

    def can_use_statistics(self, rows: Rows) -> bool:
        """Whether there is a choice to make between sets and statistics, and a way to make it."""
        ways = (replace(self, prefers_statistics=way) for way in (False, True))
        without, preferring = (recipe._statistic_columns(rows) for recipe in ways)
        return self.library.stops_early and without != preferring

    def prepare(self, rows: Rows) -> Rows:
        """The rows to grow on. For target statistics, counted rows are cut up by fold."""
        if self.library.has_counters and not self.schema.is_numeric:
            return one_by_one(rows)
        needs_pieces = rows.is_divisible and (self.crosses or self._statistic_columns(rows))
        return split_by_fold(rows, self.seed) if needs_pieces else rows

    def grow(self, train: Rows, held: Rows | None = None) -> Trees:
        """`held` serves only to stop early."""
        train, library = self.prepare(train), self.library
        if library.has_counters:
            return self._grow_with_counters(train, held if library.stops_early else None)
        view, shown = self._show(train)
        train = replace(train, values=shown)
        if self.is_default and train.weights is not None:
            train = replace(train, weights=train.weights / train.weights.mean())
        if self.is_default and train.counts is not None:
            limits = limits_for_counted_rows(library.estimator, len(train) / train.observations)
            library = library.with_params(**limits)
        stops_on = None
        if held is not None and library.stops_early:
            stops_on = replace(held, values=view.show(held.values))
        native, schema = self._native_columns, view.schema_shown(self.schema)
        if view.columns is not None:
            native = np.flatnonzero(np.isin(view.columns, native)).tolist()
        library = library.with_monotone(library.monotone_signs(self.schema), len(schema.columns))
        fitted = library.fit(train, stops_on, native, schema)
        took_sparse = isinstance(shown, SparseValues) and library.takes_sparse
        return Trees(fitted, adopt(fitted), view, library.input_of if took_sparse else None)

    def training_blocks(self, trees: Trees, train: Rows) -> list[Levels]:
        """The leaves that these rows reached while the trees were grown on them."""
        if not isinstance(trees.source, CatBoostSource):
            return trees.blocks(self._show(train)[1], shown=True)
        # Its own order of the rows is not saved, so folds keep their labels from them instead.
        values = self.library.input_of(train.values)
        return trees.blocks(out_of_fold(trees.source, train, values, self.seed), shown=True)

    def _grow_with_counters(self, train: Rows, held: Rows | None) -> Trees:
        """The library sees the categories themselves, so there is no view."""
        library = self.library.with_seed(self.seed)
        fitted = library.fit(train, held, self._native_columns, self.schema)
        seen = np.vstack([library.input_of(rows.values) for rows in (train, held) if rows])
        return Trees(fitted, CatBoostSource.of_trained(fitted, self.schema, seen))

    def _show(self, train: Rows) -> tuple[View, Values]:
        """The view for new rows, and these rows as it would show them without their own labels."""
        width, by_statistics = len(self.schema.columns), self._statistic_columns(train)
        statistics = TargetStatistics(train, self.seed, with_counts=self.is_default)
        recodings, lookups, numbers = {}, list[Lookup](), dict[int, Array]()
        added = count(width)

        def look_up(table: KeyedTable, fewest_uses: int = 1, replaces: Sequence[int] = ()) -> None:
            known, own = statistics.of(table.positions(train.values), table.size, fewest_uses)
            places = (*replaces, *islice(added, len(own) - len(replaces)))
            lookups.append(Lookup(replace(table, numbers=known, names=statistics.names), places))
            numbers.update(zip(places, own, strict=True))

        for at in self.schema.positions("string") + self.schema.positions("integer"):
            feature = Feature.of_vocabulary(at, len(self.schema.columns[at].vocabulary))
            every_slot = np.arange(feature.size + 2)
            if at in by_statistics and feature.size > _FEW_CATEGORIES:
                # As a set, each split would list about half of the vocabulary.
                no_numbers = np.empty((len(every_slot) + 1, 0))
                look_up(KeyedTable((Part(feature),), every_slot[:, None], no_numbers), 1, [at])
                continue
            shown, numbers[at] = every_slot * 1.0, feature.slots(train.values[:, at])
            if at in by_statistics:
                known, own = statistics.of(numbers[at], len(every_slot))
                shown, numbers[at] = known[:-1, 0], own[0]
            recodings[at] = Recoding(feature, shown)
        for cross in self.crosses:
            look_up(cross.table(train), cross.fewest_uses)
        fills_missing = not self.library.takes_missing(train.values)
        if (columns := self._columns_to_show(train)) is not None:
            columns += range(width, next(added))
        view = View(width, recodings, tuple(lookups), fills_missing, columns)
        return view, view.with_numbers(train.values, numbers)

    def _columns_to_show(self, rows: Rows) -> list[int] | None:
        """Those of a sparse matrix that can fill a leaf. LightGBM takes time over the rest too."""
        is_ours = self.is_default and not self.library.monotone_signs(self.schema)
        if not (is_ours and isinstance(rows.values, SparseValues)):
            return None
        uses = rows.sizes @ rows.values.matrix().astype(bool)
        uses[self.library.native_columns(self.schema)] = len(rows)
        fewest = min(self.library.estimator.min_child_samples, uses.max())
        return list(map(int, np.flatnonzero(uses >= fewest)))

    def _statistic_columns(self, rows: Rows) -> set[int]:
        sizes = [len(column.vocabulary) for column in self.schema.columns]
        has_rates = rows.outputs == 1 or self.is_default
        many = {at for at, size in enumerate(sizes) if size > 2 and has_rates}
        return many.difference(self._native_columns)

    @property
    def _native_columns(self) -> list[int]:
        takes_all = self.library.has_counters or not self.prefers_statistics
        most = np.inf if takes_all else _FEW_CATEGORIES
        columns = self.library.native_columns(self.schema)
        return [at for at in columns if len(self.schema.columns[at].vocabulary) <= most]
