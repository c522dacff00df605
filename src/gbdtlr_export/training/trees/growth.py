"""Growing trees, and choosing the number that they see for each category."""

from dataclasses import dataclass, replace

import numpy as np

from gbdtlr_export.importers import adopt
from gbdtlr_export.model import Feature, Recoding, Schema
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.data.sparse_values import SparseValues, Values
from gbdtlr_export.training.linear.column_blocks import Levels
from gbdtlr_export.training.trees.defaults import limits_for_counted_rows
from gbdtlr_export.training.trees.fitted_trees import Trees, View
from gbdtlr_export.training.trees.libraries import Library
from gbdtlr_export.training.trees.target_statistics import TargetStatistics, split_by_fold

_FEW_CATEGORIES = 32
MOST_CATEGORIES_FOR_STATISTICS = 4096


@dataclass(frozen=True)
class Recipe:
    """How to grow trees.

    Attributes
    ----------
    is_default
        Whether the estimator is ours to tune, rather than the user's.
    prefers_statistics
        Whether a column of many categories is shown as target statistics even where the library
        could split it into sets, which overfits when most categories are rare. The exported split
        lists about half of the vocabulary, so the largest columns are then left to the regression.
    """

    library: Library
    schema: Schema
    seed: int
    is_default: bool = False
    prefers_statistics: bool = False

    @property
    def can_use_statistics(self) -> bool:
        return self._native_columns != replace(self, prefers_statistics=True)._native_columns

    def prepare(self, rows: Rows) -> Rows:
        """The rows to grow on. For target statistics, counted rows are cut up by fold."""
        needs_pieces = rows.is_divisible and self._statistic_columns(rows)
        return split_by_fold(rows, self.seed) if needs_pieces else rows

    def grow(self, train: Rows, held: Rows | None = None) -> Trees:
        """`held` serves only to stop early."""
        train, library = self.prepare(train), self.library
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
        native, schema = self._native_columns, self.schema
        if view.columns is not None:
            native = np.flatnonzero(np.isin(view.columns, native)).tolist()
            schema = replace(schema, columns=tuple(schema.columns[at] for at in view.columns))
        fitted = library.fit(train, stops_on, native, schema)
        took_sparse = isinstance(shown, SparseValues) and library.takes_sparse
        return Trees(fitted, adopt(fitted), view, library.input_of if took_sparse else None)

    def training_blocks(self, trees: Trees, train: Rows) -> list[Levels]:
        """The leaves that these rows reached while the trees were grown on them."""
        return trees.blocks(self._show(train)[1], shown=True)

    def _show(self, train: Rows) -> tuple[View, Values]:
        by_statistics, recodings, shown = self._statistic_columns(train), {}, train.values
        fills_missing = not self.library.takes_missing(shown)
        if not self.schema.is_numeric:
            shown = shown.copy(order="F")
        statistics = TargetStatistics(train, self.seed)
        for at, column in enumerate(self.schema.columns):
            if column.kind != "numeric":
                feature = Feature.of_vocabulary(at, len(column.vocabulary))
                slots, numbers = feature.slots(shown[:, at]), np.arange(feature.size + 2.0)
                if self.prefers_statistics and feature.size > MOST_CATEGORIES_FOR_STATISTICS:
                    numbers[:] = shown[:, at] = 0
                elif at in by_statistics:
                    numbers, shown[:, at] = statistics.of(slots, len(numbers))
                else:
                    shown[:, at] = slots
                recodings[at] = Recoding(feature, numbers)
        view = View(recodings, fills_missing, self._columns_to_show(train))
        return view, view.finish(shown)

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
        many = {at for at, size in enumerate(sizes) if size > 2 and rows.outputs == 1}
        return many.difference(self._native_columns)

    @property
    def _native_columns(self) -> list[int]:
        most = _FEW_CATEGORIES if self.prefers_statistics else np.inf
        columns = self.library.native_columns(self.schema)
        return [at for at in columns if len(self.schema.columns[at].vocabulary) <= most]
