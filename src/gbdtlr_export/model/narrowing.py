"""A model on just the columns that it reads. Of a million hashed columns, those are few."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.model import Model
from gbdtlr_export.model.schema import MISSING, Schema

_WIDE = 10_000


class Narrowed(NamedTuple):
    """A model with the same scores and leaves, and where its `columns` are among the original's."""

    model: Model
    columns: Array
    original: Schema

    def spread(self, rows: Array) -> Array:
        """Encoded rows for the original, whose other columns are as a sparse matrix leaves them."""
        absent = MISSING if self.original.absent_is_missing else 0.0
        wide = np.full((len(rows), len(self.original.columns)), absent)
        wide[:, self.columns] = rows
        return wide


def is_wide(model: Model) -> bool:
    """Whether a step that takes time for each column is better done on the `narrowed` model."""
    return len(model.schema.columns) >= _WIDE


def narrowed(model: Model) -> Narrowed:
    """Only for scoring: the result has another id, and sections that still count every column."""
    forest, regression, width = model.forest, model.regression, len(model.schema.columns)
    readers: tuple[Any, ...] = (*model.all_features, *regression.numeric_terms)
    kept = {each.column for each in readers if each.column < width}
    # Categorical columns stay, so that their values are still checked.
    if not model.schema.is_numeric:
        kept.update(model.schema.positions("string"), model.schema.positions("integer"))
    columns = np.array(sorted(kept) or [0])
    places = {
        at: to for to, at in enumerate([*columns.tolist(), *range(width, model.extended_width)])
    }

    def moved(reader: Any) -> Any:
        return replace(reader, column=places[reader.column])

    smaller = replace(
        model,
        schema=replace(model.schema, columns=tuple(model.schema.columns[at] for at in columns)),
        forest=replace(forest, features=tuple(map(moved, forest.features))),
        regression=replace(
            regression,
            category_terms=tuple(map(moved, regression.category_terms)),
            numeric_terms=tuple(map(moved, regression.numeric_terms)),
        ),
        tables=tuple(
            replace(table, parts=tuple(replace(p, feature=moved(p.feature)) for p in table.parts))
            for table in model.tables
        ),
    )
    return Narrowed(smaller, columns, model.schema)
