"""Files as people have them, scored against what LightGBM predicts for the clean rows."""

import csv
import gzip
import io
import json
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.exactness import assert_exact


def with_line(text, number, change):
    lines = text.split("\n")
    lines[number] = change(lines[number])
    return "\n".join(lines)


def json_lines(frame):
    return "".join(json.dumps(row) + "\n" for row in pa.table(frame).to_pylist())


SAME = {
    "clean": lambda c: c.csv,
    "semicolons": lambda c: c.csv.replace(",", ";"),
    "tabs": lambda c: c.csv.replace(",", "\t"),
    "bom and crlf": lambda c: "\ufeff" + c.csv.replace("\n", "\r\n"),
    "quoted": lambda c: c.frame.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "spaces after commas": lambda c: c.csv.replace(",", ", "),
    "blank lines": lambda c: "\n" + with_line(c.csv, 5, lambda line: line + "\n\n") + "\n\n",
    "bare separators at the end": lambda c: c.csv + ",,,,,,,,,,\n" * 3,
    "trailing separators": lambda c: c.csv.replace("\n", ",\n"),
    "title": lambda c: "Clicks by hour, March\n\n" + c.csv,
    "padded title": lambda c: "Report,,,,,,,,,,\n,,,,,,,,,,\n" + c.csv,
    "title of two lines": lambda c: '"Clicks\nMarch",\n' + c.csv,
    "title with a stray quote": lambda c: '5" screens\r\n' + c.csv,
    "header cell of two lines": lambda c: c.frame.assign(**{"cost\n(USD)": 1}).to_csv(
        index=False, lineterminator="\r\n"
    ),
    "line feeds in a value, and crlf": lambda c: c.frame.assign(click="a\nb").to_csv(
        index=False, lineterminator="\r\n"
    ),
    "mixed line ends": lambda c: c.csv.replace("\n", "\r\n", 5),
    "lines of spaces": lambda c: with_line(c.csv, 5, lambda line: line + "\n  ") + " ",
    "carriage returns": lambda c: c.csv.replace("\n", "\r"),
    "bom and quotes": lambda c: "\ufeff" + c.frame.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "header case": lambda c: with_line(c.csv, 0, lambda line: line.upper().replace("_", " ")),
    "column order": lambda c: c.frame.iloc[:, ::-1].to_csv(index=False),
    "saved index": lambda c: c.frame.to_csv(),
    "NA": lambda c: c.frame.to_csv(index=False, na_rep="NA"),
    "spaced question marks": lambda c: c.frame.to_csv(index=False, na_rep="?").replace(",", ", "),
    "no header": lambda c: c.frame.drop(columns="click").to_csv(index=False, header=False),
    "apostrophes and hashes": lambda c: (
        c.frame.iloc[:, ::-1].assign(click="#it's").to_csv(index=False)
    ),
    "line breaks in a value": lambda c: c.frame.assign(click='a\n"b",c').to_csv(index=False),
    "gzip without its suffix": lambda c: gzip.compress(c.csv.encode()),
}

FLAGGED = {
    "--sep space": lambda c: c.frame.to_csv(index=False, sep=" ", na_rep="?"),
    "--decimal ,": lambda c: c.frame.to_csv(index=False, sep=";", decimal=","),
    "--encoding utf-16": lambda c: c.csv.encode("utf-16"),
    "--encoding gb18030": lambda c: gzip.compress(c.csv.encode("gb18030")),
    "--null missing": lambda c: c.frame.to_csv(index=False, na_rep="missing"),
    "--skip 40": lambda c: "notes\n" * 40 + c.csv,
    "--drop -1": lambda c: c.frame.to_csv(index=False, header=False),
    "--format jsonl": lambda c: json_lines(c.frame),
}


@pytest.mark.parametrize("form", SAME)
def test_the_same_scores_as_the_clean_rows(gbdtlr, clicks, write, form):
    assert_exact(gbdtlr("score", clicks.path, write(SAME[form](clicks))).scores, clicks.expected)


@pytest.mark.parametrize("flag", FLAGGED)
def test_what_cannot_be_told_takes_the_flag_that_the_error_names(gbdtlr, clicks, write, flag):
    path = write(FLAGGED[flag](clicks))
    gbdtlr("score", clicks.path, path).refused(flag.split()[0])
    assert_exact(gbdtlr("score", clicks.path, path, *flag.split()).scores, clicks.expected)


