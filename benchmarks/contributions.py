"""`predict_contributions` against each library's own, shapiq and Woodelf, on one thread.

python -m benchmarks.contributions [MODEL ...]

The peers run in the Python that SHAP_PEERS_PYTHON names.
"""

import json
import os
import subprocess
import sys

import numpy as np
import xgboost

import gbdtlr_export as gx
from benchmarks.models import CACHE, benchmark_model, default_tasks
from benchmarks.timing import batches, figure, machine, medians, print_table

PEERS_PYTHON = os.environ.get("SHAP_PEERS_PYTHON", ".venv-shap/bin/python")
BATCH = 2000
LIGHTGBM = ("criteo_32x64", "criteo_500x12", "credit_100x31")
XGBOOST = {
    "credit_300_depth_3": ("credit", 300, 3),
    "criteo_100_depth_6": ("criteo", 100, 6),
    "dense_20_depth_10": ("dense", 20, 10),
}
PEERS = ("library", "shapiq", "Woodelf")


def model_file(name):
    """The library's file, beside which the rows are saved for the peers."""
    path = CACHE / f"{name}.{'json' if name in XGBOOST else 'txt'}"
    if name not in XGBOOST:
        rows = benchmark_model(name).rows
    elif path.exists():
        return path
    else:
        table, trees, depth = XGBOOST[name]
        training, labels, _, rows = default_tasks(table)["ids"]
        options = {"max_depth": depth, "eta": 0.1, "objective": "binary:logistic"}
        CACHE.mkdir(exist_ok=True)
        xgboost.train(options, xgboost.DMatrix(training, labels), trees).save_model(path)
    np.save(path.with_suffix(".rows.npy"), rows)
    return path


def table_rows(path, peers):
    """A row for one table of single rows, and a row for one of batches."""
    model, rows = gx.convert(path), np.load(path.with_suffix(".rows.npy"))
    ours = gx.Scorer(model, threads=1).predict_contributions
    library, tolerance = ("XGBoost", 1e-5) if path.stem in XGBOOST else ("LightGBM", 1e-9)
    expected = np.array(peers["library"][2])
    if (error := np.abs(ours(rows[: len(expected)])[:, :-1] - expected).max()) > tolerance:
        sys.exit(f"{path.stem}: our values differ from {library}'s by {error:.2g}")
    times = medians({size: (ours, batches(rows, size)) for size in (1, BATCH)})

    def shown(peer, at):
        if peer not in peers:
            return "refuses"
        is_right = np.abs(peers[peer][2] - expected).max() < 1e-4  # some add up in float32
        return figure(1e6 * peers[peer][at]) + ("" if is_right else " (wrong)")

    for at, own in enumerate((times[1], times[BATCH] / BATCH)):
        fastest = min(found[at] for found in peers.values())
        yield [
            f"{library}, {path.stem}",
            f"{model.forest.leaf_count:,}",
            figure(1e6 * own),
            *(shown(peer, at) for peer in PEERS),
            f"{peers['library'][at] / own:,.0f}x",
            f"**{fastest / own:.1f}x**",
        ]


def main(names):
    paths = list(map(model_file, names))
    command = [PEERS_PYTHON, "-m", "benchmarks.contributions_worker", *map(str, paths)]
    one_thread = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    worker = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=one_thread)
    versions, by_model = json.loads(worker.stdout)
    print(machine("numba"), f"Peers: {versions}", sep="\n")
    header = ["Model", "Leaves", "Ours", "Its library", *PEERS[1:], "Over it", "Over the fastest"]
    tables = zip(*map(table_rows, paths, by_model), strict=True)
    for title, rows in zip(("One row, µs", "Batches, µs a row"), tables, strict=True):
        print_table(title, header, rows)


if __name__ == "__main__":
    main(sys.argv[1:] or [*LIGHTGBM, *XGBOOST])
