"""What differs between two models, found without any data."""

import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdtlr_export.insight.text import calibration_text, counted
from gbdtlr_export.model import Column, Model, Regression, Schema
from gbdtlr_export.model.arrays import batch_bounds

_WEIGHT_ROWS_AT_A_TIME = 1024


@dataclass(frozen=True)
class Change:
    """A difference in interface, which is `breaking` if a caller of the old model must adapt."""

    text: str
    breaking: bool = True
    column: str | None = None


def interface_changes(a: Model, b: Model) -> list[Change]:
    """The changes from `a` to `b`, breaking ones first."""
    changes = [*_output_changes(a, b), *_schema_changes(a.schema, b.schema), *_table_changes(a, b)]
    return sorted(changes, key=lambda change: not change.breaking)


def weights_differ(a: Model, b: Model) -> bool:
    return (
        not _have_equal_weights(a.regression, b.regression)
        or a.regression.numeric_terms != b.regression.numeric_terms
        or _derived_terms(a) != _derived_terms(b)
        or a.link_scale != b.link_scale
        or _calibration_contents(a) != _calibration_contents(b)
    )


def _calibration_contents(model: Model) -> Any:
    if (found := model.calibration) is None:
        return None
    arrays = found.tree_offsets, found.biases, found.divisors, *found.knots
    return found.method, found.link, found.in_float32, [each.tobytes() for each in arrays]


def _have_equal_weights(a: Regression, b: Regression) -> bool:
    count = a.row_count
    blocks = (np.arange(*bounds) for bounds in batch_bounds(count, _WEIGHT_ROWS_AT_A_TIME))
    return count == b.row_count and all(
        np.array_equal(a.rows_at(at), b.rows_at(at)) for at in blocks
    )


def _derived_terms(model: Model) -> list[Any]:
    derived = (at for at in model.regression.term_columns if at >= len(model.schema.columns))
    return [_contents(model, column) for column in derived]


def _contents(model: Model, column: int) -> Any:
    """What a column's values stand for: a vocabulary, or a table's keys and one of its numbers."""
    if column < len(model.schema.columns):
        return model.schema.columns[column].vocabulary
    at, number = model.derivation(column)
    table = model.tables[at]
    parts = [(part.reading, _contents(model, part.feature.column)) for part in table.parts]
    return parts, table.keys.tobytes(), number is None or table.numbers[:, number].tobytes()


def _table_changes(a: Model, b: Model) -> Iterator[Change]:
    """Callers send only columns, so none of these breaks one."""

    def sizes(model: Model) -> dict[str, int]:
        found: dict[str, int] = {}
        for table in model.tables:
            name = ", ".join(repr(model.feature_names[at]) for at in sorted(table.columns))
            found[name] = found.get(name, 0) + table.size
        return found

    old, new = sizes(a), sizes(b)
    for name in old | new:
        if name not in new:
            yield Change(f"the table keyed by {name} was removed", breaking=False)
        elif new[name] != old.get(name):
            before = f", not {old[name]:,}" if name in old else " and is new"
            text = f"the table keyed by {name} has {counted(new[name], 'key')}{before}"
            yield Change(text, breaking=False)


def _output_changes(a: Model, b: Model) -> Iterator[Change]:
    for what, old, new in (
        ("the classes", a.classes, b.classes),
        ("the number of outputs", a.outputs, b.outputs),
        ("the link", a.link, b.link),
    ):
        if old != new:
            yield Change(f"{what} changed from {reprlib.repr(old)} to {reprlib.repr(new)}")
    before, after = calibration_text(a), calibration_text(b)
    if before != after:
        yield Change(f"the calibration changed from {before} to {after}", breaking=False)
    elif _calibration_contents(a) != _calibration_contents(b):
        yield Change("the calibration's curves changed", breaking=False)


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
