"""DATA read for a model, whose schema says which columns to take and of what types."""

from argparse import Namespace
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gbdtlr_export.cli.data_files import DataFile, FileRows, SkipEmpty, open_data, require_rows
from gbdtlr_export.cli.sparse_data import feature_matrix, first_index_of, stacked, with_signs_read
from gbdtlr_export.cli.terminal import tell
from gbdtlr_export.errors import InputError, listed
from gbdtlr_export.inputs.from_files.file_columns import ColumnReader, FileColumn, concatenated
from gbdtlr_export.inputs.from_files.file_labels import checked_labels, checked_weights
from gbdtlr_export.inputs.from_files.file_types import typed_alone
from gbdtlr_export.inputs.names import check_optional, locate
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array

TABLE_KEY = "training_table"
"""In a model's metadata: the "columns" of the file that it was trained on, its "label" and, if it
was libsvm text, its "first_index"."""


class _Plan:
    """Where one file has the columns of the models and of the flags."""

    def __init__(
        self, file: DataFile, args: Namespace, models: Sequence[Model], first_index: int
    ) -> None:
        self.flagged, self.model, self.first_index = file.flagged(args), models[0], first_index
        # A column that is kept or grouped by may be a feature too. So may a weight or a baseline,
        # where the features are found by name.
        others = {*self.flagged["label"], *self.flagged.pop("drop")}
        if not (file.contents.has_header and self.model.schema.named):
            others.update(self.flagged["weight"], self.flagged["baseline"])
        self.features: dict[str, tuple[int | None, ColumnReader]] = {}
        models = () if file.contents.is_sparse else models
        every_name = {name for model in models for name in model.feature_names}
        for model in models:
            elsewhere = every_name.difference(model.feature_names)
            optional = check_optional(model.schema, set(args.optional) - elsewhere)
            if self.features.keys() >= set(model.feature_names):
                continue
            try:
                positions = _positions(file, model, others, optional)
            except InputError:
                if model is self.model:
                    raise
                continue  # The file lacks a candidate's new columns, which `diff` reports.
            for column, at in zip(model.schema.columns, positions, strict=True):
                self.features.setdefault(column.name, (at, ColumnReader(column, file.notation)))
        self.positions = [at for at, _ in self.features.values() if at is not None]
        self.positions += [at for flagged in self.flagged.values() for at in flagged]


@dataclass(frozen=True)
class ModelRows:
    """Rows whose cells are converted only when asked for, on whichever thread asks."""

    rows: FileRows
    plan: _Plan

    def take(self, indices: Array) -> "ModelRows":
        return ModelRows(self.rows.take(indices), self.plan)

    def features(self) -> Any:
        """A dict of every model's columns, with the first model's types; or a sparse matrix."""
        if self.rows.matrix is not None:
            width = len(self.plan.model.schema.columns)
            return feature_matrix(self.rows, self.plan.first_index, width)
        return {
            name: reader.read(None if at is None else self.rows.column(at), len(self.rows))
            for name, (at, reader) in self.plan.features.items()
        }

    def flagged(self, flag: str) -> list[FileColumn]:
        columns = list(map(self.rows.column, self.plan.flagged[flag]))
        if flag == "label" and self.rows.matrix is not None:
            return [with_signs_read(labels, self.plan.model) for labels in columns]
        return columns

    def labels(self, model: Model) -> pa.Array | None:
        return next((checked_labels(c, model.classes) for c in self.flagged("label")), None)

    def weights(self) -> Array | None:
        return next(map(checked_weights, self.flagged("weight")), None)


@contextmanager
def read_batches(args: Namespace, *models: Model) -> Iterator[Iterator[ModelRows]]:
    """Every row, in order. All the files' columns are checked before the first row is given."""
    needed = [name for name in models[0].feature_names if name not in args.optional]
    # Scores are matched to rows by their order, so without labels an empty row keeps its place.
    skip_empty: SkipEmpty = "nowhere" if args.keep_empty_rows else "at the end"
    if getattr(args, "label", None) is not None:
        skip_empty = "anywhere"
    with open_data(args, args.data, needed) as files:
        first_index = _first_index(args, files, models[0]) if files[0].contents.is_sparse else 0
        plans = [_Plan(file, args, models, first_index) for file in files]

        def batches() -> Iterator[ModelRows]:
            count = 0
            for file, plan in zip(files, plans, strict=True):
                for rows in file.rows(plan.positions, skip_empty):
                    count += len(rows)
                    yield ModelRows(rows, plan)
            require_rows(count, files)

        yield batches()


