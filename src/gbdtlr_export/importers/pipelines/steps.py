"""What each of scikit-learn's preprocessing steps does to the columns that it is given."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import sklearn
from scipy import sparse
from sklearn import compose, impute, pipeline, preprocessing
from sklearn.frozen import FrozenEstimator
from sklearn.utils._set_output import _get_output_config

from gbdtlr_export.errors import InputError
from gbdtlr_export.importers.pipelines.float32_signs import are_means_of_float32
from gbdtlr_export.importers.pipelines.traces import (
    LEAVE_OUT_ZEROS,
    Lookup,
    OneHot,
    Operation,
    Standardizing,
    Trace,
)
from gbdtlr_export.importers.refusals import refusal
from gbdtlr_export.importers.wrappers import is_pipeline, require_fitted
from gbdtlr_export.inputs.values import pandas_null
from gbdtlr_export.model.arrays import Array

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

# The fitted arrays that have an item for each column.
_BY_COLUMN = ("mean_", "scale_", "min_", "center_", "bin_edges_")


@dataclass(frozen=True)
class Block:
    """The columns between two steps. Only in a frame can they differ in type."""

    traces: Sequence[Trace]
    container: Literal["array", "frame", "polars", "sparse"]


@dataclass
class Tracer:
    """Follows columns through steps, and notes what decides the precision of their arithmetic.

    Attributes
    ----------
    knows_form
        Whether an example has told the raw columns' types, and whether they are sparse.
    precisions
        The float type in which each step so far has computed.
    promoted
        The raw columns of small integers that took a short float type from their neighbours.
    flags
        The raw columns of flags that an imputer got as objects. It fills NaN there, but not None.
    """

    knows_form: bool
    precisions: list[np.dtype[Any]] = field(default_factory=list)
    promoted: dict[int, np.dtype[Any]] = field(default_factory=dict)
    flags: set[int] = field(default_factory=set)

    def through(self, steps: Any, block: Block) -> Block:
        """The columns after a step, or after a pipeline of them."""
        for step in map(require_supported, flattened(steps)):
            if step.n_features_in_ != len(block.traces):
                raise InputError(
                    f"The pipeline's {type(step).__name__} was fitted on {step.n_features_in_} "
                    f"columns, but is given {len(block.traces)}. Fit the pipeline as a whole."
                )
            block = _STEPS[type(step)](self, step, block)
            block = replace(block, container=_frames_of(step) or block.container)
        return block

    def common_type(self, traces: Sequence[Trace]) -> np.dtype[Any]:
        """The type of one array that holds these columns."""
        dtype = np.result_type(np.bool_, *{trace.dtype for trace in traces})
        if is_short_float(dtype):
            small = (t for t in traces if t.dtype.kind != "f" and not t.up_to_lookup)
            self.promoted |= {trace.column: dtype for trace in small}
        return dtype

    def float_type(self, traces: Sequence[Trace]) -> np.dtype[Any]:
        """The type in which a step computes on these columns."""
        dtype = self.common_type(traces)
        self.precisions.append(dtype if dtype.kind == "f" else FLOAT64)
        return self.precisions[-1]

    def validated_type(self, block: Block) -> np.dtype[Any]:
        """The same for a step that asks for floats, which it reads from polars as float64."""
        return self.float_type([] if block.container == "polars" else block.traces)

    def check_type(self, dtype: np.dtype[Any], *records: Any) -> None:
        """Some fitted arrays and types show that a step was given short floats."""
        for record in records:
            recorded = getattr(record, "dtype", record)
            if is_short_float(recorded) and recorded != dtype and not self.knows_form:
                raise needs_example(f"{recorded} columns")


def is_short_float(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind == "f" and dtype.itemsize < 8


def is_scaler(step: Any) -> bool:
    return _STEPS.get(type(step)) is _scaler


def flattened(step: Any) -> list[Any]:
    """The steps inside any pipelines and `FrozenEstimator`s, without those that do nothing."""
    if isinstance(step, FrozenEstimator):
        return flattened(step.estimator)
    if is_pipeline(step):
        return [inner for _, each in step.steps for inner in flattened(each)]
    # A fitted ColumnTransformer holds its "passthrough" as one of these.
    is_identity = type(step) is preprocessing.FunctionTransformer and step.func is None
    return [] if is_identity or step is None or step == "passthrough" else [step]


def require_supported(step: Any) -> Any:
    """A subclass is not supported, since it may transform in its own way."""
    if type(step) not in _STEPS:
        raise refusal(
            f"a pipeline with the step {type(step).__name__}",
            "Compute its columns ahead of the pipeline, in training and in serving alike, and fit "
            "the pipeline without it.",
        )
    return require_fitted(step)


def tolerant(step: Any) -> Any:
    """A copy of a step whose encoders take unseen categories, in the way that the model does."""
    if isinstance(step, FrozenEstimator):
        return tolerant(step.estimator)
    fitted, step = step, copy(step)
    if isinstance(step, pipeline.Pipeline):
        step.steps = [(name, tolerant(each)) for name, each in step.steps]
    elif isinstance(step, compose.ColumnTransformer):
        step.transformers_ = [(name, tolerant(each), at) for name, each, at in step.transformers_]
        step.n_jobs, step.verbose = None, False
    elif isinstance(step, preprocessing.OneHotEncoder) and step.handle_unknown == "error":
        step.handle_unknown = "ignore"
    elif isinstance(step, preprocessing.OrdinalEncoder) and step.handle_unknown == "error":
        step.handle_unknown, step.unknown_value = "use_encoded_value", -1
        step.dtype = np.promote_types(step.dtype, np.int8)
    if hasattr(step, "categories_"):
        step.categories_ = list(map(_as_floats, step.categories_))
        step.get_feature_names_out = fitted.get_feature_names_out  # which spell the categories
    return step


def _as_floats(categories: Array) -> Array:
    """An encoder that holds flags or floats as objects cannot be asked about a float column."""
    kinds = bool | np.bool_ | float | np.floating
    if categories.dtype == object and all(isinstance(value, kinds) for value in categories):
        return categories.astype(np.float64)
    return categories


def _column_transformer(tracer: Tracer, step: Any, block: Block) -> Block:
    parts = []
    for name, transformer, _ in step.transformers_:
        chosen = [block.traces[at] for at in step._transformer_to_input_indices[name]]
        if transformer != "drop" and chosen:
            part = tracer.through(transformer, replace(block, traces=chosen))
            weight = (step.transformer_weights or {}).get(name)
            parts.append(part if weight is None else _weighted(tracer, part, weight))
    traces = []
    for part in parts:
        if step.sparse_output_ and part.container != "sparse":
            traces += [trace.then(LEAVE_OUT_ZEROS) for trace in part.traces]
        else:
            traces += part.traces if step.sparse_output_ else map(Trace.stored_in_full, part.traces)
    if frames := _frames_of(step):
        return Block(traces, frames)
    is_explained = tracer.knows_form or any(part.container == "sparse" for part in parts)
    if step.sparse_output_ and not is_explained:
        raise needs_example("a sparse matrix")
    dtype = tracer.common_type(traces)
    return Block(
        [t.then(dtype=dtype) for t in traces], "sparse" if step.sparse_output_ else "array"
    )


def _weighted(tracer: Tracer, block: Block, weight: Any) -> Block:
    def times(trace: Trace) -> Trace:
        # polars widens a frame to multiply it by one of Python's numbers.
        if block.container == "polars" and not isinstance(weight, np.float32):
            trace = trace.then(dtype=FLOAT64)
        given = tracer.float_type([trace])
        product = Operation(lambda values: (values.astype(given) * weight).astype(np.float64))
        return trace.then(product, dtype=(np.ones(1, trace.dtype) * weight).dtype)

    return replace(block, traces=list(map(times, block.traces)))


def _scaler(tracer: Tracer, step: Any, block: Block) -> Block:
    dtype, is_sparse = tracer.validated_type(block), block.container == "sparse"
    tracer.check_type(dtype, getattr(step, "min_", None), getattr(step, "center_", None))
    is_standard = isinstance(step, preprocessing.StandardScaler)
    if is_standard and are_means_of_float32(step):
        tracer.check_type(dtype, FLOAT32)
    operation = partial(Standardizing, scaler=step) if is_standard else Operation
    traces = [
        trace.then(operation(_on_one_column(step, at, dtype, is_sparse)), dtype=dtype)
        for at, trace in enumerate(block.traces)
    ]
    return Block(traces, "sparse" if is_sparse else "array")


def _discretizer(tracer: Tracer, step: Any, block: Block) -> Block:
    given, ordinal = tracer.validated_type(block), copy(step)
    if block.container != "polars":
        tracer.check_type(given, *step.bin_edges_)
    ordinal.encode = "ordinal"
    dtype = step.dtype or (given if given == np.float32 else FLOAT64)
    traces = [
        trace.then(Operation(_on_one_column(ordinal, at, given), (), range(bins)), dtype=dtype)
        for at, (trace, bins) in enumerate(zip(block.traces, step.n_bins_, strict=True))
    ]
    if step.encode == "ordinal":
        return Block(traces, "array")
    hot = _one_hot_encoder(tracer, step._encoder, Block(traces, "array"))
    return replace(hot, traces=[trace.then(dtype=dtype) for trace in hot.traces])


def _imputer(tracer: Tracer, step: Any, block: Block) -> Block:
    computes = step.strategy not in ("constant", "most_frequent")
    dtype = tracer.validated_type(block) if computes else tracer.common_type(block.traces)
    dtype = step._fit_dtype if step._fit_dtype.kind == "O" else dtype
    tracer.check_type(dtype, step._fit_dtype)
    blank = np.nan if step.missing_values is pandas_null() else step.missing_values
    if is_short_float(dtype) and blank is not None:
        blank = float(np.result_type(dtype, blank).type(blank))

    if blank != blank and step.missing_values is not pandas_null() and dtype.kind == "O":
        pairs = zip(block.traces, step.statistics_, strict=True)
        tracer.flags |= {trace.column for trace, fill in pairs if isinstance(fill, bool | np.bool_)}

    def is_blank(values: Array) -> Array:
        if step.missing_values is pandas_null():
            return np.asarray((values != values) | np.equal(values, np.array(None)))
        return np.asarray(values != values if blank != blank else values == blank)

    def filling(statistic: Any) -> Operation:
        fill = np.array(statistic, getattr(step, "_fill_dtype", dtype))
        fill = fill.astype(dtype) if is_short_float(dtype) else fill

        def filled(values: Array) -> Array:
            # Among numbers, text can only be an unseen category, and so is NaN after this step.
            is_foreign = isinstance(fill.item(), str) and values.dtype != object
            return np.where(is_blank(values), np.nan if is_foreign else fill.item(), values)

        return Operation(filled, [blank])

    traces = [
        trace.then(filling(statistic), dtype=dtype)
        for trace, statistic in zip(block.traces, step.statistics_, strict=True)
        if statistic == statistic or step.keep_empty_features
    ]
    is_sparse = block.container == "sparse"
    if step.add_indicator:
        flag = [Operation(lambda values: is_blank(values) * 1.0, [blank], (0, 1))]
        flag += [LEAVE_OUT_ZEROS] * is_sparse
        flagged = (block.traces[at].stored_in_full() for at in step.indicator_.features_)
        traces += [trace.then(*flag, dtype=dtype) for trace in flagged]
    return Block(traces, "sparse" if is_sparse else "array")


def _number_encoder(tracer: Tracer, step: Any, block: Block) -> Block:
    """`OrdinalEncoder`, and `TargetEncoder`, which for several classes gives a column to each."""
    looked_up, encoded = _looked_up(tracer, step, block), _encoded_categories(tolerant(step))
    each = encoded.shape[1] // len(looked_up)
    traces = [
        looked_up[at // each].then(Operation(numbers.astype(np.float64).take), dtype=encoded.dtype)
        for at, numbers in enumerate(encoded.T)
    ]
    return Block(traces, "array")


def _one_hot_encoder(tracer: Tracer, step: Any, block: Block) -> Block:
    encoder, traces = tolerant(step), list[Trace]()
    encoder.sparse_output = True
    encoded, stored = _encoded_categories(encoder).tocsc(), [LEAVE_OUT_ZEROS] * step.sparse_output
    for trace, width in zip(_looked_up(tracer, step, block), step._n_features_outs, strict=True):
        ones, codes = (
            encoded[:, len(traces) : len(traces) + width].tocoo(),
            np.full(encoded.shape[0], -1),
        )
        codes[ones.row] = ones.col
        coded = trace.then(Operation(codes.take), dtype=step.dtype)
        traces += [coded.then(OneHot(code), *stored) for code in range(width)]
    return Block(traces, "sparse" if step.sparse_output else "array")


def _looked_up(tracer: Tracer, encoder: Any, block: Block) -> list[Trace]:
    traces = []
    for trace, categories in zip(block.traces, encoder.categories_, strict=True):
        if not any(operation.outputs for operation in trace.operations):
            tracer.check_type(trace.dtype, categories)
        traces.append(trace.then(Lookup(categories.tolist())))
    return traces


def _encoded_categories(encoder: Any) -> Any:
    """The encoder's own output for rows that hold each column's categories, then unseen ones."""
    lists = encoder.categories_
    rows = np.full((max(map(len, lists)) + 1, len(lists)), object())
    for at, categories in enumerate(lists):
        rows[: len(categories), at] = categories
    return _on_arrays(encoder).transform(rows)


def _on_one_column(
    step: Any, at: int, dtype: np.dtype[Any], is_sparse: bool = False
) -> Callable[[Array], Array]:
    """The step's own `transform`, so that the arithmetic is that of the installed release."""

    def transform(values: Array) -> Array:
        narrowed = _on_arrays(step)
        narrowed.n_features_in_ = 1
        for name in _BY_COLUMN:
            if getattr(step, name, None) is not None:
                setattr(narrowed, name, getattr(step, name)[at : at + 1])
        column = values.astype(dtype)[:, None]
        with sklearn.config_context(assume_finite=True):
            found = narrowed.transform(sparse.csr_array(column) if is_sparse else column)
        return np.asarray(found.toarray() if is_sparse else found, np.float64)[:, 0]

    return transform