def test_line_ends_that_change_late_in_a_file(gbdtlr, clicks, write):
    body = clicks.csv.split("\n", 1)[1]
    path = write(clicks.csv + body * 20 + body.replace("\n", "\r\n"))
    gbdtlr("score", clicks.path, path).refused("--encoding utf-8")
    scores = gbdtlr("score", clicks.path, path, "--encoding", "utf-8").scores
    assert_exact(scores, np.tile(clicks.expected, 22))


@pytest.mark.parametrize("name", ["rows.csv.gz", "rows.jsonl.gz", "rows.parquet.gz"])
def test_a_wrong_gzip_checksum_is_refused_before_any_score(gbdtlr, clicks, write, name):
    frame = pd.concat([clicks.frame] * 20)
    forms = {"csv": frame.to_csv().encode(), "jsonl": json_lines(frame).encode()}
    content = bytearray(gzip.compress(forms.get(name[5:-3]) or frame.to_parquet()))
    content[-8] ^= 1
    gbdtlr("score", clicks.path, write(bytes(content), name)).refused(name, "CRC")


def test_points_that_may_group_thousands_are_not_guessed(gbdtlr, clicks, write):
    frame = clicks.frame[:3].assign(bid=["17", "2.649", None])
    path = write(frame.to_csv(index=False, sep=";"))
    gbdtlr("score", clicks.path, path).refused("'2.649' may have a point between thousands")
    fractions = gbdtlr("score", clicks.path, path, "--decimal", ".").scores
    assert_exact(fractions, gbdtlr("score", clicks.path, write(frame.to_csv(index=False))).scores)


def test_several_files_of_any_format_are_scored_in_order(gbdtlr, clicks, write):
    parts = [clicks.frame[at : at + 50] for at in range(0, 300, 50)]
    paths = [
        write(parts[0].to_csv(index=False), "a[1].CSV"),
        write(parts[1].to_parquet(), "hour=9/b.parquet"),
        write(gzip.compress(parts[2].to_parquet()), "c.parquet.gz"),
        write(json_lines(parts[3]), "bid=9/d.jsonl"),
        write(gzip.compress(json_lines(parts[4]).encode()), "it's *.ndjson.gz"),
        write(gzip.compress(parts[5].to_csv(sep="\t").encode()), "age=9/中文.tsv.gz"),
    ]
    write("hour\n1\n", "a1.CSV")
    assert_exact(gbdtlr("score", clicks.path, *paths).scores, clicks.expected)
    assert gbdtlr("verify", clicks.path, "--data", *paths).status == 0


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_that_is_not_utf8(gbdtlr, clicks, write):
    assert_exact(
        gbdtlr("score", clicks.path, write(clicks.csv, "\udcff.csv")).scores, clicks.expected
    )


def test_standard_input(gbdtlr, clicks, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(clicks.csv.encode())))
    assert_exact(gbdtlr("score", clicks.path, "-").scores, clicks.expected)


@pytest.fixture(scope="module")
def awkward(fit):
    codes = ["00123", "123", "12e45678", "NA", " padded", "?", "x"]
    frame = pd.DataFrame({"code": codes * 20, "flag": [True] * 70 + [False] * 70})
    labels = np.arange(140) // 7 % 10 < np.arange(140) % 7 + 3 * frame["flag"]
    fitted = fit(frame, labels, ["code"])
    assert len(set(fitted.expected[:7])) > 4
    return fitted


@pytest.mark.parametrize("rows", [slice(None), slice(0, 1), slice(0, 2), slice(2, 3), slice(3, 4)])
def test_the_schema_decides_each_type(gbdtlr, awkward, write, rows):
    outcome = gbdtlr("score", awkward.path, write(awkward.frame[rows].to_csv(index=False)))
    assert_exact(outcome.scores, awkward.expected[rows])
    assert "unseen" not in outcome.err


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet", "rows.jsonl"])
def test_a_column_that_is_empty_in_this_file(gbdtlr, clicks, write, name):
    frame = clicks.frame.assign(site=np.nan, bid=None)
    content = {"csv": frame.to_csv, "parquet": frame.to_parquet, "jsonl": lambda: json_lines(frame)}
    known = clicks.frame.drop(columns="click").astype(
        dict.fromkeys(["device", "country", "site", "topic", "ad_id"], "category")
    )
    known.loc[:, ["site", "bid"]] = np.nan
    outcome = gbdtlr("score", clicks.path, write(content[name[5:]](), name))
    assert_exact(outcome.scores, clicks.booster.predict_proba(known)[:, 1])
    absent = write(frame.drop(columns=["site", "bid"]).to_csv())
    assert gbdtlr("score", clicks.path, absent, "--optional", "site,bid").out == outcome.out


