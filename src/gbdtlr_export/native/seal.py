"""The end of a library's file, by which it is described and checked without being loaded.

    the ELF library | its description, as JSON | that one's length | SHA-256 | "GBDTLRSO"

The length is a little-endian uint64, and the hash is of every byte before it. Loaders ignore all
that follows the library itself.
"""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from gbdtlr_export.errors import InputError, ModelError
from gbdtlr_export.file_kinds import START_BYTES, kind_at, kind_of
from gbdtlr_export.files import StrPath, is_irregular

_MAGIC = b"GBDTLRSO"
_LENGTH_BYTES, _HASH_BYTES = 8, 32


class Unsealed(NamedTuple):
    """A library that has passed its checksum. It may be given in place of its path."""

    code: bytes
    description: dict[str, Any]


def sealed(code: bytes, description: dict[str, Any]) -> bytes:
    text = json.dumps(description, allow_nan=False, separators=(",", ":")).encode()
    content = b"".join((code, text, len(text).to_bytes(_LENGTH_BYTES, "little")))
    return b"".join((content, hashlib.sha256(content).digest(), _MAGIC))


def unsealed(content: bytes, name: object = "The file") -> Unsealed:
    if kind_of(content[:START_BYTES]) != "native":
        raise ModelError(f"{name} is not a native library.")
    if not content.endswith(_MAGIC):
        raise ModelError(
            f"{name} has no gbdtlr metadata: it was cut short or stripped, or is some other "
            "library. Export it again with to_native."
        )
    hashed = len(content) - len(_MAGIC) - _HASH_BYTES
    if hashlib.sha256(content[:hashed]).digest() != content[hashed : hashed + _HASH_BYTES]:
        raise ModelError(f"{name} was altered or damaged: its checksum does not match.")
    end = hashed - _LENGTH_BYTES
    start = end - int.from_bytes(content[end:hashed], "little")
    return Unsealed(content[:start], json.loads(content[start:end]))


def read_sealed(path: StrPath | Unsealed) -> Unsealed:
    if isinstance(path, Unsealed):
        return path
    if is_irregular(path):
        raise InputError(f"Cannot read {path}: it is not a regular file.")
    try:
        return unsealed(Path(path).read_bytes(), path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def is_library(given: object) -> bool:
    """Whether this is a library, or the path of a file that starts as one does."""
    return isinstance(given, Unsealed) or kind_at(given) == "native"
