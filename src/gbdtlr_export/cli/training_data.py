"""DATA read whole, with types found from its values: for training, and as a model's example."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gbdtlr_export.cli.data_files import DataFile, open_data, require_rows
from gbdtlr_export.cli.sparse_data import feature_matrix, stacked
from gbdtlr_export.cli.terminal import tell
from gbdtlr_export.errors import InputError, listed, quoted
from gbdtlr_export.inputs.from_files.file_columns import FileColumn, concatenated
from gbdtlr_export.inputs.from_files.file_types import typed_columns


@dataclass(frozen=True)
class WholeTable:
    """The rows of all the files, the last `validation_rows` of them from the validation files.

    `names` has every column of the first file, feature or not. `features` is an Arrow table or,
    from libsvm text, a sparse matrix whose first column has the `first_index`.
    """

    features: Any
    categorical: list[str]
    label: FileColumn | None
    weight: FileColumn | None
    group: FileColumn | None
    time: FileColumn | None
    crosses: list[tuple[str, ...]]
    monotone: dict[str, int]
    validation_rows: int
    names: Sequence[str]
    has_header: bool
    first_index: int | None


def read_whole(args: Namespace, validation: Sequence[str] = ()) -> WholeTable:
    with open_data(args, [*args.data, *validation]) as files:
        first = files[0]
        flagged = first.flagged(args)
        if flagged["label"] and flagged["label"] == flagged["weight"]:
            raise InputError("--label and --weight name the same column. Give each its own.")
        if flagged["time"] and flagged["time"] == flagged["label"]:
            raise InputError("--label and --time name the same column. Give each its own.")
        first_index = (args.first_index or 0) if first.contents.is_sparse else None
        features = [] if first.contents.is_sparse else _feature_positions(first, flagged)
        crosses, monotone = _crosses_and_signs(args, first, features)
        roles = [flagged[flag] for flag in ("label", "weight", "group", "time")]
        parts: dict[int, list[FileColumn]] = {at: [] for role in (features, *roles) for at in role}
        counts, matrices = [], []
        for file in files:
            positions = _same_columns(first, list(parts), file)
            counts.append(0)
            for rows in file.rows(positions, skip_empty="anywhere"):
                counts[-1] += len(rows)
                if first_index is not None:
                    matrices.append(feature_matrix(rows, first_index))
                for at, here in zip(parts, positions, strict=True):
                    parts[at].append(rows.column(here))
    split = len(args.data)
    require_rows(sum(counts[:split]), files[:split])
    if validation:
        require_rows(sum(counts[split:]), files[split:])

    columns = {at: replace(concatenated(parts.pop(at)), name=first.names[at]) for at in list(parts)}
    if matrices:
        table, categorical = stacked(matrices), args.categorical
    else:
        categorical = [first.names[at] for at in features if at in flagged["categorical"]]
        table = _typed_table(first, {at: columns[at] for at in features}, categorical)
    label, weight, group, time = (columns[role[0]] if role else None for role in roles)
    return WholeTable(
        table,
        categorical,
        label,
        weight,
        group,
        time,
        crosses,
        monotone,
        validation_rows=sum(counts[split:]),
        names=first.names,
        has_header=first.contents.has_header,
        first_index=first_index,
    )


def _typed_table(file: DataFile, columns: Mapping[int, FileColumn], categorical: list[str]) -> Any:
    marked = [file.names[at] for at in columns if at in file.contents.categorical]
    table = typed_columns(list(columns.values()), categorical + marked)
    for name in marked:
        table = table.set_column(
            table.column_names.index(name), name, table[name].dictionary_encode()
        )
    return table


def _feature_positions(file: DataFile, flagged: Mapping[str, Sequence[int]]) -> list[int]:
    others = {*flagged["label"], *flagged["weight"], *flagged["time"], *flagged["drop"]}
    positions = []
    for at, name in enumerate(file.names):
        if at in others:
            continue
        if file.is_index(at) and at not in flagged["categorical"]:
            tell(f"{file.path}: left out {quoted(name)}, which is a row index or has no name.")
        elif at in file.contents.nested and at not in flagged["categorical"]:
            raise InputError(
                f"{file.path}: column {quoted(name)} holds lists or objects, where one value "
                "belongs. Give each item a column of its own, or leave it out with --drop. "
                "With --categorical, the whole text of each is one category."
            )
        else:
            positions.append(at)
    if not positions:
        raise InputError(f"{file.path} has no feature columns. {file.describe()}")
    file.find(list({file.names[at] for at in positions}))  # refuses a name that is used twice
    return positions


def _crosses_and_signs(
    args: Namespace, file: DataFile, features: Sequence[int]
) -> tuple[list[tuple[str, ...]], dict[str, int]]:
    """What --cross and --monotone say, by the features' names."""

    def name(reference: str, flag: str) -> str:
        if file.contents.is_sparse:
            return reference  # such as x12, which the estimator looks up
        if (at := file.resolve(reference, flag)) not in features:
            raise InputError(f"--{flag} names {quoted(file.names[at])}, which is not a feature.")
        return file.names[at]

    crosses = [tuple(name(each, "cross") for each in cross) for cross in getattr(args, "cross", ())]
    signs: dict[str, int] = {}
    for reference, sign in getattr(args, "monotone", ()):
        if signs.setdefault(name(reference, "monotone"), sign) != sign:
            raise InputError(f"--monotone gives {quoted(reference)} both directions. Give one.")
    return crosses, signs


def _same_columns(first: DataFile, positions: list[int], file: DataFile) -> list[int]:
    """Where the first file's columns are in another."""
    if file.names == first.names:
        return positions
    if file.contents.has_header and not first.contents.has_header:
        raise InputError(
            f"{file.path} seems to have a header, and {first.path} none. "
            "Name it first, or give --no-header."
        )
    if not file.contents.has_header:
        if len(file.names) == len(first.names):
            return positions
        raise InputError(
            f"{file.path} has no header and {len(file.names)} columns, but {first.path} has "
            f"{len(first.names)}. Give files with the same columns."
        )
    names = [first.names[at] for at in positions]
    found = file.find(names)
    if absent := [name for name, at in zip(names, found, strict=True) if at is None]:
        raise InputError(
            f"{file.path} has no column {listed(absent)}, which {first.path} has. "
            f"Add it, or leave it out with --drop {quoted(absent[0])}."
        )
    return [at for at in found if at is not None]
