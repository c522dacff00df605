"""What a pipeline's last step is given, and how to ask it about the output of the others."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from gbdtlr_export.importers.example import Example
from gbdtlr_export.importers.pipelines.input_form import InputForm
from gbdtlr_export.importers.pipelines.steps import Block
from gbdtlr_export.importers.pipelines.traces import LastStepLookup, Operation, Trace
from gbdtlr_export.importers.source import Source
from gbdtlr_export.inputs.names import locate
from gbdtlr_export.inputs.values import as_text, category_text
from gbdtlr_export.model import MISSING, UNSEEN, Column, Schema, float32, reference
from gbdtlr_export.model.arrays import Array, batch_bounds
from gbdtlr_export.model.category_texts import NUMBERS_AS_TEXT

DENSE_CELLS = 2**23  # at a time, of what the last step is given


def example_for(form: InputForm, block: Block) -> Example | None:
    """What the raw example tells of the last step's input."""
    traces = block.traces
    if block.container in ("frame", "polars") and form.is_known:
        untouched = {at: trace.column for at, trace in enumerate(traces) if not trace.operations}
        found = {
            at: form.categories[raw] for at, raw in untouched.items() if raw in form.categories
        }
        return Example(len(traces), categories=found)
    if block.container == "array" and traces[0].dtype.kind in "iub":
        return Example(len(traces), dtype=traces[0].dtype)
    return None


def as_read_by(schema: Schema, block: Block, last_transformer: Any) -> list[Trace]:
    """A trace for each of the last step's columns, which ends in that column's encoded values."""
    traces = block.traces
    if len(traces) != len(schema.columns):  # A GBDTLRClassifier leaves useless columns out.
        names = list(last_transformer.get_feature_names_out())
        traces = [traces[at] for at in locate(schema, names, ()) if at is not None]
    if not (block.container == "sparse" and schema.absent_is_missing):
        traces = list(map(Trace.stored_in_full, traces))
    return [
        trace if column.kind == "numeric" else _encoded(trace, column)
        for trace, column in zip(traces, schema.columns, strict=True)
    ]


def _encoded(trace: Trace, column: Column) -> Trace:
    """The trace, and then what an `Encoder` does to a string or an id."""

    # CatBoost spells a number among text in a way of its own, which its column records.
    is_plain = NUMBERS_AS_TEXT in column.vocabulary
    spelling = partial(as_text, column) if is_plain else partial(category_text, column.name)

    def spelled(values: Array) -> Array:
        if column.kind == "string":
            values = np.array([spelling(v) or v for v in values], object)
        return np.where(values == column.stand_in, np.nan, values)

    # The last step takes empty text as missing, but an imputer ahead of it does not.
    blanks = [column.stand_in] if trace.operations and column.kind == "string" else []
    codes = np.append(np.arange(len(column.vocabulary)), (MISSING, UNSEEN))
    lookup = LastStepLookup([*column.vocabulary, np.nan])
    return trace.then(Operation(spelled, [*blanks, np.nan]), lookup, Operation(codes.take))


def predictions_of(last: Source, shown: Any) -> Array:
    if last.scores_missing:
        return ask(last, last.library_predict, shown)
    # The rows that the library only routes are scored by the last step's own model.
    rows = np.asarray(last._encoder.encode(shown), np.float64)
    found, is_refused = last.predict(np.nan_to_num(rows)), np.isnan(rows).any(axis=1)
    if is_refused.any():
        own = reference.predict(last.to_model(), rows[is_refused])
        found[is_refused] = own.reshape(found[is_refused].shape)
    return found


def ask(last: Source, method: Callable[[Any], Array], shown: Any) -> Array:
    """Sparse rows go to the library as they are, unless it may refuse or misread a value."""

    def restated(part: Any) -> Array:
        encoded = np.asarray(last._encoder.encode(part), np.float64)
        return _by_row(last._ask(method, encoded), len(encoded))

    if not sparse.issparse(shown):
        return restated(shown)
    shown = sparse.csr_matrix(shown)
    sizes, is_xgboost = np.abs(shown.data), last.schema.absent_is_missing
    is_odd = sizes > float32.LARGEST
    if not is_xgboost:  # scikit-learn refuses sparse NaN, and LightGBM misreads tiny values.
        is_odd |= np.isnan(sizes) | ((sizes > 0) & (sizes < 1e-30))
    odd = np.unique(shown.tocoo().row[is_odd])
    usual = np.setdiff1d(np.arange(shown.shape[0]), odd)
    found = [_by_row(method(shown[usual]), len(usual))] if len(usual) else []
    bounds = batch_bounds(len(odd), DENSE_CELLS // shown.shape[1] + 1)
    found += [restated(shown[odd[start:stop]]) for start, stop in bounds]
    return np.concatenate(found)[np.argsort(np.append(usual, odd))]


def _by_row(found: Any, rows: int) -> Array:
    """A column for each tree or output; a single one is flat."""
    found = np.reshape(found, (rows, -1))
    return np.asarray(found[:, 0] if found.shape[1] == 1 else found)
