"""A header and named arrays in one safetensors file, with a format version and a checksum."""

import hashlib
import json
import os
import re
from typing import Any, BinaryIO, NoReturn

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from gbdtlr_export.errors import ModelError
from gbdtlr_export.file_kinds import START_BYTES, FileKind, kind_of
from gbdtlr_export.model.arrays import Array

# Raise this when a file may no longer be read as docs/format.md says, and keep reading older ones.
FORMAT_VERSION = 2

FILE_LIMIT = 4 * 2**30
INDEX_LIMIT = 100_000_000  # safetensors' own limit on its JSON, which holds our header

_KEY = "gbdtlr"
_LENGTH_BYTES = 8
_CHECKSUM_BYTES = 32
_DEPTH_LIMIT = 1000
_STRING = rb'"(?:[^"\\]++|\\.)*+"?'
_FLAT_LIST = rb'\[(?:[^]["{}]++|%b)*+\]' % _STRING  # as a whole, since there may be a million
_TOKEN = re.compile(rb"%b|(?P<open>[{[])|(?P<close>[]}])|%b" % (_FLAT_LIST, _STRING))

_CONVERT_IT = "Convert it first, with `convert` or `gbdtlr convert`."
_GIVE_THE_ORIGINAL = (
    "An export cannot be read back: give the saved model that it was made from. "
    "`gbdtlr inspect` shows that model's id, and `gbdtlr verify MODEL --{}` checks the export."
)
_FOREIGN: dict[FileKind | None, tuple[str, ...]] = {
    "onnx": ("it is an ONNX graph", _GIVE_THE_ORIGINAL.format("onnx FILE")),
    "native": ("it is a native library", _GIVE_THE_ORIGINAL.format("native FILE")),
    "lightgbm": ("it is LightGBM's", _CONVERT_IT),
    "xgboost": ("it is XGBoost's", _CONVERT_IT),
    "old xgboost": ("it is XGBoost's", _CONVERT_IT),
    "catboost": ("it is CatBoost's", _CONVERT_IT),
    "pickle": ("it is a pickle", "If you trust it, unpickle it yourself and `convert` the object."),
}


def pack(header: dict[str, Any], arrays: dict[str, Array]) -> bytearray:
    """The bytes of a file. Equal contents give equal bytes."""
    # safetensors ignores strides, and would write a view's memory in the wrong order.
    tensors = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    tensors["checksum"] = np.zeros(_CHECKSUM_BYTES, np.uint8)
    header = {"format_version": FORMAT_VERSION} | header
    try:
        text = json.dumps(header, sort_keys=True, separators=(",", ":"), allow_nan=False)
        data = bytearray(safetensors.numpy.save(tensors, {_KEY: text}))
    except (SafetensorError, TypeError, ValueError) as error:
        raise ModelError(
            f"The model's header cannot be written ({error}). "
            f"It must be plain JSON of at most {INDEX_LIMIT:,} bytes: check the metadata."
        ) from error
    _require_within_limit(len(data))
    place, checksum = _checksum(data)
    data[place] = checksum
    return data


def unpack(file: BinaryIO) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header, with its `format_version`, and the arrays of a file that `pack` wrote.

    A file of another kind, of a newer format or past the size limit is refused by its index.
    """
    size = os.fstat(file.fileno()).st_size
    index = _read_index(file, size)
    header = _header_in(index)
    _require_within_limit(size)
    file.seek(0)
    data = file.read(size)
    if not data.startswith(index, _LENGTH_BYTES):
        _refuse_damaged("it changed while it was being read")
    try:
        arrays = safetensors.numpy.load(data)
        place, checksum = _checksum(data)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        _refuse_damaged(f"it is cut short, or its arrays are not as listed: {error}")
    if data[place] != checksum:
        _refuse_damaged("its checksum does not match")
    del arrays["checksum"]
    return header, arrays


def _read_index(file: BinaryIO, size: int) -> bytes:
    """The JSON with which a safetensors file starts."""
    start = file.read(_LENGTH_BYTES + 1)
    length = int.from_bytes(start[:_LENGTH_BYTES], "little")
    if start[_LENGTH_BYTES:] != b"{" or length > INDEX_LIMIT:
        kind = kind_of(start + file.read(START_BYTES))
        _refuse_foreign(
            *_FOREIGN.get(kind, ("it does not start like one" if size else "it is empty",))
        )
    if _LENGTH_BYTES + length > size:
        _refuse_damaged("it ends within its header")
    file.seek(_LENGTH_BYTES)
    return file.read(length)


def _header_in(index: bytes) -> dict[str, Any]:
    try:
        header: dict[str, Any] = _parse(_parse(index)["__metadata__"][_KEY].encode())
        version = header["format_version"]
    except (AttributeError, KeyError, TypeError):
        _refuse_foreign(f"it has no {_KEY!r} header")
    except (ValueError, RecursionError):
        _refuse_damaged("its header is not JSON")
    if type(version) is not int or version < 1:
        _refuse_damaged("its format version is not a positive whole number")
    # This comes before the checksum, which a later format is free to change.
    if version > FORMAT_VERSION:
        raise ModelError(
            f"The file has format version {version}, which is newer than this release reads "
            f"(up to {FORMAT_VERSION}). Upgrade gbdtlr-export."
        )
    return header


def _parse(text: bytes) -> Any:
    """Python 3.14 follows nested JSON until its stack is full, so the depth is checked first."""
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        if depth > _DEPTH_LIMIT:
            raise RecursionError
    return json.loads(text)


def _checksum(data: bytes | bytearray) -> tuple[slice, bytes]:
    """Where a file keeps its checksum, and the SHA-256 of all its other bytes."""
    arrays_start = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
    offsets = json.loads(data[_LENGTH_BYTES:arrays_start])["checksum"]["data_offsets"]
    start, stop = (arrays_start + offset for offset in offsets)
    with memoryview(data) as view:
        hashed = hashlib.sha256(view[:start])
        hashed.update(view[stop:])
    return slice(start, stop), hashed.digest()


def _require_within_limit(size: int) -> None:
    if size > FILE_LIMIT:
        raise ModelError(f"The model's file takes {size:,} bytes; the limit is {FILE_LIMIT:,}.")


def _refuse_foreign(reason: str, advice: str = "Give a file that `save` wrote.") -> NoReturn:
    raise ModelError(f"The file is not a saved gbdtlr model ({reason}). {advice}")


def _refuse_damaged(reason: str) -> NoReturn:
    raise ModelError(f"The file is damaged ({reason}). Copy it again, or save the model anew.")
