import gzip
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gbdtlr_export as gx
from tests.support.exactness import assert_exact

NOTES = ["00123", " a b ", "NA", 'say "hi", twice', "two\nlines", "-Xy3", "", "1.50", "点击", "1e5"]


@pytest.fixture
def noted(clicks, write):
    return write(clicks.frame.assign(**{"备注, [b]": NOTES * 30}).to_csv(index=False))


def test_csv_holds_every_bit_of_each_score(gbdtlr, clicks, noted):
    outcome = gbdtlr("score", clicks.path, noted)
    assert outcome.out.startswith("prediction\n0.")
    assert np.array_equal(outcome.scores, gx.Scorer(gx.load(clicks.path)).predict(clicks.frame))


def test_kept_columns_come_out_as_they_went_in(gbdtlr, clicks, noted):
    rows = gbdtlr("score", clicks.path, noted, "--keep", '"备注, [b]",ad_id', "--keep", "3").rows
    assert list(rows[0]) == ["备注, [b]", "ad_id", "age", "prediction"]
    assert [row["备注, [b]"] for row in rows] == NOTES * 30
    assert [row["ad_id"] for row in rows] == list(map(str, clicks.frame["ad_id"]))
    assert [row["age"] for row in rows[:2]] == ["", "34.0"]


def test_a_kept_formula_stays_text_in_a_spreadsheet(gbdtlr, clicks, write):
    formulas, harmless = ["=1+1", " =A1", "@SUM(A1)", "-2+x|y!A0"], ["-1.5", "@name"]
    data = write(clicks.frame[:6].assign(**{"=B2": formulas + harmless}).to_csv(index=False))
    rows = gbdtlr("score", clicks.path, data, "--keep=-1").rows
    assert [row["'=B2"] for row in rows] == [f"'{text}" for text in formulas] + harmless
    out = data.with_name("scores.parquet")
    gbdtlr("score", clicks.path, data, "--keep=-1", "--out", out)
    assert pd.read_parquet(out)["=B2"].tolist() == formulas + harmless


@pytest.mark.parametrize("name", ["s.csv", "s.tsv", "s.csv.gz", "s.jsonl", "s.parquet"])
def test_output_formats(gbdtlr, clicks, noted, name):
    out = noted.with_name(name)
    assert gbdtlr("score", clicks.path, noted, "--keep", "-1", "--out", out).out == ""
    if name == "s.parquet":
        found = pd.read_parquet(out)
    elif name == "s.jsonl":
        found = pd.DataFrame(map(json.loads, out.read_bytes().splitlines()))
    else:
        sep = "\t" if name == "s.tsv" else ","
        found = pd.read_csv(out, sep=sep, keep_default_na=False, dtype=str)
        found["prediction"] = list(map(float, found["prediction"]))
    assert found["备注, [b]"].fillna("").tolist() == NOTES * 30
    assert np.array_equal(found["prediction"], gbdtlr("score", clicks.path, noted).scores)


@pytest.mark.parametrize("name", ["s.csv.bz2", "s.jsonl.xz", "s.libsvm"])
def test_a_format_that_is_only_read_is_not_written(gbdtlr, clicks, noted, name):
    out = noted.with_name(name)
    gbdtlr("score", clicks.path, noted, "--out", out).refused(name, "End it in .csv")
    assert not out.exists()


def test_kept_parquet_columns_keep_their_types(gbdtlr, clicks, tmp_path):
    extra = {"at": pd.Timestamp("2024-03-01 09:30:00.123456789"), "tags": [[1, 2]] * 300}
    table = pa.table(clicks.frame.assign(**extra))
    data, out = tmp_path / "in.parquet", tmp_path / "out.parquet"
    pq.write_table(table, data)
    kept = ["ad_id", "at", "tags"]
    assert gbdtlr("score", clicks.path, data, "--keep", ",".join(kept), "--out", out).status == 0
    assert pq.read_table(out, columns=kept).to_pydict() == table.select(kept).to_pydict()
    row = gbdtlr("score", clicks.path, data, "--keep", "at,tags").rows[0]
    assert (row["at"], row["tags"]) == ("2024-03-01 09:30:00.123456789", "[1, 2]")


def test_raw_scores_and_leaves(gbdtlr, fit, write):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 2)), columns=["a", "b"])
    fitted = fit(frame, np.array(["x", "y", "z"])[np.digitize(frame["a"], [-0.5, 0.5])])

    def scored(kind):
        return pd.DataFrame(gbdtlr("score", fitted.path, write(fitted.csv), "--scores", kind).rows)

    assert list(scored("prediction")) == ["prediction_x", "prediction_y", "prediction_z"]
    assert_exact(scored("prediction"), fitted.expected)
    assert_exact(scored("raw"), fitted.booster.predict(frame, raw_score=True))
    assert_exact(scored("leaves"), fitted.booster.predict(frame, pred_leaf=True), 0)


def test_shares_of_missing_and_unseen_values_go_to_stderr(gbdtlr, clicks, write):
    frame = clicks.frame.assign(device=["PHONE", None, "phone", "phone"] * 75)
    lines = gbdtlr("score", clicks.path, write(frame.to_csv())).err.splitlines()
    assert ["device", "25.0%", "25.0%"] in [line.split() for line in lines]


def test_a_kept_column_cannot_shadow_the_scores(gbdtlr, clicks, write):
    path = write(clicks.frame.assign(prediction=0).to_csv())
    gbdtlr("score", clicks.path, path, "--keep", "prediction").refused("two columns")


def test_times_in_a_feature_are_refused_by_a_process_that_has_no_pandas(clicks, write):
    frame = clicks.frame.assign(hour=pd.Timestamp("2024-03-01 09:30:00.123456789"))
    command = ["-m", "gbdtlr_export.cli", "score", clicks.path, write(frame.to_parquet(), "a.pq")]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert (done.returncode, "'hour' holds dates" in done.stderr) == (2, True)


def test_a_real_process_in_a_pipeline_that_closes_early(clicks):
    header, body = clicks.csv.split("\n", 1)
    command = [sys.executable, "-m", "gbdtlr_export.cli", "score", clicks.path, "-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes, env=os.environ | {"LC_ALL": "C"}) as process:
        process.stdin.write(gzip.compress(f"{header}\n{body * 300}".encode(), 1))
        process.stdin.close()
        assert process.stdout.readline() == b"prediction\n"
        assert_exact(float(process.stdout.readline()), clicks.expected[0])
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
