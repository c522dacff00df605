"""Times one release for `benchmarks.containers`: it reads a case's name, and prints seconds.

It runs as a script on whichever copy of the package is on its path.
"""

import json
import pickle
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse
from timing import batches

import gbdtlr_export as gx

REQUEST_ROWS, REQUESTS = 100, 40
CANDIDATE_COLUMNS = {"video_id", "author_id", "tag", "duration_ms", "video_type", "upload_type"}


def from_json(value):
    """Fresh objects, as a service has after it parses a request."""
    return json.loads(json.dumps(value))


def records(frame):
    return [from_json(row) for row in pa.table(frame[: REQUEST_ROWS * REQUESTS]).to_pylist()]


def requests(frame, convert):
    parts = batches(frame[: REQUEST_ROWS * REQUESTS], REQUEST_ROWS)
    return [convert(part.reset_index(drop=True)) for part in parts]


def visitor_and_lists(frame):
    """KuaiRand's columns about videos vary. Criteo's are anonymous, so every fifth one does."""
    table = pa.table(frame)
    varying = [name for name in frame if name in CANDIDATE_COLUMNS] or list(frame)[::5]
    return from_json(table[:1].to_pylist()[0] | table.select(varying).to_pydict())


def with_texts_as(frame, dtype):
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), dtype))


def in_chunks(frame):
    return pa.concat_tables(map(pa.table, batches(frame, 5000)))


# For each case: the model that it needs, and how to make its inputs from a frame or a matrix.
CASES = {
    "One dict": ("named", records),
    "List of dicts": ("named", lambda f: requests(f, lambda p: from_json(pa.table(p).to_pylist()))),
    "Visitor and lists": ("named", lambda frame: requests(frame, visitor_and_lists)),
    "Arrow": ("named", lambda frame: requests(frame, pa.table)),
    "polars": ("named", lambda frame: requests(frame, pl.DataFrame)),
    "pandas": ("named", lambda frame: requests(frame, pd.DataFrame)),
    "Large Arrow": ("named", lambda frame: [pa.table(frame)]),
    "Large Arrow, in chunks": ("named", lambda frame: [in_chunks(frame)]),
    "Large polars": ("named", lambda frame: [pl.DataFrame(frame)]),
    "Large pandas": ("named", lambda frame: [frame]),
    "Large pandas, objects": ("named", lambda frame: [with_texts_as(frame, object)]),
    "Large pandas, categories": ("named", lambda frame: [with_texts_as(frame, "category")]),
    "One array of ids": ("ids", lambda rows: list(rows[:4000])),
    "Array of ids": ("ids", lambda rows: batches(rows, REQUEST_ROWS)[:REQUESTS]),
    "Large array of ids": ("ids", lambda rows: [rows]),
    "Large sparse, ids": ("ids", lambda rows: [sparse.csr_array(rows)]),
}


@cache
def prepared(folder, case):
    """The call to time, and its inputs."""
    kind, make_inputs = CASES[case]
    scorer = gx.Scorer(gx.load(folder / f"{kind}.gbdtlr"), threads=1)
    frame = pd.read_parquet(folder / "frame.parquet")
    inputs = make_inputs(frame if kind == "named" else np.load(folder / "ids.npy"))
    return scorer.predict_one if case.startswith("One") else scorer.predict, inputs


def seconds_for_a_call(function, inputs):
    """CPU time. A first pass refills the caches, which the other release has just used."""
    for _ in range(2):
        start = time.process_time()
        for argument in inputs:
            function(argument)
    return (time.process_time() - start) / len(inputs)


def start_up(folder, first_request):
    start = time.process_time()
    scorer = gx.Scorer(gx.load(folder / "named.gbdtlr"))
    if first_request is not None:
        scorer.predict_one(first_request)
    return time.process_time() - start


def train(folder):
    tasks = pickle.loads((folder / "tasks.pickle").read_bytes())
    for kind, (X, y, categorical, _) in tasks.items():
        classifier = gx.GBDTLRClassifier(categorical=categorical, random_state=0).fit(X, y)
        gx.save(gx.convert(classifier), folder / f"{kind}.gbdtlr")


if __name__ == "__main__":
    for line in sys.stdin:
        place, case = json.loads(line)
        if case in CASES:
            answer = seconds_for_a_call(*prepared(Path(place), case))
        elif case == "Train":
            answer = train(Path(place))
        else:
            row = records(pd.read_parquet(Path(place) / "frame.parquet")[:1])[0]
            answer = start_up(Path(place), row if "request" in case else None)
        print(json.dumps(answer), flush=True)
