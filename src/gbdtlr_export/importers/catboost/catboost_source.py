"""The `Source` for CatBoost, and how to ask the library."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.importers import custom_links
from gbdtlr_export.importers.catboost.binary_format import MAGIC, read_binary
from gbdtlr_export.importers.catboost.catboost_forest import read_forest
from gbdtlr_export.importers.catboost.counter_tables import CounterTables
from gbdtlr_export.importers.catboost.document import Document
from gbdtlr_export.importers.catboost.hashed_columns import UNSIGNED, HashedColumns
from gbdtlr_export.importers.catboost.json_format import read_json
from gbdtlr_export.importers.catboost.settings import Settings
from gbdtlr_export.importers.example import Example, aligned
from gbdtlr_export.importers.refusals import refusal
from gbdtlr_export.importers.source import Source, provenance, summed_leaves
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Link, Model, Schema
from gbdtlr_export.model.arrays import Array

_PREDICTIONS = {"sigmoid": "Probability", "softmax": "Probability", "exp": "Exponent"}


class CatBoostSource(Source):
    """`origin` is the fitted model that `document` describes, or a file's bytes.

    The tables hold the keys that the encoded `rows` explain.
    """

    _custom_link: Link | None = None

    def __init__(
        self, document: Document, columns: HashedColumns, rows: Array, origin: Any
    ) -> None:
        self.document, self._columns, self._origin = document, columns, origin
        self._settings, self.is_live = Settings.of(document.info), not isinstance(origin, bytes)
        self.counter_tables = counted = CounterTables(document, columns, rows)
        self.schema, self.tables = columns.schema, counted.tables
        self.forest, self._values = read_forest(document, columns, counted.counter_columns)
        # A number that is part of a key moves the counters in no one direction.
        keyed = {column for table in self.tables for column in table.columns}
        signs = self._settings.monotone
        self._monotone_signs = [
            signs.get(at, 0) * (at not in keyed) for at in range(document.width)
        ]

    @classmethod
    def of_fitted(cls, fitted: Any, example: Example | None) -> Self:
        return cls._of_example(_document_of(fitted), example, fitted)

    @classmethod
    def of_file(cls, data: bytes, example: Example | None) -> Self:
        read = read_binary if data.startswith(MAGIC) else read_json
        return cls._of_example(read(data), example, data)

    @classmethod
    def of_trained(cls, fitted: Any, schema: Schema, rows: Array) -> Self:
        """For a model that was fitted on the `library_input` of these encoded rows."""
        source = cls(_document_of(fitted), HashedColumns(schema), rows, fitted)
        source.counter_tables.require_all_explained()
        return source

    @classmethod
    def _of_example(cls, document: Document, example: Example | None, origin: Any) -> Self:
        example = aligned(example, document.names, document.width)
        columns = HashedColumns.of_example(document, example)
        source = cls(document, columns, columns.encode(example), origin)
        if example.model is None:  # Otherwise it is only to be asked, as that model's oracle.
            source.counter_tables.require_all_explained()
        return source

    @property
    def class_weights(self) -> list[float]:
        return self._settings.class_weights

    def use_link(self, link: Link) -> None:
        if not self._settings.has_no_link:
            raise custom_links.has_own_link(self._settings.loss)
        self._custom_link = custom_links.checked_link(link, self.document.outputs)

    def to_model(self) -> Model:
        self.counter_tables.require_all_explained()
        document, settings, outputs = self.document, self._settings, self.document.outputs
        link, classes = settings.link(outputs), settings.classes(outputs)
        values = [document.scale * tree for tree in self._values]
        regression = summed_leaves(values, [0] * len(values), outputs, document.bias)
        parameters = settings.parameters | {custom_links.PARAMETER: self._custom_link}
        metadata = provenance("catboost", settings.release, parameters)
        if self._columns.unsigned:
            metadata[UNSIGNED] = [self.schema.names[at] for at in self._columns.unsigned]
        model = self._model(regression, self._custom_link or link, 1.0, None, metadata)
        classes = model.classes if self._custom_link else classes
        return replace(model, classes=classes, sections=self.counter_tables.sections)

    def misreading(self) -> str | None:
        is_json = not (self.is_live or self._origin.startswith(MAGIC))
        sums = (c.tally.counts for c in self.document.counters if c.kind.endswith("MeanValue"))
        if is_json and any((counts % 1).any() for counts in sums):
            return (
                "CatBoost loses the fractions in the sums of mean-value counters when it loads "
                "JSON. Verify against the fitted model or its .cbm file."
            )
        return None

    def library_leaves(self, X: Any) -> Array:
        return np.asarray(self._library.calc_leaf_indexes(X))

    def library_predict(self, X: Any) -> Array:
        outputs = self.document.outputs
        kind = _PREDICTIONS.get(self._settings.link(outputs), "RawFormulaVal")
        found = _import_catboost().CatBoost.predict(self._library, X, kind, verbose=False)
        if self._custom_link:
            return custom_links.linked(self._custom_link, found)
        return np.asarray(found[:, 1] if kind == "Probability" and outputs == 1 else found)

    def _library_input(self, rows: Array) -> Any:
        return self._columns.library_input(rows, self.document.names)

    @lazy
    def _library(self) -> Any:
        if self.is_live:
            return self._origin
        with TemporaryDirectory() as folder:
            (path := Path(folder, "model")).write_bytes(self._origin)
            kind = "cbm" if self._origin.startswith(MAGIC) else "json"
            return _import_catboost().CatBoost().load_model(str(path), kind)


def _document_of(fitted: Any) -> Document:
    if not (hasattr(fitted, "is_fitted") and fitted.is_fitted()):
        raise InputError(f"This {type(fitted).__name__} is not a fitted model. Call `fit`.")
    with TemporaryDirectory() as folder:
        try:
            fitted.save_model(str(path := Path(folder, "model.cbm")))
        except _import_catboost().CatBoostError as error:
            raise refusal(
                f"a model that CatBoost itself cannot save ({error})",
                "If it is from `sum_models`, sum with another `ctr_merge_policy`.",
            ) from error
        return read_binary(path.read_bytes())


def _import_catboost() -> Any:
    try:
        import catboost
    except ImportError:
        raise InputError("This needs CatBoost: pip install catboost.") from None
    return catboost
