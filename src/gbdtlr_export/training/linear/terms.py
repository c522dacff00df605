"""The row's own features, as the regression sees them beside the leaves."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gbdtlr_export.model import (
    Feature,
    Forest,
    ForestBuilder,
    KeyedTable,
    NumericTerm,
    Schema,
    Tree,
)
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.crosses import Cross
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.data.rare_categories import common_categories
from gbdtlr_export.training.data.sparse_values import SparseValues, Values
from gbdtlr_export.training.linear.column_blocks import Block, Levels, Numbers
from gbdtlr_export.training.linear.leaf_order import Signs, bin_order
from gbdtlr_export.training.linear.sparse_terms import (
    SparseTerms,
    are_worth_bins,
    choose_sparse_terms,
)

_BINS = 31  # with "missing", a tree of 32 leaves
_QUANTILES = np.concatenate(([0.005], np.linspace(0, 1, _BINS - 2)[1:-1], [0.99, 0.997]))
_NUMBERS_IN_A_BLOCK = 128


@dataclass(frozen=True)
class Terms:
    """A weight per category and per key of a cross; for a number, a slope and a weight per bin.

    Attributes
    ----------
    edges
        For each binned column, the upper ends of all bins but the last.
    counts
        For each binned column, how many training rows each bin holds, and how many are missing.
    signs
        Monotone constraints. The constrained columns come last in `numbers`.
    sparse
        The slopes of a sparse matrix's other columns, which follow `numbers` in a model.
    crosses
        The keys of each cross. Their weights follow those of `categories`.
    """

    edges: dict[int, Array] = field(default_factory=dict)
    categories: tuple[Feature, ...] = ()
    numbers: tuple[NumericTerm, ...] = ()
    counts: dict[int, Array] = field(default_factory=dict)
    signs: Signs = field(default_factory=dict)
    sparse: SparseTerms | None = None
    crosses: tuple[KeyedTable, ...] = ()

    @property
    def size(self) -> int:
        """How many weights the terms have."""
        levels = [*map(len, self.edges.values()), *(term.size for term in self.categories)]
        levels += [table.size for table in self.crosses]
        return sum(levels) + 2 * (len(levels) + len(self.numbers) + len(self.sparse or ()))

    def crossed(self, crosses: Sequence[Cross], rows: Rows) -> "Terms":
        """These terms, and a weight for each of the crosses' keys in `rows`."""
        return replace(self, crosses=tuple(cross.table(rows) for cross in crosses))

    def cross_features(self, columns: Sequence[int]) -> tuple[Feature, ...]:
        """The crosses as category terms, given the columns that hold their keys' positions."""
        pairs = zip(columns, self.crosses, strict=True)
        return tuple(Feature.of_vocabulary(int(at), table.size) for at, table in pairs)

    def blocks(self, values: Values) -> list[Block]:
        """The terms of these encoded rows, in the order of a model's weights."""
        blocks: list[Block] = [*self.bins(values), *self._category_levels(values)]
        free = [term for term in self.numbers if term.column not in self.signs]
        runs = [
            free[at : at + _NUMBERS_IN_A_BLOCK] for at in range(0, len(free), _NUMBERS_IN_A_BLOCK)
        ]
        for terms in runs + [[term] for term in self.numbers[len(free) :]]:
            matrix = np.array([term.standardize(values[:, term.column]) for term in terms])
            matrix[np.isnan(matrix)] = 0
            blocks.append(Numbers(matrix, sign=self.signs.get(terms[0].column, 0)))
        return [*blocks, *(self.sparse.column_blocks(values) if self.sparse else ())]

    def sums(self, values: Values, sizes: Array) -> Array:
        """A model's `TERM_SUMS`, for encoded rows that each stand for so many."""
        parts: list[Any] = [[sizes.sum()]]
        parts += [np.bincount(c.codes, sizes, c.size) for c in self._category_levels(values)]
        for term in self.numbers:
            standard = term.standardize(values[:, term.column])
            parts.append([np.nansum(sizes * standard), sizes[np.isnan(standard)].sum()])
        if self.sparse:
            parts.append(sizes @ self.sparse.matrix(values))
        return np.concatenate(parts, dtype=np.float64)

    def _category_levels(self, values: Values) -> Iterator[Levels]:
        for term in self.categories:
            yield Levels.of("categories", term.slots(values[:, term.column]), term.size + 2)
        for table in self.crosses:
            found = table.positions(values)
            yield Levels.of("categories", np.where(found < 0, table.size, found), table.size + 2)

    def bins(self, values: Values) -> list[Levels]:
        found = []
        for column, edges in self.edges.items():
            numbers = np.ascontiguousarray(values[:, column])
            codes = np.where(np.isnan(numbers), len(edges) + 1, np.searchsorted(edges, numbers))
            order = bin_order(len(edges) + 1, self.signs.get(column, 0))
            found.append(replace(Levels.of("bins", codes, len(edges) + 2), order=order))
        return found

    def added_to(self, forest: Forest) -> Forest:
        """The forest, followed by a tree for each binned column."""
        builder = ForestBuilder(forest)
        for column, edges in self.edges.items():
            feature = builder.add_feature(Feature.number(column))
            builder.add_tree(_tree_of_bins(feature, edges, self.counts[column]))
        return builder.build()


