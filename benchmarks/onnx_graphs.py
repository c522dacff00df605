"""Our ONNX graphs beside onnxmltools', and their memory and growth.

Run `python -m benchmarks.onnx_graphs [speed] [memory] [growth]`; by default all three.
"""

import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

import gbdtlr_export as gx
from benchmarks.models import benchmark_model
from benchmarks.peers import onnx_runtime
from benchmarks.timing import batches, figure, machine, medians, print_table
from gbdtlr_export.model import Column
from tests.support.exactness import FLOAT32, ONNX, assert_exact
from tests.support.onnx_models import GRAPHS, of_vocabularies

MODELS = ("criteo_32x64", "criteo_500x12", "credit_100x31", "dense_32x64", "dense_300x255")
BATCH = 100_000

# A process of its own, so that the peak is the runtime's and not the training libraries'.
_MEMORY_PROBE = """
import pickle, re, sys, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
feed = pickle.load(open(sys.argv[2], "rb"))
for _ in range(3):
    session.run(None, feed)
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def open_session(exported):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), options)


def ours(model, graph):
    session, wanted = open_session(gx.to_onnx(model, graph=graph)), ["prediction"]
    return lambda rows: session.run(wanted, {"numeric": rows})[0]


def speed():
    table = []
    for name in MODELS:
        case = benchmark_model(name)
        engines = {"peer": (onnx_runtime(case.path), case.peer_rows.astype(np.float32))}
        engines |= {graph: (ours(case.model, graph), case.rows) for graph in GRAPHS}
        for engine, (score, rows) in engines.items():
            tolerance = FLOAT32 if engine == "peer" else ONNX
            assert_exact(score(rows[:1000])[:, -1], case.expected[:1000], tolerance)
        for size in (100, 1):
            times = medians(
                {engine: (score, batches(rows, size)) for engine, (score, rows) in engines.items()},
                rounds=21,
            )
            cells = [figure(seconds * 1e6) for seconds in times.values()]
            table.append([name, size, *cells, f"{times['peer'] / times['folded']:.2f}x"])
    header = ["Model", "Rows", "onnxmltools", *GRAPHS, "folded's speed-up"]
    print_table("Median microseconds a call, one thread", header, table)


def memory():
    table = []
    for name in ("criteo_32x64", "criteo_500x12", "criteo_default"):
        case = benchmark_model(name)
        exported = gx.to_onnx(case.frame_model)
        feed = gx.onnx_feed(exported, case.frame.iloc[np.arange(BATCH) % len(case.frame)])
        with tempfile.TemporaryDirectory() as folder:
            paths = Path(folder, "model.onnx"), Path(folder, "feed.pickle")
            paths[0].write_bytes(exported.SerializeToString())
            paths[1].write_bytes(pickle.dumps(feed))
            peaks = subprocess.check_output([sys.executable, "-c", _MEMORY_PROBE, *paths]).split()
        table.append([name, *(f"{int(peaks[at]) * 1024 / 1e6:.0f}" for at in (0, -1))])
    title = f"Peak MB of a process that scores {BATCH:,} rows of raw strings and numbers"
    print_table(title, ["Model", "One batch", "Repeated batches"], table)


def growth():
    table = []
    sizes = (8_000, 50), (80_000, 50), (8_000, 500), (80_000, 500), (20, 10_000), (20, 100_000)
    for categories, trees in sizes:
        words = tuple(f"word {number}" for number in range(categories))
        model = of_vocabularies(Column("site", "string", words), each=trees)
        start = time.process_time()
        exported = gx.to_onnx(model)
        written = time.process_time()
        open_session(exported)
        figures = written - start, exported.ByteSize() / 1e6, time.process_time() - written
        table.append([f"{trees:,}", f"{categories // 2:,}", *map(figure, figures)])
    header = ["Sets", "Categories in each", "Export, s", "File, MB", "Load, s"]
    print_table("Random sets, each with half of the categories", header, table)


if __name__ == "__main__":
    print(machine("onnxruntime", "onnxmltools"))
    sections = {"speed": speed, "memory": memory, "growth": growth}
    for section in sys.argv[1:] or sections:
        sections[section]()
