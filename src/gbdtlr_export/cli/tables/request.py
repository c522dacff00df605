"""What a command asks to have read, whether in batches or whole."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from gbdtlr_export.cli.tables.names import is_position
from gbdtlr_export.cli.tables.options import ReadOptions
from gbdtlr_export.cli.tables.sources import Source


@dataclass(frozen=True)
class Request:
    """Which files to read, and how. `columns` has the names or positions that each flag gave."""

    paths: Sequence[str]
    options: ReadOptions = field(default_factory=ReadOptions)
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    optional: Collection[str] = ()

    @property
    def names(self) -> list[str]:
        return [name for given in self.columns.values() for name in given if not is_position(name)]

    def resolve(self, source: Source) -> dict[str, list[int]]:
        return {
            flag: [source.names.resolve(reference, flag) for reference in references]
            for flag, references in self.columns.items()
        }
