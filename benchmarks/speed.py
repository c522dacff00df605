"""`Scorer` beside its peers, on arrays and one thread: large batches, requests and one row."""

import argparse
import sys
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import gbdtlr_export as gx
from benchmarks.models import MODELS, ROWS, benchmark_model
from benchmarks.peers import MOST_SPLITS_TO_COMPILE, PEERS, SLOW_COMPILERS, agrees, lleaves_results
from benchmarks.timing import batches, figure, machine, print_table, race
from gbdtlr_export.jit.targets import host_target
from tests.support.exactness import assert_exact

UNITS = {
    ROWS: (1e9 / ROWS, "Batch, ns a row"),
    500: (1e6, "500 rows, µs"),
    100: (1e6, "100 rows, µs"),
    1: (1e6, "One row, µs"),
}
SIZES = tuple(UNITS)
OURS = ("float32", "float64")
ENGINES = (*PEERS, "lleaves")
NEVER_FASTEST = ("LightGBM", "ONNX Runtime", "TL2cgen")  # as the full tables show
VERSIONS = ("numba", "lightgbm", "onnxruntime", "pylignum", "daal", "tl2cgen")


class Timing(NamedTuple):
    median: float
    tail: float
    is_right: bool


def measure(name, sizes, left_out):
    """`{size: {engine: Timing}}`, without the peers that refuse the model."""
    case = benchmark_model(name)
    expected = case.booster.predict(case.peer_rows)
    scorer = gx.Scorer(case.model, threads=1)
    entrants, wrong = {}, set()
    for dtype in OURS:
        rows = case.rows.astype(dtype)
        assert_exact(scorer.predict(rows), case.expected)
        assert_exact([scorer.predict_one(row) for row in rows[:500]], case.expected[:500])
        entrants[dtype, dtype] = (scorer.predict, rows)
    skipped = SLOW_COMPILERS if case.model.forest.split_count > MOST_SPLITS_TO_COMPILE else ()
    for peer, (set_up, dtypes) in PEERS.items():
        if peer in (*skipped, *left_out):
            continue
        try:
            predict = set_up(case.path)
        except (TypeError, ValueError, RuntimeError, NotImplementedError) as error:
            print(f"{peer} refuses {name}: {str(error)[:100]}", file=sys.stderr)
            continue
        typed = [case.peer_rows.astype(dtype) for dtype in dtypes]
        right = [rows for rows in typed if agrees(predict(rows), expected)]
        entrants |= {(peer, rows.dtype.name): (predict, rows) for rows in right or typed}
        wrong |= set() if right else {peer}

    lleaves_times = {}
    if "lleaves" not in skipped:
        answers, lleaves_times = lleaves_results(case.path, case.peer_rows, sizes)
        wrong |= set() if agrees(answers, expected) else {"lleaves"}
    results = {}
    for size in sizes:
        contenders = {
            key: (predict, batches(rows, size)) for key, (predict, rows) in entrants.items()
        }
        for dtype in OURS if size == 1 else ():
            contenders[dtype, dtype] = (scorer.predict_one, list(entrants[dtype, dtype][1]))
        found = {"lleaves": lleaves_times[size]} if lleaves_times else {}
        for (engine, _), times in race(contenders).items():
            found[engine] = min(
                found.get(engine, [np.inf]), np.percentile(times, [50, 99]).tolist()
            )
        results[size] = {
            engine: Timing(*times, engine not in wrong) for engine, times in found.items()
        }
    return results


def fastest_peer(cell):
    return min(cell[peer].median for peer in ENGINES if peer in cell and cell[peer].is_right)


def our_time(cell):
    """That of the slower of our two float types."""
    return max(cell[dtype].median for dtype in OURS)


def speedup(cell):
    return fastest_peer(cell) / our_time(cell)


def report(results, size):
    """Every engine's time. For one row, ours is followed by the 99th percentile."""
    unit, title = UNITS[size]

    def shown(cell, engine):
        if engine not in cell:
            return "not run" if engine in SLOW_COMPILERS else "refuses"
        median, tail, is_right = cell[engine]
        text = figure(median * unit) + ("" if is_right else " (wrong)")
        return f"{text} / {figure(tail * unit)}" if size == 1 and engine in OURS else text

    cells = {name: by_size[size] for name, by_size in results.items()}
    rows = [
        [name, *map(partial(shown, cell), OURS + ENGINES), f"**{speedup(cell):.1f}x**"]
        for name, cell in cells.items()
    ]
    print_table(title, ["Model", *(f"Ours, {d}" for d in OURS), *ENGINES, "Speed-up"], rows)


def summary(results):
    rows = [[name] for name in (*results, "Geometric mean")]
    for size, (unit, _) in UNITS.items():
        cells = [by_size[size] for by_size in results.values()]
        for row, cell in zip(rows, cells, strict=False):
            row += [figure(our_time(cell) * unit), f"**{speedup(cell):.1f}x**"]
        rows[-1] += ["", f"**{geometric_mean(map(speedup, cells)):.1f}x**"]
    header = [cell for _, title in UNITS.values() for cell in (title, "")]
    print_table("Our time, and the speed-up over the fastest peer", ["Model", *header], rows)


def plot(results, path):
    from matplotlib.figure import Figure

    picture = Figure(figsize=(12, 4.5), layout="constrained")
    panels = picture.subplots(1, len(SIZES), sharey=True)
    for axes, size in zip(panels, SIZES, strict=True):
        bars = axes.barh(list(results), [speedup(by_size[size]) for by_size in results.values()])
        axes.bar_label(bars, fmt="%.1fx", padding=2)
        axes.axvline(1, color="black", linewidth=1)
        axes.set(title=f"{size:,} row{'s' * (size > 1)}", xmargin=0.2)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    picture.supxlabel(
        f"Times faster than the fastest peer that is right: one thread, {host_target().name}"
    )
    picture.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--plot", metavar="FILE")
    parser.add_argument("--summary", action="store_true", help="skip the peers that never lead")
    arguments = parser.parse_args()
    print(machine(*VERSIONS), f"Our kernels: {host_target().name}", sep="\n")
    left_out = NEVER_FASTEST if arguments.summary else ()
    measured = {name: measure(name, SIZES, left_out) for name in arguments.models}
    for size in () if arguments.summary else SIZES:
        report(measured, size)
    summary(measured)
    if arguments.plot:
        plot(measured, arguments.plot)
