"""Regular files, which a library can read more than once. A pipe is copied to become one."""

import bz2
import gzip
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import IO, Any

from gbdtlr_export.errors import InputError

_GZIP_MAGIC = b"\x1f\x8b"
_BZIP2_MAGIC, _XZ_MAGIC = re.compile(rb"BZh\d1AY&SY"), b"\xfd7zXZ\0"


@dataclass(frozen=True)
class LocalFile:
    """`scratch` is the folder for copies, which the caller removes."""

    path: str
    is_gzip: bool
    scratch: str

    def open(self) -> Any:
        return gzip.open(self.path) if self.is_gzip else open(self.path, "rb")

    def unzipped(self) -> "LocalFile":
        with self.open() as stream:
            return _copy_of(stream, self.scratch) if self.is_gzip else self

    def check_gzip(self) -> None:
        """Read to the end, where gzip keeps its CRC. DuckDB would not check it."""
        with self.open() as stream:
            while self.is_gzip and stream.read(1 << 18):
                pass

    def as_utf8(
        self, encoding: str | None, edit: Callable[[Iterable[str]], Iterable[str]] = iter
    ) -> "LocalFile":
        """A copy in UTF-8 with LF line ends, whose lines pass through `edit`."""
        handle, path = tempfile.mkstemp(dir=self.scratch)
        with (
            open(handle, "w", encoding="utf-8", newline="\n") as copy,
            io.TextIOWrapper(self.open(), encoding or "utf-8") as text,
        ):
            copy.writelines(edit(text))
        return LocalFile(path, False, self.scratch)


def local_file(path: str, scratch: str) -> LocalFile:
    """The file at `path`, or a copy of what comes from a pipe. "-" is standard input.

    What bzip2 or xz compressed is copied too, since DuckDB reads neither.
    """
    file = _rereadable(path, scratch)
    with open(file.path, "rb") as stream:
        start = stream.read(10)
    if not (_BZIP2_MAGIC.match(start) or start.startswith(_XZ_MAGIC)):
        return file
    with (lzma if start.startswith(_XZ_MAGIC) else bz2).open(file.path) as unpacked:
        return _copy_of(unpacked, scratch)


def _rereadable(path: str, scratch: str) -> LocalFile:
    if path == "-":
        return _copy_of(sys.stdin.buffer, scratch)
    with open(path, "rb") as stream:
        # DuckDB cannot open a path that is not UTF-8, which Python spells with unprintable codes.
        if not (os.path.isfile(path) and os.path.abspath(path).isprintable()):
            return _copy_of(stream, scratch)
    return _regular(path, scratch)


def _regular(path: str, scratch: str) -> LocalFile:
    with open(path, "rb") as stream:
        if not (start := stream.read(2)):
            raise InputError("it is empty. Give a table with rows.")
    return LocalFile(path, start == _GZIP_MAGIC, scratch)


def _copy_of(stream: IO[bytes], scratch: str) -> LocalFile:
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy:
        shutil.copyfileobj(stream, copy)
    return _regular(copy.name, scratch)
