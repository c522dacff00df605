"""`Scorer` on each container, against an earlier commit that takes turns with it.

    python -m benchmarks.containers [COMMIT or the path of a checkout]

Times are medians of CPU time, on one thread.
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.models import CACHE, default_tasks
from benchmarks.timing import figure, machine, print_table

ROOT = Path(__file__).parents[1]
EARLIER, TURNS = "e3ff350", 15
TABLES = ("criteo", "kuairand")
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


def write_case(table, commit, earlier):
    """The earlier commit trains the models, since it may not read the files of a later one."""
    folder = CACHE / f"{table}_by_{Path(commit).name}"
    if not (folder / "named.gbdtlr").exists():
        folder.mkdir(parents=True, exist_ok=True)
        tasks = default_tasks(table)
        (folder / "tasks.pickle").write_bytes(pickle.dumps(tasks))
        tasks["named"][-1].to_parquet(folder / "frame.parquet")
        np.save(folder / "ids.npy", tasks["ids"][-1])
        ask(earlier, folder, "Train")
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
        roots = {"before": checkout(commit, scratch), "now": ROOT}
        workers = [stack.enter_context(start_worker(r, scratch / n)) for n, r in roots.items()]
        with start_worker(roots["before"], scratch / "training") as trainer:
            folders = [write_case(table, commit, trainer) for table in TABLES]
        cold = [figure(ask(worker, folders[0], START_UP[0])) for worker in workers]
        print_table("The first `Scorer`, with no cache, seconds", ["Before", "Now"], [cold])
        for name, folder in zip(TABLES, folders, strict=True):
            table = [compare(workers, folder, case) for case in (*REQUESTS, *OTHERS, *START_UP)]
            print_table(f"{name}: 100 rows, or 50,000 if large; against {commit}", header, table)


if __name__ == "__main__":
    main(*sys.argv[1:])
