"""Reading a model's columns from a file. The model's schema decides their types."""

from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_export.cli.tables.cells import Cells, null_words
from gbdtlr_export.cli.tables.rows import Rows
from gbdtlr_export.cli.tables.sources import Source
from gbdtlr_export.cli.terminal import tell
from gbdtlr_export.errors import InputError, listed
from gbdtlr_export.inputs.names import check_optional
from gbdtlr_export.model import Column, Model

TABLE_KEY = "training_table"
"""In a model's metadata: the "columns" of the file that it was trained on, and its "label"."""


class FeatureReader:
    """A model's columns, as found in one source. `others` are positions that hold no feature."""

    def __init__(
        self, model: Model, source: Source, others: Collection[int], optional: Collection[str]
    ) -> None:
        self._columns = model.schema.columns
        self.positions = _find(model, source, others, check_optional(model.schema, optional))
        # A category is read as it was in training, even one like "NA" or " Male".
        nulls = set(null_words(source.options))
        self._literal = {
            column.name: [v for v in column.vocabulary if v in nulls or v != v.strip()]
            for column in self._columns
            if column.kind == "string"
        }

    def read(self, rows: Rows) -> dict[str, pa.Array]:
        return {column.name: self._values(column, rows) for column in self._columns}

    def _values(self, column: Column, rows: Rows) -> pa.Array:
        if column.name in self.positions:
            cells = rows.cells(self.positions[column.name])
            if cells.values.null_count < len(rows):
                if column.kind != "string":
                    return cells.numbers() if column.kind == "numeric" else cells.ids()
                if cells.untyped:
                    return cells.text(self._literal[column.name])
                return _spelled_as_in_training(cells, column.vocabulary)
        types = {"numeric": pa.float64(), "integer": pa.int64(), "string": pa.string()}
        return pa.nulls(len(rows), types[column.kind])


def _spelled_as_in_training(cells: Cells, vocabulary: Sequence[str]) -> pa.Array:
    """Text for a column that this file's writer took for booleans or integers, where it is sure."""
    values = cells.values
    if pa.types.is_boolean(values.type):
        spellings = {text.lower(): text for text in vocabulary}
        if spellings.keys() & {"true", "false"}:
            return pc.if_else(values, *(spellings.get(word, word) for word in ("true", "false")))
    elif pa.types.is_integer(values.type):
        digits = [text for text in vocabulary if text.isdecimal()]
        if digits and not any(text.startswith("0") and text != "0" for text in digits):
            return values.cast(pa.string())
    return values


def _find(
    model: Model, source: Source, others: Collection[int], optional: Collection[str]
) -> Mapping[str, int]:
    if not source.scan.has_names:
        return _by_position(model, source, others)
    found = {name: source.names.find(name) for name in model.feature_names}
    positions = {name: at for name, at in found.items() if at is not None and at not in others}
    if not positions and not model.schema.named:
        tell(f"{source.path}: took its first line for a header; --no-header scores that line too.")
        return _by_position(model, source, others)
    # Names that differ only in case cannot share a column: the exact one has it.
    exact = {at for name, at in positions.items() if source.names[at] == name}
    positions = {n: at for n, at in positions.items() if source.names[at] == n or at not in exact}
    if absent := [name for name in found if name not in positions and name not in optional]:
        advice = "Add it, or name it with --optional." if positions else source.names.describe()
        raise InputError(
            f"{source.path} has no column {listed(absent)}, which the model needs. {advice}"
        )
    return positions


def _by_position(model: Model, source: Source, others: Collection[int]) -> Mapping[str, int]:
    """Lay the columns out as in the training file, with or without its label, or as the model's."""
    names, width = model.feature_names, len(source.names)
    match model.metadata.get(TABLE_KEY):
        case {"columns": list(trained), "label": label} if all(n in trained for n in names):
            layouts = [trained, [name for name in trained if name != label]]
        case _:
            layouts = []
    for layout in layouts:
        if len(layout) == width and all(layout[at] not in names for at in others):
            tell(f"{source.path} has no header: its columns are taken to be the training file's.")
            return {name: layout.index(name) for name in names}
    free = [at for at in range(width) if at not in others]
    if len(free) != len(names):
        raise InputError(
            f"{source.path} has {len(free)} feature column(s) and no header that names them, but "
            f"the model needs {len(names)}: {listed(names)}. Add a header, leave columns out "
            "with --drop, or see --sep, --skip and --header."
        )
    if model.schema.named:
        tell(f"{source.path} has no header: its columns are taken in the model's order.")
    return dict(zip(names, free, strict=True))