def test_parquet_types_that_stand_for_the_model_s(gbdtlr, fit, awkward, tmp_path):
    frame = pd.DataFrame({"zone": ["7", "8", "x"] * 20, "new": ["True", "False"] * 30})
    frame["price"] = [0.1, 0.3, 0.7, 1.1] * 15
    fitted = fit(frame, np.arange(60) % 12 < 5, ["zone", "new"])
    path = tmp_path / "typed.parquet"
    prices = [Decimal("0.1"), Decimal("0.3")]
    pq.write_table(pa.table({"zone": [7, 8], "new": [True, False], "price": prices}), path)
    assert_exact(gbdtlr("score", fitted.path, path).scores, fitted.expected[:2])

    # 123 may once have been "00123".
    pq.write_table(pa.table({"code": [123], "flag": [True]}), path)
    gbdtlr("score", awkward.path, path).refused("'code'", "strings")


def test_integer_ids_keep_every_bit(gbdtlr, fit, write):
    frame = pd.DataFrame({"id": [2**62, 2**62 + 1, 5, -1] * 20})
    fitted = fit(frame, np.arange(80) // 4 % 5 <= np.arange(80) % 4, ["id"])
    assert len(set(fitted.expected)) == 4
    assert_exact(gbdtlr("score", fitted.path, write(fitted.csv)).scores, fitted.expected)
    assert_exact(gbdtlr("score", fitted.path, write("id\n5.0\n")).scores, fitted.expected[[2]])
    unsigned = write(f"id\n{2**64 - 1}\n")
    assert_exact(gbdtlr("score", fitted.path, unsigned).scores, fitted.expected[[3]])
    for value in ("1.5", "4.6e18", f"{2**62}.0"):
        gbdtlr("score", fitted.path, write(f"id\n5\n{value}\n")).refused("row 2", value)


def test_a_model_without_names_takes_columns_by_position(gbdtlr, fit, write):
    rows = np.random.default_rng(0).normal(size=(60, 3))
    fitted, frame = fit(rows, rows[:, 0] > rows[:, 2]), pd.DataFrame(rows)
    for header in (False, True, ["a", "b", "c"]):
        path = write(frame.to_csv(index=False, header=header))
        assert_exact(gbdtlr("score", fitted.path, path).scores, fitted.expected)
    for path in (write(frame.to_csv()), write(frame.set_axis(rows[:, 0]).to_parquet(), "a.pq")):
        assert_exact(gbdtlr("score", fitted.path, path).scores, fitted.expected)
    gbdtlr("score", fitted.path, write(frame.to_csv(header=False))).refused("4 feature", "needs 3")


def test_a_row_with_nothing_in_it_keeps_its_place(gbdtlr, clicks, write):
    path = write(with_line(clicks.csv, 2, lambda _: ",,,,,,,,,,") + ",,,,,,,,,,\n")
    outcome = gbdtlr("score", clicks.path, path)
    assert_exact(np.delete(outcome.scores, 1), np.delete(clicks.expected, 1))
    assert "skipped 1 empty row" in outcome.err
    assert len(gbdtlr("score", clicks.path, path, "--keep-empty-rows").scores) == 301


@pytest.mark.parametrize("repeats", [1, 20])
def test_a_row_of_totals_is_refused(gbdtlr, clicks, write, monkeypatch, repeats):
    monkeypatch.setattr("gbdtlr_export.tablefiles.table_file._CELLS_IN_A_BATCH", 1)
    frame = pd.concat([clicks.frame] * repeats)
    totals = {name: round(frame[name].sum(), 1) for name in ("hour", "position", "bid")}
    last = pd.DataFrame([totals | {"site": "Total", "age": 35}], columns=frame.columns)
    path = write(frame.to_csv(index=False) + last.to_csv(index=False, header=False) + "," * 10)
    outcome = gbdtlr("score", clicks.path, path, "--out", path.with_name("scores.csv"))
    outcome.refused(f"row {len(frame) + 1:,},", "row of totals")


@pytest.mark.parametrize("values", [[1, 2, 3], [0, 0, 0, 0, 1, 1, 2], [1, 2, 3, 4, 5, 6, 1000]])
def test_a_large_last_row_is_data(gbdtlr, fit, write, values):
    frame = pd.DataFrame({"a": values, "b": values})
    fitted = fit(frame, np.arange(len(values)) % 2)
    assert_exact(gbdtlr("score", fitted.path, write(fitted.csv)).scores, fitted.expected)


def test_rows_are_counted_across_batches(gbdtlr, clicks, write, monkeypatch):
    monkeypatch.setattr("gbdtlr_export.tablefiles.table_file._CELLS_IN_A_BATCH", 1)
    header, body = clicks.csv.split("\n", 1)
    empty = ",,,,,,,,,,\n" * 5000
    text = f"{header}\n{body * 10}{empty}{body * 10}"
    scores = gbdtlr("score", clicks.path, write(text + empty), "--threads", 3).scores
    assert_exact(np.delete(scores, slice(3000, 8000)), np.tile(clicks.expected, 20))
    late = write(with_line(text, 10_000, lambda line: "x" + line))
    out = late.with_name("scores.csv")
    gbdtlr("score", clicks.path, late, "--out", out).refused("row 10,000", "'hour'")
    assert [path.name for path in late.parent.iterdir()] == [late.name]


REFUSED = {
    "row 7, column 'hour': 'about 9' is not a number": lambda c: with_line(
        c.csv, 7, lambda line: "about 9" + line[line.index(",") :]
    ),
    "Line: 301;": lambda c: c.csv[:-1] + ",9\n",
    "Line: 4; Original Line: 1,2; Expected Number of Columns: 11 Found: 2": lambda c: with_line(
        c.csv, 3, lambda _: "1,2"
    ),
    "unterminated quote": lambda c: with_line(c.csv, 3, lambda line: '"' + line),
    "no column 'site'": lambda c: c.frame.drop(columns="site").to_csv(),
    "two columns named 'bid'": lambda c: c.csv.replace("click\n", "bid\n", 1),
    "no rows": lambda c: c.csv.split("\n")[0],
    "empty": lambda c: "",
    "whole": lambda c: gzip.compress(c.csv.encode() * 50)[:-20],
    r"'\x1b[31m'": lambda c: with_line(c.csv, 1, lambda line: "\x1b[31m" + line[line.index(",") :]),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_faulty_file_is_refused_with_the_cause(gbdtlr, clicks, write, cause):
    gbdtlr("score", clicks.path, write(REFUSED[cause](clicks))).refused("rows.csv", cause)


def test_names_that_differ_only_in_case_are_told_apart(gbdtlr, clicks, write):
    frame = clicks.frame.assign(HOUR=0).iloc[:, ::-1]
    for path in (write(frame.to_csv()), write(frame.to_parquet(), "rows.parquet")):
        assert_exact(gbdtlr("score", clicks.path, path).scores, clicks.expected)


def test_a_faulty_first_row_is_not_taken_for_a_header(gbdtlr, fit, write):
    rows = np.random.default_rng(0).normal(size=(60, 2))
    fitted = fit(rows, rows[:, 0] > 0)
    gbdtlr("score", fitted.path, write("oops,1.5\n2,3\n4,5\n")).refused("--no-header")


@pytest.mark.parametrize("value", [[1, 2], {"a": 1}])
def test_json_lists_and_objects_are_no_features(gbdtlr, write, value):
    data = write(json.dumps({"bid": 1.5, "tags": value, "click": 1}), "a.jsonl")
    outcome = gbdtlr("train", data, "--label", "click", "--out", data.with_name("model"))
    outcome.refused("'tags'", "lists or objects", "--drop")


def test_faulty_json_and_parquet(gbdtlr, clicks, write):
    lines = json_lines(clicks.frame)
    stray = with_line(lines, 4, lambda line: json.dumps(json.loads(line) | {"bid": "high"}))
    gbdtlr("score", clicks.path, write(stray, "a.jsonl")).refused("row 5", "'bid'", "'high'")
    gbdtlr("score", clicks.path, write(lines[:-9], "a.jsonl")).refused("a.jsonl", "JSON")
    gbdtlr("score", clicks.path, write(clicks.frame.to_parquet()[:-9], "a.parquet")).refused(
        "whole"
    )
