"""The rows of several files, read for a model."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gbdtlr_export.cli.tables.cells import Cells
from gbdtlr_export.cli.tables.features import FeatureReader
from gbdtlr_export.cli.tables.labels import class_indices, weights_of
from gbdtlr_export.cli.tables.request import Request
from gbdtlr_export.cli.tables.rows import Rows, joined, read_rows, require_rows
from gbdtlr_export.cli.tables.sources import Source, open_sources
from gbdtlr_export.inputs.binding import typed_values
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array

# A column that is kept or grouped by may be a feature too.
_NEVER_FEATURES = ("--label", "--weight", "--drop")


@dataclass(frozen=True)
class Batch:
    """Rows whose cells are converted only when asked for, on whichever thread asks."""

    rows: Rows
    readers: Sequence[FeatureReader]
    flagged: Mapping[str, Sequence[int]]

    def features(self) -> pa.Table:
        """The columns of every model, with the first model's types."""
        columns: dict[str, pa.Array] = {}
        for reader in self.readers:
            columns = reader.read(self.rows) | columns
        return pa.table(columns)

    def cells(self, flag: str) -> list[Cells]:
        return [self.rows.cells(at) for at in self.flagged.get(flag, ())]

    def labels(self, model: Model) -> Array | None:
        for cells in self.cells("--label"):
            indices = class_indices(cells, model.classes)
            return np.array(model.classes, object).take(indices)
        return None

    def weights(self) -> Array | None:
        return next(map(weights_of, self.cells("--weight")), None)


class Sample(NamedTuple):
    """All the rows at once. `groups` is the --by column."""

    features: pa.Table
    labels: Array | None
    weights: Array | None
    groups: Cells | None


def read_sample(request: Request, *models: Model) -> Sample:
    tables, labels, weights, groups = [], [], [], []
    for batch in read_batches(request, *models):
        tables.append(batch.features())
        labels.append(batch.labels(models[0]))
        weights.append(batch.weights())
        groups += batch.cells("--by")
    return Sample(
        _stacked(tables, models),
        None if labels[0] is None else np.concatenate(labels),  # type: ignore[arg-type]
        None if weights[0] is None else np.concatenate(weights),  # type: ignore[arg-type]
        joined(groups, groups[0].name) if groups else None,
    )


def _stacked(tables: Sequence[pa.Table], models: Sequence[Model]) -> pa.Table:
    """One table, although files may hold a column in different types."""
    columns = {}
    for column in {c.name: c for model in reversed(models) for c in model.schema.columns}.values():
        parts = [table[column.name].chunk(0) for table in tables]
        if len({part.type for part in parts}) > 1:
            parts = [pa.array(typed_values(column, part)) for part in parts]
        columns[column.name] = pa.chunked_array(parts)
    return pa.table(columns)


def read_batches(request: Request, *models: Model) -> Generator[Batch, None, None]:
    """Every row, in order. All the files' columns are checked before the first row is given."""
    needed = [name for name in models[0].feature_names if name not in request.optional]
    with open_sources(request.paths, request.options, [*needed, *request.names]) as sources:
        plans = [_plan(request, source, models) for source in sources]
        count = 0
        for source, (readers, flagged) in zip(sources, plans, strict=True):
            positions = [at for reader in readers for at in reader.positions.values()]
            positions += [at for flag, ats in flagged.items() if flag != "--drop" for at in ats]
            for rows in read_rows(source, positions, labelled=bool(flagged.get("--label"))):
                count += len(rows)
                yield Batch(rows, readers, flagged)
        require_rows(count, sources)


def _plan(
    request: Request, source: Source, models: Sequence[Model]
) -> tuple[list[FeatureReader], dict[str, list[int]]]:
    flagged = request.resolve(source)
    others = {at for flag in _NEVER_FEATURES for at in flagged.get(flag, ())}
    readers = []
    for model in models:
        known = {name for other in models if other is not model for name in other.feature_names}
        optional = [n for n in request.optional if n in model.feature_names or n not in known]
        readers.append(FeatureReader(model, source, others, optional))
    return readers, flagged
