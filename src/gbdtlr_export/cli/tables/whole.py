"""Whole tables in memory, with types found from their values: for training, and as examples."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from gbdtlr_export.cli.tables.cells import Cells
from gbdtlr_export.cli.tables.inference import infer_columns
from gbdtlr_export.cli.tables.names import is_unnamed
from gbdtlr_export.cli.tables.request import Request
from gbdtlr_export.cli.tables.rows import joined, read_rows, require_rows
from gbdtlr_export.cli.tables.sources import Source, open_sources
from gbdtlr_export.cli.terminal import tell
from gbdtlr_export.errors import InputError, listed, quoted


@dataclass(frozen=True)
class WholeTable:
    """The rows of all the files, the last `validation_rows` of them from the validation files.

    `names` has every column of the first file, feature or not.
    """

    features: pa.Table
    categorical: list[str]
    label: Cells | None
    weight: Cells | None
    validation_rows: int
    names: Sequence[str]
    has_names: bool


def read_whole(request: Request, validation: Sequence[str] = ()) -> WholeTable:
    with open_sources([*request.paths, *validation], request.options, request.names) as sources:
        first = sources[0]
        flagged = request.resolve(first)
        label, weight = flagged.get("--label", []), flagged.get("--weight", [])
        if label and label == weight:
            raise InputError("--label and --weight name the same column. Give each its own.")
        features = _feature_positions(first, {*label, *weight, *flagged.get("--drop", ())})
        parts: dict[int, list[Cells]] = {at: [] for at in (*features, *label, *weight)}
        counts = []
        for source in sources:
            positions = _same_columns(first, list(parts), source)
            counts.append(0)
            for rows in read_rows(source, positions, labelled=True):
                counts[-1] += len(rows)
                for at, here in zip(parts, positions, strict=True):
                    parts[at].append(rows.cells(here))
    split = len(request.paths)
    require_rows(sum(counts[:split]), sources[:split])
    if validation:
        require_rows(sum(counts[split:]), sources[split:])

    columns = {at: joined(parts.pop(at), first.names[at]) for at in list(parts)}
    categorical = [first.names[at] for at in flagged.get("--categorical", ()) if at in features]
    return WholeTable(
        features=pa.table(infer_columns([columns[at] for at in features], categorical)),
        categorical=categorical,
        label=columns[label[0]] if label else None,
        weight=columns[weight[0]] if weight else None,
        validation_rows=sum(counts[split:]),
        names=list(first.names),
        has_names=first.scan.has_names,
    )


def _feature_positions(source: Source, others: set[int]) -> list[int]:
    positions = []
    for at, name in enumerate(source.names):
        if at in others:
            continue
        if is_unnamed(name):  # a saved row index, or what a trailing separator leaves
            tell(f"{source.path}: left out column {at}, which has no name. Name it to use it.")
        else:
            source.names.find(name)  # refuses a name that is used twice
            positions.append(at)
    if not positions:
        raise InputError(f"{source.path} has no feature columns. {source.names.describe()}")
    return positions


def _same_columns(first: Source, positions: list[int], source: Source) -> list[int]:
    """Where the first file's columns are in another."""
    if source.names == first.names:
        return positions
    if source.scan.has_names and not first.scan.has_names:
        raise InputError(
            f"{source.path} seems to have a header, and {first.path} none. "
            "Name it first, or give --no-header."
        )
    if not source.scan.has_names:
        if len(source.names) == len(first.names):
            return positions
        raise InputError(
            f"{source.path} has no header and {len(source.names)} columns, but {first.path} has "
            f"{len(first.names)}. Give files with the same columns."
        )
    found = {first.names[at]: source.names.find(first.names[at]) for at in positions}
    if absent := [name for name, at in found.items() if at is None]:
        raise InputError(
            f"{source.path} has no column {listed(absent)}, which {first.path} has. "
            f"Add it, or leave it out with --drop {quoted(absent[0])}."
        )
    return [at for at in found.values() if at is not None]
