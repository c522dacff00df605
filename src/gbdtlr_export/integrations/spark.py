"""Scoring Spark DataFrames. It needs the `spark` extra, on the workers too."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, types

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.names import check_optional, locate
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Model, require_model
from gbdtlr_export.scoring import Scorer

__all__ = ["score"]

_NUMBERS = (types.NumericType, types.BooleanType, types.NullType)
_SPARK_TYPES = {
    "numeric": (_NUMBERS, "numbers"),
    "integer": (_NUMBERS, "integer ids"),
    "string": ((types.StringType, types.NullType), "strings"),
}


def score(
    frame: DataFrame, model: Model, *, column: str = "prediction", optional: Collection[str] = ()
) -> DataFrame:
    """Add the model's predictions to a DataFrame, lazily, keeping its rows and columns.

    The model is broadcast once, and each Python worker builds one `Scorer` from it.

    Parameters
    ----------
    column
        The new column's name. It is a double, or an array of doubles with one per class.
    optional
        Columns of the model that the frame may lack, and that are then missing.

    Raises
    ------
    GbdtlrError
        At once, before any job runs, if a column is absent or of the wrong type.
    """
    require_model(model)
    if column.casefold() in map(str.casefold, frame.columns):
        raise InputError(f"The frame already has a column {column!r}. Pass another as `column=`.")
    optional = check_optional(model.schema, optional)
    places = _find_columns(frame, model, optional)
    shipped = _ship(_BatchScorer(model, optional, places), frame.sparkSession)

    def score_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        # A worker unpickles a broadcast once, and keeps it from one task to the next.
        return map(shipped.value.append_scores, batches)

    # mapInArrow looks columns up by name, which fails on dots and on repeated names.
    numbered = frame.toDF(*(f"c{at}" for at in range(len(frame.columns))))
    number = types.DoubleType()
    added = types.StructField("scores", number if model.outputs == 1 else types.ArrayType(number))
    schema = types.StructType([*numbered.schema.fields, added])
    return numbered.mapInArrow(score_partition, schema).toDF(*frame.columns, column)


def _find_columns(frame: DataFrame, model: Model, optional: Collection[str]) -> dict[str, int]:
    """Where the frame has each of the model's columns."""
    fields, places = frame.schema.fields, {}
    found = locate(model.schema, frame.columns, optional)
    for column, at in zip(model.schema.columns, found, strict=True):
        if at is not None:
            accepted, expected = _SPARK_TYPES[column.kind]
            if not isinstance(fields[at].dataType, accepted):
                raise InputError(
                    f"Column {fields[at].name!r} is of type {fields[at].dataType.simpleString()}, "
                    f"but the model expects {expected}. Read or derive it as in training."
                )
            places[column.name] = at
    return places


def _ship(value: object, session: Any) -> Any:
    if hasattr(session, "sparkContext"):
        return session.sparkContext.broadcast(value)
    # Spark Connect has no broadcasts, so the value travels inside the query's plan.
    return SimpleNamespace(value=value)


@dataclass
class _BatchScorer:
    """What travels to the workers, each of which builds a scorer for its own processor."""

    model: Model
    optional: Collection[str]
    places: dict[str, int]

    @lazy
    def scorer(self) -> Scorer:
        # Spark already runs a worker on each core.
        return Scorer(self.model, threads=1, optional=self.optional)

    def append_scores(self, batch: Any) -> Any:
        inputs = batch.select(list(self.places.values())).rename_columns(list(self.places))
        scores = self.scorer.predict(inputs)
        column = pa.array(scores.ravel())
        if scores.ndim == 2:
            rows = pa.FixedSizeListArray.from_arrays(column, scores.shape[1])
            column = rows.cast(pa.list_(pa.float64()))
        return batch.append_column("scores", column)
