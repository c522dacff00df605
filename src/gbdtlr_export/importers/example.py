"""What rows in their training form tell that a source does not record."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs import arrow
from gbdtlr_export.inputs.cells import as_list, machine_numbers
from gbdtlr_export.inputs.names import locate
from gbdtlr_export.inputs.tables import is_sparse, open_table, pieces
from gbdtlr_export.model import Column, Model, Schema
from gbdtlr_export.model.checks import require_within_limit
from gbdtlr_export.model.schema import made_up_names


@dataclass(frozen=True)
class Example:
    """The form of the training data.

    Attributes
    ----------
    categories
        For each column of a category type, its categories in order. None for plain text.
    unstored_zeros
        The columns in which a sparse matrix leaves every zero out.
    is_given
        False if there were no rows, so that this holds only what the source records.
    """

    width: int
    names: Sequence[str] | None = None
    categories: dict[int, Sequence[Any] | None] = field(default_factory=dict)
    unstored_zeros: frozenset[int] = frozenset()
    is_given: bool = True

    @classmethod
    def of_rows(cls, rows: Any) -> "Example":
        table = open_table(rows)
        if is_sparse(table.matrix):
            stored = table.matrix.indices[table.matrix.data == 0].tolist()
            return cls(table.width, unstored_zeros=frozenset(range(table.width)).difference(stored))
        categories: dict[int, Sequence[Any] | None] = {}
        for at in range(table.width):
            cells = table.cells(at)
            if arrow.is_dictionary(cells):
                parts = getattr(cells, "chunks", [cells])
                listed = (value for part in parts for value in as_list(part.dictionary))
                categories[at] = list(dict.fromkeys(listed))
            elif any(map(_holds_text, pieces(cells, 0, len(cells)))):
                categories[at] = None
        return cls(table.width, table.names, categories)

    @classmethod
    def of_model(cls, model: Model) -> "Example":
        """The example that a model was converted with, as far as it left a trace."""
        schema = model.schema
        categories: dict[int, Sequence[Any] | None] = {
            at: column.vocabulary
            for at, column in enumerate(schema.columns)
            if column.kind != "numeric"
        }
        zeros = set()
        for feature in model.forest.features:
            low, high = feature.intervals.T
            if len(low) and (low == high).all():
                categories[feature.column] = low.tolist()
            if [0.0, 0.0] in feature.missing.tolist():
                zeros.add(feature.column)
        names = schema.names if schema.named else None
        return cls(len(schema.columns), names, categories, frozenset(zeros))


def aligned(example: Example | None, recorded: Sequence[str] | None, width: int) -> Example:
    """The example, in the order of the source's columns and with the best names known."""
    require_within_limit("columns", width)
    if example is None:
        return Example(width, recorded, is_given=False)
    if example.names is not None and recorded is not None:
        try:
            found = locate(Schema(tuple(map(Column, recorded))), example.names, ())
        except InputError as error:
            raise InputError(f"`example` does not fit the source. {error}") from None
        places = [at for at in found if at is not None]
        return Example(
            width,
            [example.names[at] for at in places],
            {
                to: example.categories[at]
                for to, at in enumerate(places)
                if at in example.categories
            },
            example.unstored_zeros,
        )
    if example.width != width:
        raise InputError(
            f"`example` has {example.width} columns, but the source was trained on {width}. "
            "Pass rows in the form used in training, without the label."
        )
    return Example(width, example.names or recorded, example.categories, example.unstored_zeros)


def names_of(example: Example) -> Sequence[str]:
    return example.names or made_up_names(example.width)


def _holds_text(cells: Any) -> bool:
    if machine_numbers(cells) is not None:
        return False
    return arrow.is_text(cells) or any(isinstance(v, str | np.str_) for v in as_list(cells))
