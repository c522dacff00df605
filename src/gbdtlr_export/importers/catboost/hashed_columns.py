"""A CatBoost model's columns, and the text that it hashes for each of their categories."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gbdtlr_export.errors import InputError, listed
from gbdtlr_export.importers.catboost.city_hash import hash_texts
from gbdtlr_export.importers.catboost.document import Document, Reading
from gbdtlr_export.importers.example import Example
from gbdtlr_export.inputs.arrow import pieces, plain
from gbdtlr_export.inputs.cells import as_list, machine_numbers
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.inputs.inference import infer_schema
from gbdtlr_export.inputs.tables import Table
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Column, Feature, Schema, float32
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.category_texts import NUMBERS_AS_TEXT, as_plain_text
from gbdtlr_export.model.schema import LARGEST_ID

# CatBoost refuses a missing category in Python, and reads an empty cell of a file as "".
_UNSEEN_AND_MISSING = ("\x1funseen\x1f", "")
UNSIGNED = "unsigned_ids"


@dataclass(frozen=True)
class HashedColumns:
    """`unsigned` are the columns whose ids, which we know by their 64 bits, had no sign."""

    schema: Schema
    unsigned: Collection[int] = ()

    @classmethod
    def of_example(cls, document: Document, example: Example) -> Self:
        """`example` is aligned with the document."""
        columns, unsigned = list(map(Column, example.column_names)), []
        read = {test.source for test in _readings(document) if test.kind != "number"}
        for at in (column.position for column in document.categories):
            name = columns[at].name
            if example.rows is not None:
                cells = _cells(example.rows, name, at)
                found = infer_schema({name: cells}, [name]).columns[0]
                columns[at] = replace(found, vocabulary=_vocabulary(found, at in read))
                unsigned += [at] * (found.kind == "integer" and _has_unsigned_ids(cells))
            elif example.model is not None:
                known = example.model.schema
                columns[at] = replace(columns[at], kind="string")
                place = known.names.index(name) if known.named else at
                if known.columns[place].kind != "numeric":
                    columns[at] = replace(known.columns[place], name=name)
                unsigned += [at] * (name in example.model.metadata.get(UNSIGNED, ()))
            else:
                names = listed(columns[column.position].name for column in document.categories)
                raise InputError(
                    f"This CatBoost model holds only hashes of the categories of {names}. Pass "
                    "the table that it was trained on as `example` (--example)."
                )
        return cls(Schema(tuple(columns), example.names is not None), unsigned)

    def encode(self, example: Example) -> Array:
        """The example's own rows, if it has any."""
        if example.rows is None or self.schema.is_numeric:
            return np.empty((0, len(self.schema.columns)))
        return np.asfortranarray(Encoder(self.schema).encode(example.rows), np.float64)

    def feature(self, at: int) -> Feature:
        return Feature.of_vocabulary(at, len(self.schema.columns[at].vocabulary))

    @lazy
    def texts(self) -> dict[int, list[str]]:
        """For each categorical column, the text of each slot."""
        found = {}
        for at, column in enumerate(self.schema.columns):
            if column.kind != "numeric":
                known = column.vocabulary
                values = (value % 2**64 for value in known) if at in self.unsigned else known
                found[at] = [*map(str, values), *_UNSEEN_AND_MISSING]
        return found

    @lazy
    def hashes(self) -> dict[int, Array]:
        return {at: hash_texts(texts) for at, texts in self.texts.items()}

    def library_input(self, rows: Array, names: list[str] | None = None) -> Any:
        """Encoded rows as CatBoost takes them. It depends on pandas, so that is there."""
        if not self.texts:
            return float32.rounded(rows)
        import pandas

        columns = dict(enumerate(float32.rounded(rows).T))
        for at, texts in self.texts.items():
            used, codes = np.unique(self.feature(at).slots(rows[:, at]), return_inverse=True)
            shown = pandas.Index([texts[slot] for slot in used.tolist()], object)
            columns[at] = pandas.Categorical.from_codes(codes, shown)
        frame = pandas.DataFrame(columns)
        return frame.set_axis(names, axis=1) if names else frame


def _readings(document: Document) -> set[Reading]:
    """All that the model takes from the columns themselves."""
    of_trees = {test for test in document.tests if test.kind != "counter"}
    return of_trees.union(*(counter.combination for counter in document.counters))


def _vocabulary(found: Column, is_read: bool) -> tuple[Any, ...]:
    """CatBoost hashes an integer among text, as `fillna(-999)` leaves, as its digits."""
    known = set(found.vocabulary if is_read else ())
    if found.kind == "string" and found.number_categories:
        known = {*map(as_plain_text, known), NUMBERS_AS_TEXT}
    return tuple(sorted(known))


def _cells(table: Table, name: str, at: int) -> Any:
    return table.cells(at if table.names is None else table.names.index(name))


def _has_unsigned_ids(cells: Any) -> bool:
    for piece in map(plain, pieces(cells)):
        if (stored := machine_numbers(piece)) is None or stored.dtype == np.uint64:
            ids = (value for value in as_list(piece) if isinstance(value, int | np.integer))
            if max(ids, default=0) > LARGEST_ID:
                return True
    return False
