"""The `Source` for a `Pipeline`, around the source of its last step."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import sklearn

from gbdtlr_export.errors import InputError
from gbdtlr_export.importers import wrappers
from gbdtlr_export.importers.example import Example, aligned
from gbdtlr_export.importers.pipelines import last_step
from gbdtlr_export.importers.pipelines.float32_signs import are_thresholds_of_float32
from gbdtlr_export.importers.pipelines.folding import Folding
from gbdtlr_export.importers.pipelines.input_form import InputForm, traced
from gbdtlr_export.importers.pipelines.raw_columns import raw_columns
from gbdtlr_export.importers.pipelines.steps import (
    FLOAT32,
    flattened,
    is_scaler,
    is_short_float,
    needs_example,
    require_supported,
    tolerant,
)
from gbdtlr_export.importers.pipelines.traces import Trace, applied
from gbdtlr_export.importers.refusals import ROUNDED_TERMS, refusal, rounding_refusal
from gbdtlr_export.importers.source import Source
from gbdtlr_export.inputs.values import is_missing
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Kind, Link, Model, Schema
from gbdtlr_export.model.arrays import Array, batch_bounds

AdoptLast = Callable[[Any, Example | None], Source]


def adopt_pipeline(pipeline: Any, example: Example | None, adopt_last: AdoptLast) -> Source:
    steps, last = _preprocessing(pipeline), wrappers.last_step(pipeline)
    return PipelineSource(steps, last, example, adopt_last) if steps else adopt_last(last, example)


class PipelineSource(Source):
    """`steps` transform the raw columns for the `estimator`, whose own source is `last`."""

    def __init__(
        self, steps: list[Any], estimator: Any, example: Example | None, adopt_last: AdoptLast
    ) -> None:
        self._steps = steps
        self._given_form = InputForm.of(require_supported(steps[0]), example)
        self._form, block, precisions = traced(steps, self._given_form)
        self._is_sparse = block.container == "sparse"
        try:
            last = adopt_last(estimator, last_step.example_for(self._form, block))
        except InputError:  # CatBoost must be shown the categories themselves.
            if example is None or (example.given is None and example.model is None):
                raise
            last = adopt_last(estimator, self._transformed_example(example))
        self._last = last
        self._traces = traces = last_step.as_read_by(last.schema, block, steps[-1])

        form = self._form
        if precisions and not form.is_known:
            _check_for_float32(steps, form, last, traces)
        kinds: dict[int, Kind] = dict.fromkeys(form.texts, "string")
        # CatBoost keeps no categories of a column that no tree reads.
        kinds |= {traces[at].column: "integer" for at in last.schema.positions("integer")}
        # Without names, columns are known by position, so the dropped ones must keep theirs.
        self._columns = raw_columns(
            form.column_names, traces, kinds, form.recorded is None, self._given_form.is_polars
        )
        columns = tuple(raw.column for raw in self._columns.values())
        # Scalers alone hand a sparse matrix on, whose absent entries are missing to XGBoost.
        hands_on = last.schema.absent_is_missing and all(map(is_scaler, steps))
        hands_on &= not self._is_sparse  # Its traces then take zeros as missing themselves.
        self.schema = Schema(columns, form.names is not None, hands_on)
        if example and example.rows:
            _check_example(example, self.schema, last.schema.absent_is_missing and form.is_sparse)
        self._folding = Folding(self._columns, traces, last.tables, last.forest)
        self.tables, self.forest = tuple(self._folding.tables), self._folding.forest
        self.extra_trees, self.leaf_counts = last.extra_trees, last.leaf_counts
        self.scores_missing = last.scores_missing or not self._hands_on_missing()
        # A term is a line in the raw column, where the pipeline rounds each value on its way.
        is_rounded = any(map(is_short_float, (*precisions, *form.types.values())))
        has_lines = last.has_numeric_terms or last.extra_trees > 0
        self.sums_in_float32 = last.sums_in_float32 or (is_rounded and has_lines)

    @property
    def last(self) -> Source:
        return self._last

    def use_link(self, link: Link) -> None:
        self.last.use_link(link)

    def to_model(self) -> Model:
        inner = self.last.to_model()
        is_steep = inner.calibration and inner.calibration.method == "isotonic"
        if is_steep and self.sums_in_float32 and not self.last.sums_in_float32:
            raise rounding_refusal(ROUNDED_TERMS)
        libraries = inner.metadata.get("libraries", {}) | {"scikit-learn": sklearn.__version__}
        metadata = {"libraries": libraries, "pipeline": self._given_form.as_metadata()}
        return self._folding.model(replace(inner, metadata=inner.metadata | metadata), self.schema)

    def library_leaves(self, X: Any) -> Array:
        return self.last.library_leaves(_transformed(self._steps, X))

    def library_predict(self, X: Any) -> Array:
        return self.last.library_predict(_transformed(self._steps, X))

    def _library_input(self, rows: Array) -> Any:
        """What the steps make of the rows, even of those that they would usually refuse."""
        return self._tolerantly(self._form.rows_for_pipeline(self._columns, rows))

    def _transformed_example(self, example: Example) -> Example:
        raw = self._form.every_category(example.model) if example.model else example.given
        return replace(Example.of_rows(self._tolerantly(raw)), model=example.model)

    def _tolerantly(self, raw: Any) -> Any:
        with sklearn.config_context(assume_finite=True), warnings.catch_warnings(action="ignore"):
            return _transformed(self._tolerant_steps, raw)

    def _ask(self, method: Callable[[Any], Array], rows: Array) -> Array:
        """The steps run here, so any other method than our own two is given their output."""
        method = self.last.library_leaves if method == self.library_leaves else method
        ask = partial(last_step.ask, self.last, method)
        if method == self.library_predict:
            ask = partial(last_step.predictions_of, self.last)
        size = len(rows) if self._is_sparse else last_step.DENSE_CELLS // len(self._traces) + 1
        # Any warning is about the probe rows, and not the caller's.
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            parts = (rows[start:stop] for start, stop in batch_bounds(len(rows), size))
            return np.concatenate([ask(self._library_input(part)) for part in parts])

    @lazy
    def _tolerant_steps(self) -> list[Any]:
        return list(map(tolerant, self._steps))

    def _hands_on_missing(self) -> bool:
        """Whether any missing raw value is still missing at the last step."""
        firsts = {(t.column, t.up_to_lookup or t.operations): t for t in self._traces}.values()
        shown = (applied(t.operations, self._columns[t.column].missing)[0] for t in firsts)
        return any(map(is_missing, shown))


def _preprocessing(pipeline: Any) -> list[Any]:
    """The steps ahead of the last, through any pipelines that are nested at the end."""
    if not wrappers.is_pipeline(pipeline := wrappers.unwrapped(pipeline)):
        return []
    return flattened(pipeline[:-1]) + _preprocessing(pipeline[-1])


def _check_example(example: Example, schema: Schema, zeros_are_missing: bool) -> None:
    if example.names:
        aligned(example, schema.names, len(schema.columns))
    elif zeros_are_missing and len(example.unstored_zeros) < example.width:
        raise refusal(
            "a pipeline that hands XGBoost the zeros that a sparse input stores",
            "Call `eliminate_zeros()` on the matrix, and fit the pipeline again.",
        )


def _check_for_float32(
    steps: list[Any], form: InputForm, last: Source, traces: list[Trace]
) -> None:
    short = replace(form, is_known=True, types=dict.fromkeys(range(form.width), FLOAT32))
    in_float32 = last_step.as_read_by(last.schema, traced(steps, short)[1], steps[-1])
    if are_thresholds_of_float32(last.forest, traces, in_float32, last.sums_in_float32):
        raise needs_example("float32 columns")


def _transformed(steps: list[Any], X: Any) -> Any:
    # A step with copy=False writes into its input.
    return reduce(lambda rows, step: step.transform(rows), steps, deepcopy(X))
