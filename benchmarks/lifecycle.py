"""Everything around scoring: starting up, and growing tenfold."""

import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import lightgbm
import numpy as np

import gbdtlr_export as gx
from benchmarks.models import benchmark_model
from benchmarks.timing import figure, machine, medians, print_table

BASELINE = """
import numba, numpy
@numba.njit(cache=True)
def first(values):
    return values[0]
first(numpy.zeros(1))
"""
FIRST_SCORE = """
import sys, numpy, gbdtlr_export as gx
model = gx.load(sys.argv[1])
gx.Scorer(model).predict(numpy.full((1, len(model.feature_names)), numpy.nan))
"""


def timed(function, *arguments, **keywords):
    start = time.perf_counter()
    result = function(*arguments, **keywords)
    return result, time.perf_counter() - start


def start_up(folder):
    case, saved = benchmark_model("criteo_500x12"), folder / "model.gbdtlr"
    gx.save(case.frame_model, saved)
    gx.save(case.model, coded := folder / "coded.gbdtlr")
    columns = case.frame_model.schema.columns
    strings = json.dumps([column.vocabulary for column in columns if column.vocabulary])
    with_strings = folder / "booster.txt"
    with_strings.write_text(
        case.path.read_text().replace("categorical:null", f"categorical:{strings}")
    )
    (folder / "baseline.py").write_text(BASELINE)

    def process(arguments, cache="warm"):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / cache)}
        subprocess.run([sys.executable, *arguments], env=environment, check=True)

    ours = ["-c", FIRST_SCORE, saved]
    warm = medians(
        {
            "load": (lambda path: gx.Scorer(gx.load(path)), [saved]),
            "booster": (lambda path: lightgbm.Booster(model_file=path), [with_strings]),
            "coded load": (lambda path: gx.Scorer(gx.load(path)), [coded]),
            "coded booster": (lambda path: lightgbm.Booster(model_file=path), [case.path]),
            "process": (process, [ours]),
            "numba": (process, [[folder / "baseline.py"]]),
        }
    )
    cold = np.median([timed(process, ours, f"cold{turn}")[1] for turn in range(3)])

    def row(step, ours, against, theirs):
        shown = (figure(1e3 * warm[key]) for key in (ours, theirs))
        return [step, next(shown), against, next(shown), f"{warm[ours] / warm[theirs]:.1f}x"]

    table = [
        row("`load` and `Scorer`", "load", "`lightgbm.Booster(model_file=...)`", "booster"),
        row("The same, trained on codes", "coded load", "The same", "coded booster"),
        row("New process to first score", "process", "`import numba`, one cached call", "numba"),
        ["The same with an empty cache", figure(1e3 * cold), "", "", ""],
    ]
    print_table(
        "Start-up, Criteo 500x12 with its strings", ["Step", "ms", "Against", "ms", ""], table
    )


def growth():
    case = benchmark_model("dense_100x31")
    labels = np.random.default_rng(0).random(20_000) < case.expected[:20_000]
    booster = lightgbm.LGBMClassifier(n_estimators=1000, verbose=-1).fit(case.rows[:20_000], labels)
    scorer, larger = (gx.Scorer(m, threads=1) for m in (case.model, gx.convert(booster)))
    runs = {
        "100 trees, 50,000 rows": (scorer.predict, [case.rows]),
        "100 trees, 500,000 rows": (scorer.predict, [np.tile(case.rows, (10, 1))]),
        "1,000 trees, 50,000 rows": (larger.predict, [case.rows]),
    }
    table = []
    for name, seconds in medians(runs).items():
        tracemalloc.start()
        output = runs[name][0](*runs[name][1]).nbytes
        table.append(
            [name, figure(seconds * 1e3), (tracemalloc.get_traced_memory()[1] - output) // 1024]
        )
        tracemalloc.stop()
    print_table(
        "Ten times the rows or trees", ["Dense, 31 leaves", "ms", "kB beyond the output"], table
    )


if __name__ == "__main__":
    print(machine("numba", "lightgbm"))
    with tempfile.TemporaryDirectory() as scratch:
        start_up(Path(scratch))
        growth()
