"""Latency from other languages, from raw records to scores: `python -m benchmarks.clients`.

Name languages to time only those, as in `python -m benchmarks.clients Go Rust`.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import gbdtlr_export as gx
from benchmarks.models import benchmark_model
from benchmarks.timing import figure, machine, print_table
from tests.support.clients import client, json_lines

# Criteo's columns are anonymous, so the first half of each kind stands for the visitor's.
_CRITEO_VISITOR = [*(f"I{n}" for n in range(1, 7)), *(f"C{n}" for n in range(1, 14))]
_KUAIRAND_VISITOR = [
    *("hour", "tab", "user_id", "user_active_degree"),
    *("follow_user_num", "fans_user_num", "register_days"),
]
VISITORS = {
    "criteo_default": _CRITEO_VISITOR,
    "kuairand_default": _KUAIRAND_VISITOR,
    "criteo_500x12": _CRITEO_VISITOR,
}
LANGUAGES = ("Java", "Go", "Node", "Rust")
RECORDS = 10_000
# By rows a call: the title, the calls that warm the runtime up, and those that are timed.
REQUESTS = {500: ("A visitor and 500 candidates", 1000, 500), 1: ("One record", 20_000, 20_000)}


def percentiles(language, model, records, rows, visitor):
    _, warm_up, timed = REQUESTS[rows]
    if language != "Java":  # its compiler is the slowest to settle
        warm_up //= 4
    ready = client(language.lower())
    done = ready.run(*ready.latency, model, records, rows, warm_up + timed, *visitor)
    assert done.returncode == 0, done.stderr
    return np.percentile(np.array(done.stdout.split()[warm_up:], float) / 1e3, [50, 99])


def compared(language, stem, *request):
    native = percentiles(language, f"{stem}.so", *request)
    if language == "Rust":
        return [*map(figure, native), "", "", ""]
    onnx = percentiles(language, f"{stem}.onnx", *request)
    return [*map(figure, (*native, *onnx)), f"{figure(onnx[0] / native[0])}x"]


def main(languages):
    tables = {rows: [] for rows in REQUESTS}
    with tempfile.TemporaryDirectory() as folder:
        stem, records = Path(folder, "model"), Path(folder, "records.jsonl")
        for name, visitor in VISITORS.items():
            case = benchmark_model(name)
            assert set(visitor) < set(case.frame.columns)
            gx.to_onnx(case.frame_model, f"{stem}.onnx")
            gx.to_native(case.frame_model, f"{stem}.so")
            records.write_text(json_lines(dict(case.frame[:RECORDS].items())), "utf-8")
            for language in languages:
                for rows, table in tables.items():
                    times = compared(language, stem, records, rows, visitor)
                    table.append([name, language, *times])
    print(machine().rstrip(", "))
    header = ["Model", "Client", "Native, p50", "p99", "ONNX, p50", "p99", "Speed-up at p50"]
    for rows, table in tables.items():
        print_table(f"{REQUESTS[rows][0]}: microseconds a call, one thread", header, table)


if __name__ == "__main__":
    main(sys.argv[1:] or LANGUAGES)
