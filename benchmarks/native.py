"""The native library called from C, beside `Scorer` and the peers' C libraries.

`python -m benchmarks.native` needs a C and C++ compiler and CMake, to build lignum's library.
"""

import argparse
import ctypes
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import defaultdict
from functools import cache
from importlib.metadata import version
from pathlib import Path

import lightgbm
import numpy as np
import pyarrow as pa

import gbdtlr_export as gx
from benchmarks.models import CACHE, benchmark_model
from benchmarks.peers import agrees
from benchmarks.timing import ROUNDS, batches, call_times, figure, machine, print_table
from gbdtlr_export.jit.targets import host_target
from gbdtlr_export.native import interface
from tests.support.native import Caller, values_of

MODELS = ("criteo_default", "kuairand_default", "criteo_500x12")
ROWS, CANDIDATES, SECONDS = 10_000, 500, 0.05


@cache
def timer():
    source, library = Path(__file__).with_name("timed_calls.c"), CACHE / "timed_calls.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
    function = ctypes.CDLL(library).timed_calls
    function.argtypes = [ctypes.c_void_p] * 5
    return function


@cache
def lignum():
    """Its C library, built from its source package for this processor."""
    home = CACHE / f"pylignum-{version('pylignum')}"
    if not (library := home / "build" / "liblignum.so").exists():
        package = f"pylignum=={version('pylignum')}"
        download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", CACHE]
        subprocess.run([*download, "--no-binary", "pylignum", package], check=True)
        with tarfile.open(f"{home}.tar.gz") as archive:
            archive.extractall(CACHE, filter="data")
        options = ["CMAKE_BUILD_TYPE=Release", "LIGNUM_BUILD_C_LIBRARY=ON", "LIGNUM_NATIVE=ON"]
        configure = ["-S", home, "-B", library.parent, *(f"-D{option}" for option in options)]
        for step in (configure, ["--build", library.parent, "--target", "lignum_c"]):
            subprocess.run(["cmake", *step], check=True, stdout=subprocess.DEVNULL)
    return ctypes.CDLL(library)


class FromC:
    """Calls of a C function. `arguments(request, out)` gives those for one of the requests."""

    def __init__(self, function, arguments, requests, size):
        self.scores, self._function = np.zeros((len(requests), size)), function
        self._kept = [arguments(*pair) for pair in zip(requests, self.scores, strict=True)]
        self._words = np.zeros((len(requests), 12), np.int64)
        for words, given in zip(self._words, self._kept, strict=True):
            words[: len(given)] = [_word(argument) for argument in given]
        self._calls = max(len(requests), int(SECONDS / np.mean(self._times(len(requests)))))

    def __call__(self):
        return self._times(self._calls).tolist()

    def _times(self, calls):
        times = np.zeros(calls, np.int64)
        words = self._words.ctypes.data, len(self._words)
        assert timer()(self._function, *words, calls, times.ctypes.data) == 0
        return times / 1e9


def _word(argument):
    if isinstance(argument, np.ndarray):
        return argument.ctypes.data
    return argument if isinstance(argument, int) else ctypes.cast(argument, ctypes.c_void_p).value


def microseconds(contenders):
    """Each one's median, taking turns so that noise is shared."""
    times = defaultdict(list)
    for _ in range(ROUNDS):
        for name, contender in contenders.items():
            times[name] += contender()
    return {name: 1e6 * np.median(found) for name, found in times.items()}


def ours(model, folder):
    """The library's functions and a workspace, on the kernels that `Scorer` uses here."""
    library = Caller(model, Path(folder)).library
    return library, library.workspaces[host_target().name]


def described(batch):
    types = {"double": interface.FLOAT64, "int64": interface.INT64, "string": interface.TEXT}
    columns = np.zeros(batch.num_columns, interface.COLUMN)
    for at, array in enumerate(batch.columns):
        validity, *offsets, values = (each.address if each else 0 for each in array.buffers())
        type_ = (types | {"large_string": interface.LARGE_TEXT})[str(array.type)]
        columns[at] = type_, 0, values, sum(offsets), validity, array.offset, 0
    return columns


