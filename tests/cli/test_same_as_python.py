"""One table gives one schema and one model, from any container and any file format."""

import datetime
import json
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gbdtlr_export as gx
from gbdtlr_export.cli.parser import build_parser
from gbdtlr_export.cli.training_data import read_whole
from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.inference import infer_schema

FORMATS = ("csv", "parquet", "jsonl")


def saved(table, folder, suffix):
    path = folder / f"rows.{suffix}"
    if suffix == "parquet":
        pq.write_table(table, path)
    elif suffix == "csv":
        pl.DataFrame(table).write_csv(path)
    else:
        path.write_text("".join(json.dumps(row, default=str) + "\n" for row in table.to_pylist()))
    return path


def inferred(path, *flags):
    data = read_whole(
        build_parser().parse_args(["train", str(path), "--label=y", "--out=m", *flags])
    )
    return infer_schema(data.features, data.categorical)


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)

    def drawn(choices, kind=None):
        return pa.array([choices[at] for at in random.integers(len(choices), size=240)], kind)

    return pa.table(
        {
            "Bid price": random.lognormal(size=240),
            "count": drawn([0, 1, 7, None]),
            "is_new": drawn([True, False, None]),
            "site": drawn(["a, b", "新闻", "NA", "00123", None]),
            "zip": drawn(["00123", "45678"]),
            "ad": drawn([3, -4, 5, None]),
            "user": drawn([2**53 + 1, 2**53 + 2, 7]),
            # 2**63 itself has the bits of the stand-in for a missing id.
            "hash": drawn([2**64 - 1, 2**63 + 1, 9], pa.uint64()),
            "day": drawn(["2024-01-02", "2024-01-03"]),
        }
    )


@pytest.fixture(scope="module")
def clicked(table):
    return table["Bid price"].to_numpy() * np.where(table["hash"].to_numpy() == 9, 3, 1) > 1


def fitted(X, y):
    estimator = gx.GBDTLRClassifier(categorical=["ad", "day"], random_state=0)
    return estimator.fit(X, y).to_model()


@pytest.fixture(scope="module")
def model(table, clicked):
    return fitted(table, clicked)


@pytest.mark.parametrize("container", [pa.Table.to_pandas, pl.DataFrame])
def test_frames_give_the_same_model(table, clicked, model, container):
    assert fitted(container(table), clicked).id == model.id


@pytest.mark.parametrize("suffix", FORMATS)
def test_files_give_the_same_model(gbdtlr, table, clicked, model, tmp_path, suffix):
    path, out = saved(table.append_column("y", [clicked]), tmp_path, suffix), tmp_path / "model"
    outcome = gbdtlr("train", path, "--label", "y", "--categorical", "ad,day", "--out", out)
    assert outcome.status == 0, outcome.err
    assert (gx.load(out).schema, gx.load(out).id) == (model.schema, model.id)
    assert np.array_equal(gbdtlr("score", out, path).scores, gx.Scorer(model).predict(table))


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    "value", [datetime.date(2024, 1, 2), datetime.datetime(2024, 1, 2, 3, 4), "2024-01-02"]
)
def test_dates_are_refused_alike(gbdtlr, tmp_path, suffix, value):
    table = pa.table({"at": [value] * 4, "y": [0, 1] * 2})
    with pytest.raises(InputError, match="'at' holds dates"):
        gx.GBDTLRClassifier().fit(table.select(["at"]), table["y"])
    outcome = gbdtlr("train", saved(table, tmp_path, suffix), "--label=y", "--out", tmp_path / "m")
    outcome.refused("'at' holds dates")


def test_parquet_keeps_a_frame_s_categories(tmp_path):
    frame = pd.DataFrame(
        {"a": [2, 1, 2], "b": ["1.5", None, "2"], "c": [0.5, 1, 2]}, dtype="category"
    )
    frame.assign(y=0).to_parquet(tmp_path / "rows.parquet")
    assert inferred(tmp_path / "rows.parquet") == infer_schema(frame)


@pytest.mark.parametrize("names", [[None], ["request"], ["user", None]])
def test_a_saved_index_is_no_feature(tmp_path, names):
    index = pd.MultiIndex.from_arrays([[5, 2, 9]] * len(names), names=names)
    pd.DataFrame({"a": [1, 2, 3], "y": 0}, index).to_parquet(tmp_path / "rows.parquet")
    assert inferred(tmp_path / "rows.parquet").names == ("a",)
    if names[0]:
        assert inferred(tmp_path / "rows.parquet", "--categorical", names[0]).names == (
            "a",
            names[0],
        )


def test_uuids_in_parquet_are_text(tmp_path):
    table = pa.table({"a": pa.array([uuid.UUID(int=7).bytes, None], pa.uuid()), "y": [0, 1]})
    (column,) = inferred(saved(table, tmp_path, "parquet")).columns
    assert column.vocabulary == (str(uuid.UUID(int=7)),)
