"""How encoded rows are shown to a tree library, which takes only a matrix of numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gbdtlr_export.model import Column, Forest, KeyedTable, Recoding, Schema, recode, table_columns
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.sparse_values import SparseValues, Values, mapped, with_columns

_BELOW_ALL = -(2.0**100)


class Lookup(NamedTuple):
    """A table, and the column in which each of its numbers is shown."""

    table: KeyedTable
    places: tuple[int, ...]


@dataclass(frozen=True)
class View:
    """What the library sees: numbers for the categories, and a low one for NaN if it must.

    Attributes
    ----------
    width
        How many columns encoded rows have, or None if they are shown as they are.
    lookups
        Their numbers replace a categorical column, or follow the encoded ones.
    columns
        Of sparse rows, the only ones of all those that it sees.
    """

    width: int | None = None
    recodings: Mapping[int, Recoding] = field(default_factory=dict)
    lookups: tuple[Lookup, ...] = ()
    fills_missing: bool = False
    columns: Sequence[int] | None = None

    @property
    def tables(self) -> tuple[KeyedTable, ...]:
        return tuple(table for table, _ in self.lookups)

    def show(self, values: Values) -> Values:
        numbers = {at: recoding.show(values[:, at]) for at, recoding in self.recodings.items()}
        for table, places in self.lookups:
            numbers.update(zip(places, table.numbers[table.positions(values)].T, strict=True))
        return self.with_numbers(values, numbers)

    def with_numbers(self, values: Values, numbers: Mapping[int, Array]) -> Values:
        """The rows as shown, given the numbers for the recodings' and the lookups' columns."""
        shown, width = values, values.shape[1]
        if numbers:
            shown = with_columns(values, [numbers[at] for at in sorted(numbers) if at >= width])
            for at in filter(width.__gt__, numbers):
                shown[:, at] = numbers[at]
        if self.columns is not None:
            stored = shown.matrix() if isinstance(shown, SparseValues) else shown
            shown = SparseValues(sparse.csr_matrix(stored[:, self.columns]))
        if self.fills_missing:
            shown = mapped(shown, lambda numbers: np.where(np.isnan(numbers), _BELOW_ALL, numbers))
        return shown

    def schema_shown(self, schema: Schema) -> Schema:
        """The schema's columns that are shown, then one for each number that follows them."""
        columns = [
            schema.columns[at] if at < len(schema.columns) else Column(f"\0derived {at}")
            for at in self._shown_columns
        ]
        return replace(schema, columns=tuple(columns))

    def restate(self, forest: Forest) -> Forest:
        """Make trees that were grown on this view read extended rows."""
        if self.fills_missing:
            forest = replace(forest, missing_left=forest.threshold >= _BELOW_ALL)
        if self.width is None or not (self.recodings or self.lookups or self.columns):
            return forest
        sources: dict[int, int | Recoding] = dict(self.recodings)
        starts = table_columns(self.width, self.tables).tolist()
        for start, (_, places) in zip(starts, self.lookups, strict=False):
            sources |= {place: at for at, place in enumerate(places, start + 1)}
        return recode(forest, [sources.get(at, at) for at in self._shown_columns])

    @property
    def _shown_columns(self) -> Sequence[int]:
        assert self.width is not None
        ends = [max(places) + 1 for _, places in self.lookups]
        return self.columns or range(max([self.width, *ends]))