def category_features(schema: Schema, rows: Rows, coded: Collection[int]) -> tuple[Feature, ...]:
    """A feature for each categorical column. `coded` are numeric columns that hold categories."""
    features = []
    for at, column in enumerate(schema.columns):
        if column.kind != "numeric":
            features.append(Feature.of_vocabulary(at, len(column.vocabulary)))
        elif at in coded:
            is_finite = np.isfinite(rows.values[:, at])
            codes, inverse = np.unique(rows.values[is_finite, at], return_inverse=True)
            kept = common_categories(np.bincount(inverse, rows.sizes[is_finite]))
            features.append(Feature.of_intervals(at, codes[kept].repeat(2)))
    return tuple(features)


def choose_terms(schema: Schema, rows: Rows, coded: Collection[int], signs: Signs) -> Terms:
    """Terms for every column that varies. `coded` are numeric columns that hold categories."""
    edges, counts, numbers = {}, {}, []
    is_dense, sparse = np.ones(len(schema.columns), bool), None
    if isinstance(rows.values, SparseValues):
        is_dense = are_worth_bins(rows.values) | [c.kind != "numeric" for c in schema.columns]
        is_dense[[*coded, *signs]] = True
        sparse = choose_sparse_terms(rows, np.flatnonzero(~is_dense))
    for at in np.flatnonzero(is_dense).tolist():
        if schema.columns[at].kind != "numeric" or at in coded:
            continue
        is_finite = np.isfinite(rows.values[:, at])
        finite, sizes = rows.values[is_finite, at], rows.sizes[is_finite]
        if len(finite):
            ascending = np.sort(finite)
            if len(found := _edges(ascending)) or len(finite) < len(rows):
                tally = np.bincount(np.searchsorted(found, finite), sizes, len(found) + 1)
                edges[at], counts[at] = found, np.append(tally, rows.observations - sizes.sum())
            numbers += _slope(at, ascending)
    numbers.sort(key=lambda term: term.column in signs)
    return Terms(
        edges, category_features(schema, rows, coded), tuple(numbers), counts, signs, sparse
    )


def _quantiles(ascending: Array, levels: Array) -> Array:
    return ascending[(levels * (len(ascending) - 1)).astype(np.int64)]


def _edges(ascending: Array) -> Array:
    edges = np.unique(ascending)
    if len(edges) > _BINS:
        edges = np.unique(_quantiles(ascending, _QUANTILES))
    return edges.compress(edges < ascending[-1])


def _slope(column: int, ascending: Array) -> list[NumericTerm]:
    """A term over the column's range, less any far outliers; none if nothing varies there."""
    with np.errstate(over="ignore", invalid="ignore"):
        low, high = _quantiles(ascending, np.array([0.01, 0.99]))
        margin = (high - low) / 2
        inside = np.clip(ascending, low - margin, high + margin)
        center, scale = float(inside.mean()), float(inside.std())
    if not (margin > 0 and 0 < scale < np.inf):
        return []
    return [NumericTerm(column, float(inside[0]), float(inside[-1]), center, scale)]


def _tree_of_bins(feature: int, edges: Array, counts: Array) -> Tree:
    """A balanced search tree whose leaves are the bins in order, then "missing"."""
    ends = np.append(edges, np.inf)  # no number is above the last, so only "missing" passes it
    spans, left, threshold = [(0, len(ends) + 1)], [], []
    for first, end in spans:
        middle = (first + end) // 2
        left.append(len(spans) if middle > first else -1)
        threshold.append(ends[middle - 1])
        if middle > first:
            spans += [(first, middle), (middle, end)]
    ids = [first for first, _ in spans]
    return Tree(left, np.add(left, 1), feature, threshold, False, ids, leaf_counts=counts[ids])
