"""The file formats, and what a user can say about a file that it does not say itself."""

import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

Format = Literal["csv", "tsv", "parquet", "jsonl", "libsvm"]

_FORMATS: dict[str, Format] = {
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".libsvm": "libsvm",
    ".svm": "libsvm",
    ".svmlight": "libsvm",
}


@dataclass(frozen=True)
class ReadOptions:
    """Each field is a flag of the same name. None leaves the choice to the reader."""

    format: Format | None = None
    sep: str | None = None
    skip: int | None = None
    encoding: str | None = None


def format_of(path: str) -> Format:
    """The format that a file's name promises, ahead of any `.gz`, `.bz2` or `.xz`."""
    name = re.sub(r"\.(gz|gzip|bz2|xz)$", "", path.lower())
    return _FORMATS.get(PurePath(name).suffix, "csv")
