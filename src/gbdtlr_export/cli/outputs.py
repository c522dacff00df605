"""Output files: none overwrites an input, and none appears unless the command succeeds."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gbdtlr_export.errors import InputError
from gbdtlr_export.files import replacing


@contextmanager
def drafts(*outputs: str | None, inputs: Iterable[str]) -> Iterator[list[Path | None]]:
    """A temporary path for each output that was asked for. They are renamed if the block succeeds.

    Enter it before the work starts, so that a path that cannot be written is refused early.
    """
    check_outputs(*outputs, inputs=inputs)
    with ExitStack() as stack:
        yield [None if path is None else stack.enter_context(replacing(path)) for path in outputs]


def check_outputs(*outputs: str | None, inputs: Iterable[str]) -> None:
    taken = {_identity(path): f"it is the input {path}" for path in inputs}
    for path in outputs:
        if path is None:
            continue
        if path == "-":
            raise InputError(
                "Cannot write to '-'. Give a file; without --out, score prints its rows."
            )
        if reason := taken.get(_identity(path)):
            raise InputError(f"Cannot write {path}: {reason}. Give the output another name.")
        taken[_identity(path)] = "it is named for two outputs"
        folder = os.path.dirname(os.path.realpath(path))
        if os.path.isdir(folder) and not os.access(folder, os.W_OK):
            raise InputError(f"Cannot write {path}: its folder is read-only. Choose another.")


def _identity(path: str) -> object:
    """Equal for every way to name a file: links, letter case, and redirected standard input."""
    try:
        status = os.fstat(0) if path == "-" else os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino
