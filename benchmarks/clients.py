"""Latency from Java, Go and Node, from raw records to scores: `python -m benchmarks.clients`."""

import tempfile
from pathlib import Path

import numpy as np

import gbdtlr_export as gx
from benchmarks.models import benchmark_model
from benchmarks.timing import figure, machine, print_table
from tests.support.clients import client, json_lines

MODELS = ("criteo_default", "criteo_32x64")
CALLS = {1: 40_000, 100: 2_000}  # by records a call; the first half warms the runtime up


def percentiles(language, *arguments):
    done = language.run(*language.latency, *arguments)
    assert done.returncode == 0, done.stderr
    nanoseconds = np.array(done.stdout.split(), float)
    return np.percentile(nanoseconds[len(nanoseconds) // 2 :] / 1e3, [50, 99])


def main():
    table = []
    with tempfile.TemporaryDirectory() as folder:
        model, records = Path(folder, "model.onnx"), Path(folder, "records.jsonl")
        for name in MODELS:
            case = benchmark_model(name)
            gx.to_onnx(case.frame_model, model)
            records.write_text(json_lines(dict(case.frame[:10_000].items())), "utf-8")
            for language in ("Java", "Go", "Node"):
                ready = client(language.lower())
                times = [percentiles(ready, model, records, *calls) for calls in CALLS.items()]
                table.append([name, language, *map(figure, np.concatenate(times))])
    print(machine().rstrip(", "))
    header = ["Model", "Client", "1 record, p50", "p99", "100 records, p50", "p99"]
    print_table("Microseconds a call, one thread", header, table)


if __name__ == "__main__":
    main()