def _on_arrays(step: Any) -> Any:
    """A copy that takes and gives no frames."""
    step = copy(step)
    vars(step).pop("feature_names_in_", None)
    step._sklearn_output_config = {"transform": "default"}
    return step


def _frames_of(step: Any) -> Literal["frame", "polars"] | None:
    """The kind of frame that a step gives, if any."""
    output = _get_output_config("transform", step)["dense"]
    return None if output == "default" else "polars" if output == "polars" else "frame"


def needs_example(form: str, rows: str = "a few rows") -> InputError:
    return InputError(
        f"The pipeline may have been fitted on {form}, which can change a score. "
        f"Pass {rows} as `example`, in the form used in training."
    )


_STEPS: dict[type, Callable[[Tracer, Any, Block], Block]] = {
    compose.ColumnTransformer: _column_transformer,
    impute.SimpleImputer: _imputer,
    preprocessing.StandardScaler: _scaler,
    preprocessing.MinMaxScaler: _scaler,
    preprocessing.RobustScaler: _scaler,
    preprocessing.KBinsDiscretizer: _discretizer,
    preprocessing.OrdinalEncoder: _number_encoder,
    preprocessing.TargetEncoder: _number_encoder,
    preprocessing.OneHotEncoder: _one_hot_encoder,
}
