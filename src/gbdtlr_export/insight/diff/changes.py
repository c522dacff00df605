"""What differs between two models, found without any data."""

import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdtlr_export.insight.text import counted
from gbdtlr_export.model import Column, Model, Schema
from gbdtlr_export.model.forest import ROUTING_ARRAYS


@dataclass(frozen=True)
class Change:
    """A difference in interface, which is `breaking` if a caller of the old model must adapt."""

    text: str
    breaking: bool = True
    column: str | None = None


def interface_changes(a: Model, b: Model) -> list[Change]:
    """The changes from `a` to `b`, breaking ones first."""
    changes = [*_output_changes(a, b), *_schema_changes(a.schema, b.schema)]
    return sorted(changes, key=lambda change: not change.breaking)


def trees_differ(a: Model, b: Model) -> bool:
    """Whether the trees route rows differently. Leaf weights do not count."""
    return _features(a) != _features(b) or not all(
        np.array_equal(getattr(a.forest, name), getattr(b.forest, name)) for name in ROUTING_ARRAYS
    )


def weights_differ(a: Model, b: Model) -> bool:
    return (
        not np.array_equal(a.regression.weights, b.regression.weights)
        or a.regression.numeric_terms != b.regression.numeric_terms
        or a.link_scale != b.link_scale
    )


def _features(model: Model) -> list[Any]:
    columns = model.schema.columns
    return [
        (f.column, columns[f.column].vocabulary, f.intervals.tolist(), f.missing.tolist())
        for f in model.forest.features
    ]


def _output_changes(a: Model, b: Model) -> Iterator[Change]:
    for what, old, new in (
        ("the classes", a.classes, b.classes),
        ("the number of outputs", a.outputs, b.outputs),
        ("the link", a.link, b.link),
    ):
        if old != new:
            yield Change(f"{what} changed from {reprlib.repr(old)} to {reprlib.repr(new)}")


def _schema_changes(a: Schema, b: Schema) -> Iterator[Change]:
    old, new = ({column.name: column for column in schema.columns} for schema in (a, b))
    for name in old | new:
        if name not in old:
            yield Change(f"column {name!r} was added; every caller must send it", column=name)
        elif name not in new:
            text = f"column {name!r} was removed; arrays and ONNX inputs must leave it out"
            yield Change(text, column=name)
        else:
            yield from _column_changes(old[name], new[name])
    if [name for name in old if name in new] != [name for name in new if name in old]:
        yield Change("the columns changed order; arrays and ONNX inputs bind by position")
    if a.absent_is_missing != b.absent_is_missing:
        now, before = ("missing", "0") if b.absent_is_missing else ("0", "missing")
        yield Change(f"an entry left out of a sparse matrix is now {now}, not {before}")


def _column_changes(old: Column, new: Column) -> Iterator[Change]:
    name = old.name
    if old.kind != new.kind:
        yield Change(f"column {name!r} changed from {old.kind} to {new.kind}", column=name)
    elif old.kind != "numeric":
        before, after = set(old.vocabulary), set(new.vocabulary)
        if old.stand_in != new.stand_in:
            text = f"column {name!r} marks missing with {new.stand_in!r}, not {old.stand_in!r}"
            yield Change(text, column=name)
        if before != after:
            text = (
                f"column {name!r} gained {len(after - before):,} and lost "
                f"{len(before - after):,} of {counted(len(before), 'value')}"
            )
            yield Change(text, breaking=False, column=name)
