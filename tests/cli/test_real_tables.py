"""Real tables, as they were published, read as pandas reads them with care."""

import gzip
from itertools import islice

import pandas as pd
import pyarrow as pa
import pytest

import gbdtlr_export as gx
from gbdtlr_export.model.schema import made_up_names
from tests.support.exactness import assert_exact
from tests.support.shared import shared_path

HEX = {"dtype": {f"C{number}": str for number in range(1, 27)}}
TABLES = {
    "adult.csv.gz": ("--label 14", {"header": None, "skipinitialspace": True, "na_values": "?"}),
    "adult_full.txt.gz": ("--label -1 --sep space", {"header": None, "sep": " ", "na_values": "?"}),
    "amazon_access.csv.gz": ("--label ACTION --categorical RESOURCE,MGR_ID", {}),
    "credit.csv.gz": ("--label SeriousDlqin2yrs", {"index_col": 0}),
    "criteo_small.csv.gz": ("--label Label --drop Id", HEX),
    "criteo_headerless.tsv.gz": (
        "--label 0",
        {"header": None, "sep": "\t", "dtype": dict.fromkeys(range(14, 40), str)},
    ),
    "higgs.tsv.gz": ("--label 0", {"header": None, "sep": "\t"}),
}


@pytest.mark.parametrize("name", TABLES)
def test_it_trains_and_scores_as_it_is(gbdtlr, write, name):
    flags, options = TABLES[name]
    whole = shared_path(f"data/{name}")
    with gzip.open(whole) as lines:
        start = write(b"".join(islice(lines, 600)))
    model = start.with_name("model")
    outcome = gbdtlr("train", start, "--out", model, *flags.split())
    assert outcome.status == 0, outcome.err

    frame = pd.read_csv(whole, **options)
    if "header" in options:
        frame.columns = made_up_names(frame.shape[1])
    scorer = gx.Scorer(gx.load(model))
    for column in gx.load(model).schema.columns:
        assert (column.kind == "string") == (frame[column.name].dtype.kind == "O")
    sep = ["--sep", "space"] if "--sep" in flags else []
    assert_exact(gbdtlr("score", model, whole, *sep).scores, scorer.predict(pa.table(frame)))
