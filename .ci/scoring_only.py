"""In a scoring-only install: a full install's scores, with no other library and no compile."""

import csv
import gzip
import sys
from importlib.util import find_spec

import numba.core.event
import numpy as np

import gbdtlr_export as gx

model_file, data_file, scores_file = sys.argv[1:]
assert not any(map(find_spec, ("duckdb", "lightgbm", "onnx", "pyarrow", "scipy", "sklearn")))

model = gx.load(model_file)
readers = {c.name: str if c.kind == "string" else float for c in model.schema.columns}
with gzip.open(data_file, "rt") as lines:
    rows = [
        {name: read(row[name]) if row[name] else None for name, read in readers.items()}
        for row in csv.DictReader(lines)
    ]
expected = np.loadtxt(scores_file, skiprows=1)

with numba.core.event.install_recorder("numba:run_pass") as compiler:
    scorer = gx.Scorer(model)
    assert np.array_equal(scorer.predict(rows), expected)
    assert scorer.predict_one(rows[0]) == expected[0]
    contributions = scorer.predict_contributions(rows[:100])
    assert np.allclose(contributions.sum(axis=1), scorer.predict_raw(rows[:100]))
assert not compiler.buffer
