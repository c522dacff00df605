"""Replacing a file atomically, so that a failure leaves the old one whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gbdtlr_export.errors import InputError

StrPath = str | os.PathLike[str]


def is_irregular(path: StrPath) -> bool:
    """Whether this is a folder, a device or a pipe. Opening a pipe would block."""
    return Path(path).exists() and not Path(path).is_file()


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` once the block has succeeded."""
    target = Path(os.path.realpath(path))
    if is_irregular(target):
        raise InputError(f"Cannot write {path}: it is not a regular file. Give a file's name.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist. Create it first.")
    # The suffix is kept because writers choose a format by it.
    draft = target.with_name(f".{uuid.uuid4().hex}{Path(path).suffix}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