def _first_index(args: Namespace, files: Sequence[DataFile], model: Model) -> int:
    match args.first_index, model.metadata.get(TABLE_KEY):
        case (int(given), _) | (None, {"first_index": int(given)}):
            return given
    return first_index_of(files, model)


class Sample(NamedTuple):
    """All the rows at once, and the columns that --by, --group and --baseline name."""

    features: Any
    labels: pa.Array | None
    weights: Array | None
    by: FileColumn | None
    group: FileColumn | None
    baseline: FileColumn | None

    def divisions(self) -> dict[str, Any]:
        """The arguments `by` and `group` of `evaluate` and `diff`."""
        given = {"by": self.by, "group": self.group}
        return {
            name: cells and typed_alone(cells, categorical=True) for name, cells in given.items()
        }


def read_sample(args: Namespace, *models: Model) -> Sample:
    features, labels, weights = [], [], list[Array]()
    others = {flag: list[FileColumn]() for flag in ("by", "group", "baseline")}
    with read_batches(args, *models) as batches:
        for batch in batches:
            features.append(batch.features())
            labels += batch.flagged("label")
            weights += map(checked_weights, batch.flagged("weight"))
            for flag, parts in others.items():
                parts += batch.flagged(flag)
    return Sample(
        _joined(features) if isinstance(features[0], dict) else stacked(features),
        checked_labels(concatenated(labels), models[0].classes) if labels else None,
        np.concatenate(weights) if weights else None,
        *(concatenated(parts) if parts else None for parts in others.values()),
    )


def _joined(batches: Sequence[dict[str, pa.Array]]) -> dict[str, Any]:
    names = (name for name in batches[0] if all(name in batch for batch in batches))
    return {name: _one_column([batch[name] for batch in batches]) for name in names}


def _one_column(parts: Sequence[pa.Array]) -> Any:
    """One column. If files hold it in different types it is a list, since a cast can round ids."""
    types = {part.type for part in parts if part.null_count < len(part)} or {parts[0].type}
    if len(types) > 1:
        return [value for part in parts for value in part.to_pylist()]
    (common,) = types
    return pa.chunked_array([p if p.type == common else pa.nulls(len(p), common) for p in parts])


def _positions(
    file: DataFile, model: Model, others: Collection[int], optional: Collection[str]
) -> Sequence[int | None]:
    """Where each of the model's columns is. `others` are positions that hold no feature."""
    free = [at for at in range(len(file.names)) if at not in others]
    if not file.contents.has_header:
        return _without_a_header(file, model, free)
    if not model.schema.named:
        free = [at for at in free if not file.is_index(at)]
        if file.contents.sep and not set(model.feature_names).intersection(file.names):
            tell(
                f"{file.path}: took its first line for a header; --no-header scores that line too."
            )
    try:
        found = locate(model.schema, [file.names[at] for at in free], optional)
    except InputError as error:
        if taken := {file.names[at] for at in others} & (set(model.feature_names) - {*optional}):
            raise InputError(
                f"{file.path}: the model needs {listed(sorted(taken))} as a feature, so a flag "
                "such as --label or --drop cannot name it."
            ) from None
        raise InputError(
            f"{file.path}: {error} See --optional and --drop. {file.describe()}"
        ) from None
    return [None if at is None else free[at] for at in found]


def _without_a_header(file: DataFile, model: Model, free: list[int]) -> list[int]:
    """Lay the columns out as in the training file, with or without its label, or as the model's."""
    names = model.feature_names
    match model.metadata.get(TABLE_KEY):
        case {"columns": list(trained), "label": label} if all(n in trained for n in names):
            layouts = [trained, [name for name in trained if name != label]]
        case _:
            layouts = []
    for layout in layouts:
        if len(layout) == len(file.names):
            positions = list(map(layout.index, names))
            if set(positions) <= set(free):
                tell(f"{file.path} has no header: its columns are taken to be the training file's.")
                return positions
    if len(free) != len(names):
        raise InputError(
            f"{file.path} has {len(free)} feature column(s) and no header that names them, but "
            f"the model needs {len(names)}: {listed(names)}. Add a header, leave columns out "
            "with --drop, or see --sep, --skip and --header."
        )
    if model.schema.named:
        tell(f"{file.path} has no header: its columns are taken in the model's order.")
    return free
