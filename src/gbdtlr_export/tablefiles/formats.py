"""The file formats, and what a user can say about a file that it does not say itself."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

Format = Literal["csv", "tsv", "parquet", "jsonl"]

_FORMATS: dict[str, Format] = {
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
}


@dataclass(frozen=True)
class ReadOptions:
    """Each field is a flag of the same name. None leaves the choice to the reader."""

    format: Format | None = None
    sep: str | None = None
    skip: int | None = None
    encoding: str | None = None


def format_of(path: str) -> Format:
    """The format that a file's name promises, ahead of any `.gz`."""
    name = path.lower().removesuffix(".gz").removesuffix(".gzip")
    return _FORMATS.get(PurePath(name).suffix, "csv")
