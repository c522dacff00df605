"""Real data and models, which live beside the checkout and are not part of it."""

import os
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

SHARED = Path(os.environ.get("GBDTLR_SHARED") or Path(__file__).parents[3] / "shared")

_TABLES = {
    "criteo": ("criteo.csv.gz", "Label", {"dtype": {f"C{i}": "str" for i in range(1, 27)}}),
    "credit": ("credit.csv.gz", "SeriousDlqin2yrs", {"index_col": 0}),
    "amazon": ("amazon_access.csv.gz", "ACTION", {}),
    "adult": ("adult_full.txt.gz", 14, {"header": None, "sep": " ", "na_values": "?"}),
    "covtype": ("covtype.csv.gz", 54, {"header": None}),
    "higgs": ("higgs.tsv.gz", 0, {"header": None, "sep": "\t"}),
    "kuairand": ("kuairand_april.parquet", "is_click", {}),
    "porto_seguro": ("porto_seguro.csv.gz", "target", {"index_col": "id"}),
}


def shared_path(relative):
    """The path of a shared file. Skips the test where it is absent, unless that is forbidden."""
    path = SHARED / relative
    if not path.exists():
        give_up = pytest.fail if os.environ.get("GBDTLR_REQUIRE_SHARED") else pytest.skip
        give_up(f"needs shared/{relative}")
    return path


@cache
def _read(name):
    file, label, options = _TABLES[name]
    read = pd.read_parquet if file.endswith(".parquet") else pd.read_csv
    frame = read(shared_path(f"data/{file}"), **options)
    frame = frame.sample(frac=1, random_state=0).reset_index(drop=True)
    labels = frame.pop(label)
    return frame.rename(columns=lambda c: c if isinstance(c, str) else f"c{c}"), labels


def real_table(name, rows=None):
    """A shuffled real table, as a frame of features and a series of labels."""
    frame, labels = _read(name)
    return frame.iloc[:rows].copy(), labels.iloc[:rows].copy()
