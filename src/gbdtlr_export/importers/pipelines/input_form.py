"""The form of a pipeline's input: its names, its columns' types, and whether it is sparse."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy import sparse

from gbdtlr_export.errors import InputError
from gbdtlr_export.importers.example import Categories, Example, aligned
from gbdtlr_export.importers.pipelines.raw_columns import RawColumn
from gbdtlr_export.importers.pipelines.steps import (
    FLOAT64,
    Block,
    Tracer,
    is_short_float,
    needs_example,
)
from gbdtlr_export.importers.pipelines.traces import LEAVE_OUT_ZEROS, Trace, rounding_to
from gbdtlr_export.importers.refusals import refusal
from gbdtlr_export.inputs import arrow
from gbdtlr_export.inputs.cells import machine_numbers
from gbdtlr_export.inputs.names import match_names
from gbdtlr_export.inputs.tables import Table, is_sparse
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.landmarks import landmarks
from gbdtlr_export.model.schema import made_up_names


@dataclass(frozen=True)
class InputForm:
    """Without an example, the input is taken to be dense and its numbers to be float64.

    Attributes
    ----------
    recorded
        The names that the pipeline was fitted with.
    names
        Those, or else the example's.
    types, categories
        By position, the types other than float64, and the columns that hold categories.
    is_polars
        Whether it is a polars frame, or an Arrow table, which scikit-learn reads alike.
    is_widened
        Whether the pipeline is asked with short floats that were made float64 again.
    """

    width: int
    recorded: Sequence[str] | None
    names: Sequence[str] | None
    is_known: bool = False
    is_sparse: bool = False
    types: Mapping[int, np.dtype[Any]] = field(default_factory=dict)
    categories: Mapping[int, Categories] = field(default_factory=dict)
    is_polars: bool = False
    is_widened: bool = False

    @classmethod
    def of(cls, first_step: Any, example: Example | None) -> Self:
        width, fitted = first_step.n_features_in_, getattr(first_step, "feature_names_in_", None)
        recorded = None if fitted is None else list(map(str, fitted))
        if example is None:
            return cls(width, recorded, recorded)
        names = recorded or example.names
        if recorded and example.names:  # which need not have the columns that are dropped
            found = match_names(recorded, example.names)
            places = {at: place for at, place in enumerate(found) if place is not None}
        else:
            places = dict(enumerate(range(aligned(example, recorded, width).width)))
        categories = {
            at: example.categories[p] for at, p in places.items() if p in example.categories
        }
        if (table := example.rows) is not None:
            types = {at: _type_of(table, place) for at, place in places.items()}
            types = {at: dtype for at, dtype in types.items() if dtype != FLOAT64}
            form = cls(width, recorded, names, True, is_sparse(table.matrix), types, categories)
            return replace(form, is_polars=table.stream is not None)
        saved = example.model.metadata.get("pipeline", {}) if example.model else {}
        types = {at: np.dtype(name) for name, own in saved.get("types", {}).items() for at in own}
        form = cls(width, recorded, names, True, saved.get("sparse", False), types, categories)
        return replace(form, is_polars=saved.get("polars", False))

    @property
    def column_names(self) -> Sequence[str]:
        return self.names or made_up_names(self.width)

    @property
    def texts(self) -> set[int]:
        """The columns that the example shows to hold text."""
        listed = self.categories.items()
        return {at for at, own in listed if all(isinstance(value, str) for value in own.values)}

    def as_metadata(self) -> dict[str, Any]:
        """From this, `verify` gives the pipeline its probe rows in the same form."""
        positions = defaultdict(list)
        for at, dtype in self.types.items():
            positions[dtype.name].append(at)
        return {"sparse": self.is_sparse, "types": positions} | (
            {"polars": True} if self.is_polars else {}
        )

    def block(self) -> Block:
        """The columns as the first step gets them. Short floats are rounded from what we read."""
        traces = []
        for at in range(self.width):
            trace = Trace(at, (), dtype := self.types.get(at, FLOAT64))
            trace = trace.then(rounding_to(dtype)) if is_short_float(dtype) else trace
            trace = trace.then(dtype=self._asked_type(dtype))
            traces.append(trace.then(LEAVE_OUT_ZEROS) if self.is_sparse else trace)
        if self.is_polars:
            return Block(traces, "polars")
        return Block(traces, "sparse" if self.is_sparse else "frame" if self.names else "array")

    def _asked_type(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        return FLOAT64 if self.is_widened and is_short_float(dtype) else dtype

    def every_category(self, model: Model) -> Any:
        """Rows for the pipeline that hold each category of the model that was made from it."""
        marks, positions = landmarks(model), {name: at for at, name in enumerate(self.column_names)}
        rows = np.column_stack([np.resize(own, max(map(len, marks))) for own in marks])
        columns = {
            positions[column.name]: RawColumn.of_column(column, place)
            for place, column in enumerate(model.schema.columns)
            if column.name in positions
        }
        return self.rows_for_pipeline(columns, rows)

    def rows_for_pipeline(self, columns: Mapping[int, RawColumn], rows: Array) -> Any:
        """Encoded rows in this form. The columns that the model lacks are missing."""
        cells = []
        for at in range(self.width):
            raw, dtype = columns.get(at), self.types.get(at, FLOAT64)
            values = _own_values(raw, rows) if raw else np.full(len(rows), np.nan, object)
            if is_short_float(dtype):
                values = values.astype(dtype).astype(self._asked_type(dtype))
            cells.append(values)
        if not self.recorded and len(set(self.types.values())) + (len(self.types) < self.width) < 2:
            matrix = np.column_stack(cells)
            return sparse.csr_array(matrix) if self.is_sparse else matrix
        try:
            import pandas
        except ImportError:
            raise InputError("This pipeline was fitted on a frame. Install pandas.") from None
        series = (pandas.Series(values, dtype=values.dtype) for values in cells)
        return pandas.DataFrame(dict(zip(self.recorded or range(self.width), series, strict=True)))


def _type_of(table: Table, place: int) -> np.dtype[Any]:
    """The type in which scikit-learn reads a column."""
    if table.matrix is not None:
        return FLOAT64 if table.matrix.dtype.kind not in "fiub" else np.dtype(table.matrix.dtype)
    cells = table.cells(place)
    if arrow.is_arrow(cells) and table.stream is None:  # It widens pandas' nullable types.
        return np.dtype(object) if arrow.is_text(cells) else FLOAT64
    numbers = machine_numbers(next(iter(arrow.pieces(cells)), []))
    return np.dtype(object) if numbers is None else numbers.dtype


def _own_values(raw: RawColumn, rows: Array) -> Array:
    encoded = rows[:, raw.place]
    if raw.values is None:
        return np.where(np.isnan(encoded), raw.missing, encoded)
    return raw.values[raw.vocabulary.slots(encoded)]


def traced(steps: list[Any], given: InputForm) -> tuple[InputForm, Block, list[np.dtype[Any]]]:
    """The form in which to ask the pipeline, its steps' output, and their precisions.

    A column of small integers is scaled in the short float type of its neighbours. It is then
    taken to have that type, which holds all of its values and those of the probe rows too.
    """

    def run(form: InputForm) -> tuple[Tracer, Block]:
        tracer = Tracer(form.is_known)
        return tracer, reduce(lambda block, step: tracer.through(step, block), steps, form.block())

    tracer, block = run(given)
    # An encoder would show a None among its categories. Other steps leave no trace of one.
    if not given.is_known and any(
        t.column in tracer.flags and not t.up_to_lookup for t in block.traces
    ):
        raise needs_example("flags that are None where missing", "rows that have their gaps")
    if given.is_polars:  # The pipeline is asked through pandas, in types that it treats alike.
        forms = (replace(given, is_polars=False, is_widened=wide) for wide in (False, True))
        alike = next((f for f in forms if run(f)[0].precisions == tracer.precisions), None)
        if alike is None:
            raise refusal(
                "a pipeline that computes on float32 columns of polars or Arrow in two float types",
                "Cast those columns to Float64, and fit the pipeline again.",
            )
        return traced(steps, alike)
    form = replace(given, types={**given.types, **tracer.promoted})
    if tracer.promoted:
        second, block = run(form)
        if second.precisions != tracer.precisions:
            raise refusal(
                "a pipeline that scales one column of small integers in two float types",
                "Give that column a float type, and fit the pipeline again.",
            )
    return form, block, tracer.precisions