def from_raw_values(case, folder):
    model, frame = case.frame_model, case.frame[:ROWS]
    (library, workspace), scorer = ours(model, folder), gx.Scorer(model, threads=1)
    functions, fields = library.functions, len(model.feature_names)
    table = pa.RecordBatch.from_pandas(frame[list(model.feature_names)], preserve_index=False)
    dicts, tables = table.to_pylist(), batches(table, CANDIDATES)
    values = values_of([value for record in dicts for value in record.values()])
    from_c = {
        "record": FromC(
            functions.gbdtlr_score,
            lambda record, out: (workspace, record, fields, out, 0),
            batches(values, fields),
            1,
        ),
        "records": FromC(
            functions.gbdtlr_score_candidates,
            lambda rows, out: (workspace, 0, fields, rows, 0, fields, CANDIDATES, out, 0),
            batches(values, CANDIDATES * fields),
            CANDIDATES,
        ),
        "columns": FromC(
            functions.gbdtlr_score_columns,
            lambda batch, out: (workspace, described(batch), fields, CANDIDATES, out, 0),
            tables,
            CANDIDATES,
        ),
    }
    assert all((call.scores.ravel() == scorer.predict(table)).all() for call in from_c.values())
    from_python = {
        "dict": lambda: call_times(scorer.predict_one, dicts, SECONDS),
        "Arrow": lambda: call_times(scorer.predict, tables, SECONDS),
    }
    found = microseconds(from_c | from_python)
    return [
        *_beside(found["record"], found["dict"]),
        *_beside(found["columns"], found["Arrow"]),
        figure(found["records"]),
    ]


def on_coded_rows(case, folder, size):
    (library, workspace), width = ours(case.model, folder), case.peer_rows.shape[1]
    contenders = {
        "ours": FromC(
            library.functions.gbdtlr_score_matrix,
            lambda rows, out: (workspace, rows, rows.shape[1], size, out, 0),
            batches(case.rows[:ROWS], size),
            size,
        )
    }
    requests, booster = batches(case.peer_rows[:ROWS], size), case.booster
    c_api, count, one_thread = lightgbm.basic._LIB, np.zeros(1, np.int64), b"num_threads=1"
    float64, row_major, all_trees = 1, 1, (0, 0, -1)  # normal prediction, from tree 0, to the last
    if size == 1:
        fast = ctypes.c_void_p()
        setup = (booster._handle, *all_trees, float64, width, one_thread, ctypes.byref(fast))
        assert c_api.LGBM_BoosterPredictForMatSingleRowFastInit(*setup) == 0
        function = c_api.LGBM_BoosterPredictForMatSingleRowFast
        contenders["LightGBM"] = FromC(function, lambda x, out: (fast, x, count, out), requests, 1)
    else:
        how = (float64, size, width, row_major, *all_trees, one_thread, count)
        function, handle = c_api.LGBM_BoosterPredictForMat, booster._handle
        contenders["LightGBM"] = FromC(
            function, lambda x, out: (handle, x, *how, out), requests, size
        )
    for name in ("lignum", "lignum compiled"):
        handle = ctypes.c_void_p()
        assert lignum().LignumModelLoad(bytes(case.path), b"lightgbm", ctypes.byref(handle)) == 0
        if name == "lignum compiled":
            assert (
                lignum().LignumModelCompile(handle, None, None, bytes(CACHE / "lignum"), None) == 0
            )

        def arguments(rows, out, handle=handle):
            return handle, rows, size, width, 0, 1, 0, out  # not raw; one thread; its own strategy

        contenders[name] = FromC(lignum().LignumModelPredict, arguments, requests, size)
    # The peers' file has only the trees of a model that also has terms.
    expected = dict.fromkeys(contenders, booster.predict(case.peer_rows[:ROWS]))
    expected["ours"] = case.expected[:ROWS]
    assert all(agrees(call.scores.ravel(), expected[name]) for name, call in contenders.items())
    found = microseconds(contenders)
    own, best = found.pop("ours"), min(found, key=found.get)
    return [*_beside(own, found[best]), best]


def _beside(own, other):
    return figure(own), figure(other), f"**{other / own:.1f}x**"


def building(case, folder):
    path, start = Path(folder, "built.so"), time.perf_counter()
    gx.to_native(case.frame_model, path)
    seconds, workspace = time.perf_counter() - start, ours(case.frame_model, folder)[1]
    return [f"{seconds:.1f}", figure(path.stat().st_size / 1e6), figure(len(workspace) / 1e6)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    raw, coded, built = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        for name in parser.parse_args().models:
            case = benchmark_model(name)
            raw.append([name, *from_raw_values(case, folder)])
            coded += [[name, size, *on_coded_rows(case, folder, size)] for size in (1, CANDIDATES)]
            built.append([name, *building(case, folder)])
    print(machine("lightgbm", "pylignum"), host_target().name, sep="; ")
    header = ["One record", "Scorer, a dict", "", "500 rows as columns", "Scorer, Arrow", ""]
    print_table("Microseconds a call, raw values", ["Model", *header, "500 records"], raw)
    header = ["Model", "Rows", "Ours", "Fastest peer", "", "Which"]
    print_table("Microseconds a call, coded rows", header, coded)
    print_table("Building", ["Model", "Seconds", "File, MB", "Workspace, MB"], built)


if __name__ == "__main__":
    main()
