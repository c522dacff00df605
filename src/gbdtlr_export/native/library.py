"""Calling a library from Python, in order to check it. To score in Python, use `Scorer`."""

import _ctypes
import ctypes
import os
import weakref
from ctypes import c_char_p, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError, ModelError
from gbdtlr_export.inputs.binding import BoundTable
from gbdtlr_export.model.arrays import Array, offsets_of
from gbdtlr_export.native import interface
from gbdtlr_export.native.platforms import host_platform

_CLOSE_ON_EXEC = 1
_POINTER, _COUNT, _OUTPUTS = c_void_p, c_int64, (c_void_p, c_void_p)
_SIGNATURES = {
    "workspace_size": (c_size_t,),
    "init_narrow": (c_int32, _POINTER, c_size_t, _COUNT, c_int32),
    "kernels": (c_char_p, _POINTER),
    "message": (c_char_p, _POINTER),
    "self_test": (c_int32, _POINTER),
    "score_columns": (c_int32, _POINTER, _POINTER, _COUNT, _COUNT, *_OUTPUTS),
}


def can_load(description: dict[str, Any]) -> bool:
    host = host_platform()
    return host is not None and host.name == description["target"]


class Library:
    """A loaded library, with a workspace for each of its kernel sets that this processor runs."""

    def __init__(self, code: bytes, description: dict[str, Any]) -> None:
        if description["abi"] != interface.ABI:
            raise ModelError(
                f"The library has version {description['abi']} of the C interface, and this "
                f"release calls {interface.ABI}. Upgrade gbdtlr-export."
            )
        self._outputs, fields = description["outputs"], description["columns"]
        self._positions = [field.get("position", at) for at, field in enumerate(fields)]
        # `dlopen` gives the old library for a path that it knows, so each gets a path of its own.
        # Some builds of Python, such as conda's, have no `os.memfd_create`.
        descriptor = ctypes.CDLL(None).memfd_create(b"gbdtlr", _CLOSE_ON_EXEC)
        with open(descriptor, "wb", closefd=False) as copy:
            copy.write(code)
        self.functions = functions = ctypes.CDLL(f"/proc/self/fd/{descriptor}")
        weakref.finalize(self, _unload, functions._handle, descriptor)
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(functions, f"gbdtlr_{name}")
            function.restype, function.argtypes = result, arguments

        self.workspaces: dict[str, Any] = {}
        for vector_bits in (512, 256, 128):
            workspace = ctypes.create_string_buffer(functions.gbdtlr_workspace_size())
            functions.gbdtlr_init_narrow(workspace, len(workspace), self._outputs, vector_bits)
            self.workspaces[functions.gbdtlr_kernels(workspace).decode()] = workspace

    def passes_self_test(self) -> bool:
        return not any(map(self.functions.gbdtlr_self_test, self.workspaces.values()))

    def predict(self, table: BoundTable) -> dict[str, Array]:
        """(rows, outputs) predictions for a table's raw values, by the name of the kernels."""
        width = len(self._positions)
        columns, buffers = np.zeros(width, interface.COLUMN), []
        for position, column in zip(self._positions, columns, strict=True):
            column["type"], *own = _buffers_of(table.values(position))
            column["values"], column["offsets"] = own[0].ctypes.data, own[-1].ctypes.data
            buffers.append(own)
        found = {name: np.empty((table.rows, self._outputs)) for name in self.workspaces}
        for name, workspace in self.workspaces.items():
            if self.functions.gbdtlr_score_columns(
                workspace, columns.ctypes.data, width, table.rows, found[name].ctypes.data, None
            ):
                raise InputError(self.functions.gbdtlr_message(workspace).decode(errors="replace"))
        return found


def _buffers_of(values: Array) -> tuple[Any, ...]:
    """A column's type, its values, and for text its offsets."""
    if values.dtype.kind == "f":
        return interface.FLOAT64, np.ascontiguousarray(values, np.float64)
    if values.dtype.kind == "i":
        return interface.INT64, np.ascontiguousarray(values, np.int64)
    texts = [text.encode(errors="surrogatepass") for text in values.tolist()]
    offsets = offsets_of(list(map(len, texts))).astype(np.int64)
    return interface.LARGE_TEXT, np.frombuffer(b"".join(texts), np.uint8), offsets


def _unload(handle: int, descriptor: int) -> None:
    _ctypes.dlclose(handle)
    os.close(descriptor)
