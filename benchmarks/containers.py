"""`Scorer` on each container that users hold, from raw values, with the two default models."""

import json

import pandas as pd
import polars as pl
import pyarrow as pa

import gbdtlr_export as gx
from benchmarks.models import ROWS, benchmark_model
from benchmarks.timing import batches, figure, machine, medians, print_table

MODELS = ("criteo_default", "kuairand_default")
REQUEST_ROWS, REQUESTS = 100, 40
CANDIDATE_COLUMNS = {"video_id", "author_id", "tag", "duration_ms", "video_type", "upload_type"}


def from_json(value):
    """Fresh objects, as a service has after it parses a request."""
    return json.loads(json.dumps(value))


def dicts(frame):
    return [from_json(row) for row in pa.table(frame).to_pylist()]


def visitor_and_lists(frame):
    """KuaiRand's columns about videos vary. Criteo's are anonymous, so every fifth one does."""
    table = pa.table(frame)
    varying = [name for name in frame if name in CANDIDATE_COLUMNS] or list(frame)[::5]
    return from_json(table[:1].to_pylist()[0] | table.select(varying).to_pydict())


def with_texts_as(dtype):
    return lambda frame: frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), dtype))


CONTAINERS = {
    "A visitor and lists": visitor_and_lists,
    "List of dicts": dicts,
    "Arrow": pa.table,
    "polars": pl.DataFrame,
    "pandas": pd.DataFrame,
    "pandas, objects": with_texts_as(object),
    "pandas, categories": with_texts_as("category"),
}


def measure(name):
    """By container: the microseconds for a request, and the nanoseconds a row in a large batch."""
    case = benchmark_model(name)
    scorer, frame = gx.Scorer(case.frame_model, threads=1), case.frame
    few = frame[: REQUEST_ROWS * REQUESTS]
    parts = [part.reset_index(drop=True) for part in batches(few, REQUEST_ROWS)]
    contenders = {"one": (scorer.predict_one, dicts(few))}
    for container, convert in CONTAINERS.items():
        contenders[container, "request"] = scorer.predict, list(map(convert, parts))
        contenders[container, "batch"] = scorer.predict, [convert(frame)]
    times = medians(contenders)
    return {"One dict": [figure(times["one"] * 1e6), ""]} | {
        each: [figure(times[each, "request"] * 1e6), figure(times[each, "batch"] * 1e9 / ROWS)]
        for each in CONTAINERS
    }


if __name__ == "__main__":
    print(machine("numba", "pandas", "polars", "pyarrow"))
    found = list(map(measure, MODELS))
    header = [cell for name in MODELS for cell in (f"{name}: request, µs", "Batch, ns a row")]
    rows = [[each, *(cell for model in found for cell in model[each])] for each in found[0]]
    print_table(f"Requests of {REQUEST_ROWS} rows, batches of {ROWS:,}", ["Input", *header], rows)
