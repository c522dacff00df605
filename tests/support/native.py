"""Calling a native library as a C program would, through ctypes or through `native_driver.c`."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np

import gbdtlr_export as gx
from gbdtlr_export.native import interface
from gbdtlr_export.native.library import Library
from gbdtlr_export.native.seal import read_sealed

ABSENT = object()


class Refused(Exception):
    """A call's status and message."""


class Caller:
    """A model's library, called with Python's values. `kernels` picks the workspace."""

    def __init__(self, model, folder, **options):
        gx.to_native(model, folder / "model.so", **options)
        code, description = read_sealed(folder / "model.so")
        self.model, self.library = model, Library(code, description)
        self.kernels, self.fields = next(iter(self.library.workspaces)), len(description["columns"])

    def call(self, name, *arguments, rows, workspace=None, wanted=(True, True)):
        """(prediction, raw), each with a guard row that must stay as it is."""
        workspace = self.library.workspaces[self.kernels] if workspace is None else workspace
        results = np.full((2, max(rows, 0) + 1, self.model.outputs), -7.0)
        outputs = [result if want else None for result, want in zip(results, wanted, strict=True)]
        function = self.library.functions[f"gbdtlr_{name}"]
        status = function(*map(_argument, (workspace, *arguments, *outputs)))
        assert (results[:, -1] == -7).all()
        if status:
            message = self.library.functions.gbdtlr_message(_argument(workspace))
            raise Refused(status, message.decode())
        return results[:, :-1]

    def record(self, record, **options):
        return self.call("score", values_of(record), len(record), rows=1, **options)

    def candidates(self, candidates, visitor=None, positions=None, **options):
        flat = values_of([value for candidate in candidates for value in candidate])
        width, rows = self.fields if positions is None else len(positions), len(candidates)
        visitor = None if visitor is None else values_of(visitor)
        positions = None if positions is None else np.array([*positions, 0])
        arguments = visitor, self.fields, flat, positions, width, rows
        return self.call("score_candidates", *arguments, rows=rows, **options)

    def columns(self, columns, rows, **options):
        """Each column is a dict of `gbdtlr_column`'s fields, with arrays for its pointers."""
        described = np.zeros(len(columns), interface.COLUMN)
        for entry, column in zip(described, columns, strict=True):
            for field, value in column.items():
                entry[field] = value.ctypes.data if isinstance(value, np.ndarray) else value
        return self.call("score_columns", described, len(columns), rows, rows=rows, **options)


class _Values(np.ndarray):
    """It keeps its `text` alive."""


def values_of(values):
    """An array of `gbdtlr_value`. A tuple gives one's type, length and bits as they are."""
    array = np.zeros(len(values), interface.VALUE).view(_Values)
    texts = [value.encode(errors="surrogatepass") for value in values if isinstance(value, str)]
    array.text = np.frombuffer(b"".join(texts), np.uint8)
    address, lengths = array.text.ctypes.data, map(len, texts)
    for at, value in enumerate(values):
        if isinstance(value, str):
            value = interface.TEXT, (length := next(lengths)), address
            address += length
        elif isinstance(value, float | np.floating):
            type_ = interface.FLOAT32 if isinstance(value, np.float32) else interface.FLOAT64
            value = type_, 0, np.float64(value).view(np.int64)
        elif isinstance(value, int):
            is_signed = value < 2**63
            value = (
                (interface.INT64, 0, value) if is_signed else (interface.UINT64, 0, value - 2**64)
            )
        elif not isinstance(value, tuple):
            value = interface.ABSENT if value is ABSENT else interface.MISSING_VALUE, 0, 0
        array[at] = value
    return array


def records_of(columns):
    return [list(record) for record in zip(*(c.tolist() for c in columns.values()), strict=True)]


def _argument(value):
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(value.ctypes.data)
    return ctypes.c_int64(value) if isinstance(value, int) else value


def build_driver(header, program, compiler="cc"):
    source = Path(__file__).with_name("native_driver.c")
    flags = ["-std=c11", "-O1", "-g", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-pthread"]
    subprocess.run([compiler, *flags, f'-DHEADER="{header}"', source, "-o", program], check=True)
    return program


def run_driver(command, records, outputs):
    """The kernels that ran, and (ways, prediction or raw, rows, outputs)."""
    request = [np.int64(len(records)).tobytes()]
    for value in (value for record in records for value in record):
        one = values_of([value])
        request += [one.tobytes(), one.text.tobytes()]
    done = subprocess.run(list(map(str, command)), input=b"".join(request), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    kernels, scores = done.stdout.split(b"\n", 1)
    return kernels.decode(), np.frombuffer(scores).reshape(-1, 2, len(records), outputs)
