"""The time and memory of the default fit on a large table, beside early-stopped LightGBM.

    python -m benchmarks.fit_cost [--rows N] [TABLE ...]

Each fit runs in a process of its own, whose peak memory includes the table. Prints a Markdown
table, and names any goal that is missed.
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

import gbdtlr_export as gx
from benchmarks.quality_rivals import stop_early
from benchmarks.timing import machine, print_table
from gbdtlr_export.synthetic import click_log

MOST_TIMES_SLOWER, MOST_GIGABYTES = 5, 4
TEST_ROWS = 100_000


def clicks(rows):
    table, y = click_log(rows)
    X = table.to_pandas(strings_to_categorical=True)
    return X.astype({"ad_id": "category"}), y


def dense(rows):
    X, y = make_classification(rows, 28, n_informative=20, flip_y=0.2, random_state=0)
    return pd.DataFrame(X).rename(columns=str), y


def wide(rows):
    """Shaped like Criteo: 13 counts, and 26 columns of up to 100,000 long-tailed ids."""
    random = np.random.default_rng(0)
    columns = {f"count {at}": random.geometric(0.1, rows) for at in range(13)}
    score = sum(random.normal(0, 0.15) * (np.log(count) - 2) for count in columns.values())
    for at, size in enumerate(np.geomspace(3, 100_000, 26).astype(int)):
        ids = (size ** random.random(rows)).astype(int)
        score += random.normal(0, 0.2, size)[ids] * (1 + (columns[f"count {at % 13}"] > 12))
        columns[f"id {at}"] = pd.Categorical(ids)
    return pd.DataFrame(columns), score - 1.5 > random.logistic(size=rows)


TABLES = {"clicks": clicks, "dense": dense, "wide": wide}


def fit_default(X, y, seed):
    return gx.GBDTLRClassifier(random_state=seed).fit(X, y)


def run(fit, name, rows):
    """Seconds, seconds of CPU, peak gigabytes, and normalized entropy on further rows."""
    X, y = TABLES[name](rows + TEST_ROWS)
    y = y.astype(int)
    started = np.array([time.perf_counter(), time.process_time()])
    fitted = fit(X[:rows], y[:rows], 0)
    seconds = np.array([time.perf_counter(), time.process_time()]) - started
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    loss = log_loss(y[rows:], fitted.predict_proba(X[rows:]))
    return *seconds, peak, loss / log_loss(y[rows:], np.full(TEST_ROWS, y[rows:].mean()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    rows, missed = [], []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in arguments.tables or TABLES:
            found = []
            for label, fit in (("Stopped trees", stop_early), ("Default fit", fit_default)):
                found.append(pool.submit(run, fit, name, arguments.rows).result())
                seconds, cpu, peak, entropy = found[-1]
                rows.append(
                    [name, label, round(seconds), round(cpu), round(peak, 1), round(entropy, 4)]
                )
            if seconds > MOST_TIMES_SLOWER * found[0][0] or peak >= MOST_GIGABYTES:
                missed.append(name)
    header = ["Table", "Fit", "Seconds", "CPU seconds", "Peak GB", "Normalized entropy"]
    print_table(f"{arguments.rows:,} rows; {machine('lightgbm')}", header, rows)
    print(f"\nGoals missed: {', '.join(missed) or 'none'}")


if __name__ == "__main__":
    main()
