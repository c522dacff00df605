"""`Scorer` on each container, against an earlier commit that takes turns with it.

    python -m benchmarks.containers [COMMIT or the path of a checkout]

Times are medians of CPU time, on one thread.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import gbdtlr_export as gx
from benchmarks.models import benchmark_model
from benchmarks.timing import figure, machine, print_table

ROOT = Path(__file__).parents[1]
EARLIER, TURNS = "e3ff350", 15
MODELS = ("criteo_default", "kuairand_default")
REQUESTS = ("One dict", "List of dicts", "Visitor and lists", "Arrow", "polars", "pandas")
OTHERS = (
    *("Large Arrow", "Large Arrow, in chunks", "Large polars", "Large pandas"),
    *("Large pandas, objects", "Large pandas, categories"),
    *("One array of ids", "Array of ids", "Large array of ids", "Large sparse, ids"),
)
START_UP = ("Load and `Scorer()`", "The same, and a first request")


def checkout(commit, folder):
    if Path(commit).is_dir():
        return Path(commit)
    archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


def start_worker(root, cache):
    settings = {"PYTHONPATH": str(root / "src"), "NUMBA_CACHE_DIR": str(cache)}
    return subprocess.Popen(
        [sys.executable, "-B", ROOT / "benchmarks/containers_worker.py"],
        env=os.environ | settings | {"POLARS_MAX_THREADS": "1", "OMP_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def ask(worker, folder, case):
    print(json.dumps([str(folder), case]), file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline())


def write_case(name, folder):
    case = benchmark_model(name)
    folder.mkdir()
    gx.save(case.frame_model, folder / "named.gbdtlr")
    gx.save(case.model, folder / "ids.gbdtlr")
    case.frame.to_parquet(folder / "frame.parquet")
    np.save(folder / "ids.npy", case.rows)
    return folder


def compare(workers, folder, case):
    """A row of the table, in microseconds."""
    turns = [[ask(worker, folder, case) for worker in workers] for _ in range(TURNS)]
    before, now = np.median(turns, axis=0) * 1e6
    return [case, figure(before), figure(now), f"**{before / now:.1f}x**"]


def main(commit=EARLIER):
    print(machine("numba", "pandas", "polars", "pyarrow"))
    header = ["µs", "Before", "Now", ""]
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folders = [write_case(name, scratch / name) for name in MODELS]
        roots = {"before": checkout(commit, scratch), "now": ROOT}
        workers = [stack.enter_context(start_worker(r, scratch / n)) for n, r in roots.items()]
        cold = [figure(ask(worker, folders[0], START_UP[0])) for worker in workers]
        print_table("The first `Scorer`, with no cache, seconds", ["Before", "Now"], [cold])
        for name, folder in zip(MODELS, folders, strict=True):
            table = [compare(workers, folder, case) for case in (*REQUESTS, *OTHERS, *START_UP)]
            print_table(f"{name}: 100 rows, or 50,000 if large; against {commit}", header, table)


if __name__ == "__main__":
    main(*sys.argv[1:])
