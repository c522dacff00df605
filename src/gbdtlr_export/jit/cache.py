"""The disk cache of compiled kernels.

Numba's own files go stale unnoticed when an intrinsic in another file changes, and raise when they
are damaged. These carry a checksum that also covers the sources: any doubt costs a compile.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from gbdtlr_export.errors import InputError
from gbdtlr_export.files import replacing

_PACKAGE = Path(__file__).parents[1]
_ALL_BUILT_FROM = ("jit", "inputs", "model")
_ALSO_BUILT_FROM = {"native": ("scoring", "measures")}


def attach_cache(dispatcher: Any) -> None:
    # Numba raises RuntimeError where it finds no folder that it can write to.
    with suppress(RuntimeError):
        function = dispatcher.py_func
        compiled = FunctionCache(function)
        compiled._cache_file = _CheckedFiles(Path(compiled.cache_path), function)
        dispatcher._cache = compiled


def cached_code(function: Any, variant: object, build: Callable[[], bytes]) -> bytes:
    """What `build` makes of a function, kept beside its kernels for each `variant`."""
    try:
        files = _CheckedFiles(Path(FunctionCache(function).cache_path), function)
    except RuntimeError:
        return build()
    key = (variant, None)
    if (code := files.load(key)) is None:
        files.save(key, code := build())
    return bytes(code)


def sources_digest(function: Any) -> bytes:
    """Covers what a function can be built from: its subpackage, and those whose code it takes in.

    The first answer stands. Ask on import, before an upgrade can replace the files.
    """
    return _subpackage_digest(function.__module__.split(".")[1])


@cache
def _subpackage_digest(subpackage: str) -> bytes:
    hashed = hashlib.sha256(f"{numba.__version__} {llvmlite.__version__}".encode())
    for folder in sorted({*_ALL_BUILT_FROM, subpackage, *_ALSO_BUILT_FROM.get(subpackage, ())}):
        for source in sorted((_PACKAGE / folder).rglob("*.py")):
            hashed.update(source.read_bytes())
    return hashed.digest()


class _CheckedFiles:
    """One file for each signature and processor, so that processes never share an index."""

    def __init__(self, folder: Path, function: Any) -> None:
        self._folder = folder
        self._name = f"{function.__module__}.{function.__name__}"
        self._sources = sources_digest(function)

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            stored = self._path(key).read_bytes()
            if stored[:32] == self._checksum(stored[32:]):
                return pickle.loads(stored[32:])
        return None

    def save(self, key: Any, compiled: Any) -> None:
        payload = dumps(compiled)
        with suppress(OSError, InputError), replacing(self._path(key)) as draft:
            draft.write_bytes(self._checksum(payload) + payload)

    def _path(self, key: Any) -> Path:
        signature, processor = key[:2]
        variant = repr((signature, processor, sys.version, numba.config.BOUNDSCHECK)).encode()
        return self._folder / f"{self._name}.{hashlib.sha256(variant).hexdigest()[:16]}.nbc"

    def _checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(self._sources + payload).digest()
