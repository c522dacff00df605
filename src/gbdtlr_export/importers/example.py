"""The `example` argument: facts about the training data that a source does not record."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs import arrow
from gbdtlr_export.inputs.arrow import pieces
from gbdtlr_export.inputs.cells import as_list, machine_numbers
from gbdtlr_export.inputs.names import locate
from gbdtlr_export.inputs.tables import Table, is_sparse, open_table
from gbdtlr_export.model import Column, Model, Schema
from gbdtlr_export.model.checks import require_within_limit
from gbdtlr_export.model.schema import made_up_names


@dataclass(frozen=True)
class Categories:
    """What an example shows of a column that holds categories.

    `in_code_order` is true if the column's type lists `values` in the order of their codes, as a
    pandas category does. Plain text and the columns of a file have no such order.
    """

    values: Sequence[Any] = ()
    in_code_order: bool = False


@dataclass(frozen=True)
class Example:
    """The form of the training data.

    Attributes
    ----------
    categories
        By position, the columns that hold text or have a category type.
    unstored_zeros
        The columns in which a sparse matrix leaves every zero out.
    dtype
        The type of the values, if the rows are an array or nested lists.
    missing
        The number that an earlier conversion was told means missing.
    is_given
        False if there were no rows, so that this holds only what the source records.
    rows, model
        The table itself, or the converted model, from which these facts were taken.
    given
        Dense rows just as they were passed, for a pipeline's steps.
    """

    width: int
    names: Sequence[str] | None = None
    categories: dict[int, Categories] = field(default_factory=dict)
    unstored_zeros: frozenset[int] = frozenset()
    dtype: np.dtype[Any] | None = None
    missing: float = np.nan
    is_given: bool = True
    rows: Table | None = None
    model: Model | None = None
    given: Any = None

    @property
    def column_names(self) -> Sequence[str]:
        return self.names or made_up_names(self.width)

    @classmethod
    def of_rows(cls, rows: Any) -> "Example":
        table = open_table(rows)
        if is_sparse(table.matrix):
            stored = table.matrix.indices[table.matrix.data == 0].tolist()
            unstored = frozenset(range(table.width)).difference(stored)
            return cls(table.width, unstored_zeros=unstored, rows=table)
        categories = {}
        for at in range(table.width):
            cells = table.cells(at)
            if arrow.is_dictionary(cells):
                lists = [as_list(part.dictionary) for part in getattr(cells, "chunks", [cells])]
                values = list(dict.fromkeys(chain.from_iterable(lists)))
                is_fixed = all(listed == values for listed in lists)
                categories[at] = Categories(
                    values, is_fixed and not _is_polars_categorical(rows, at)
                )
            elif any(map(_holds_text, pieces(cells))):
                categories[at] = Categories()
        dtype = None
        if table.matrix is not None and not categories:
            dtype = (np.asarray(rows) if isinstance(rows, list | tuple) else table.matrix).dtype
        return cls(table.width, table.names, categories, dtype=dtype, rows=table, given=rows)

    @classmethod
    def of_file(cls, table: Any, categorical: Collection[str]) -> "Example":
        """From a file's rows as an Arrow table, and the columns that are said to be categories.

        libsvm text gives a sparse matrix instead, in which categories are already codes.
        """
        example = cls.of_rows(table)
        if is_sparse(table):
            return example
        categories = dict.fromkeys(example.categories, Categories())
        for name in categorical:
            values = table[name].drop_null().unique().to_pylist()
            categories[table.column_names.index(name)] = Categories(values)
        return replace(example, categories=categories)

    @classmethod
    def of_model(cls, model: Model) -> "Example":
        """The facts that a model was converted with, recovered from the model itself."""
        schema, parameters = model.schema, model.metadata.get("parameters", {})
        categories = {
            at: Categories(column.vocabulary, in_code_order=True)
            for at, column in enumerate(schema.columns)
            if column.kind != "numeric"
        }
        zeros = set()
        for feature in model.forest.features:
            low, high = feature.intervals.T
            if len(low) and (low == high).all():
                categories[feature.column] = Categories(low.tolist(), in_code_order=True)
            if [0.0, 0.0] in feature.missing.tolist():
                zeros.add(feature.column)
        return cls(
            len(schema.columns),
            schema.names if schema.named else None,
            categories,
            frozenset(zeros),
            dtype=np.dtype(np.int64) if parameters.get("rounds_to_float32") else None,
            missing=float(parameters.get("missing", "nan")),
            model=model,
        )


def aligned(example: Example | None, recorded: Sequence[str] | None, width: int) -> Example:
    """The example, in the order of the source's columns and with its names or else the source's."""
    require_within_limit("columns", width)
    if example is None:
        return Example(width, recorded, is_given=False)
    if example.names is not None and recorded is not None:
        try:
            found = locate(Schema(tuple(map(Column, recorded))), example.names, ())
        except InputError as error:
            raise InputError(f"`example` does not fit the source. {error}") from None
        places = [at for at in found if at is not None]
        moved = {to: example.categories.get(at) for to, at in enumerate(places)}
        return replace(
            example,
            width=width,
            names=[example.names[at] for at in places],
            categories={to: found for to, found in moved.items() if found is not None},
        )
    if example.unstored_zeros and example.width < width:
        # Sparse rows, such as a libsvm file's, end at the last column that they use.
        zeros = example.unstored_zeros.union(range(example.width, width))
        example = replace(example, width=width, unstored_zeros=zeros)
    if example.width != width:
        raise InputError(
            f"`example` has {example.width} columns, but the source was trained on {width}. "
            "Pass rows in the form used in training, without the label."
        )
    return replace(example, names=example.names or recorded)


def _is_polars_categorical(rows: Any, at: int) -> bool:
    """Unlike an Enum, it lists its values in the order in which they were first seen."""
    return hasattr(rows, "get_columns") and type(rows.dtypes[at]).__name__ == "Categorical"


def _holds_text(cells: Any) -> bool:
    if machine_numbers(cells) is not None:
        return False
    return arrow.is_text(cells) or any(isinstance(v, str | np.str_) for v in as_list(cells))
