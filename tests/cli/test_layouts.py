"""Row indexes, long separators, levels of names and wide outputs, against the library's scores."""

import csv

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier

import gbdtlr_export as gx
from gbdtlr_export.cli.commands import score
from tests.inputs.test_ordinary_frames import TREES, X, Y, filled
from tests.support.exactness import assert_exact


@pytest.fixture
def saved(tmp_path):
    def saved(source):
        gx.save(gx.convert(source), tmp_path / "model.gbdtlr")
        return tmp_path / "model.gbdtlr"

    return saved


@pytest.mark.parametrize("title", ["", "Clicks\n\n"])
@pytest.mark.parametrize("labels", [int, "row {}".format])
def test_a_header_that_lacks_the_index(gbdtlr, clicks, write, labels, title):
    frame = clicks.frame.rename(index=labels)
    outcome = gbdtlr(
        "score", clicks.path, write(title + frame.to_csv(index_label=False)), "--keep=0"
    )
    assert_exact(outcome.scores, clicks.expected)
    assert [row["Unnamed: 0"] for row in outcome.rows] == list(map(str, frame.index))
    assert "row index" in outcome.err


def test_a_table_as_r_writes_it(gbdtlr, clicks, write):
    options = {"sep": " ", "na_rep": "NA", "quoting": csv.QUOTE_NONNUMERIC, "index_label": False}
    path = write(clicks.frame.rename(index=str).to_csv(**options))
    assert_exact(gbdtlr("score", clicks.path, path, "--sep", "space").scores, clicks.expected)


@pytest.mark.parametrize(
    "text", ["a,b\n0.5,1,0\n0.7,2,1\n", "a,b\n1,1,0\n1,2,1\n", "a,b\n1,1,0\n", "a,b\n1,1,0\n2,2\n"]
)
def test_an_extra_cell_that_is_no_index_is_refused(gbdtlr, fit, write, text):
    model = fit(pd.DataFrame(X[:, :2], columns=["a", "b"]), Y)
    gbdtlr("score", model.path, write(text)).refused("same number of cells")


def test_an_index_beside_an_empty_last_column_is_not_read_as_a_feature(gbdtlr, fit, write):
    model = fit(pd.DataFrame(X[:, :2], columns=["a", "b"]), Y)
    path = write(model.frame.assign(b=np.nan).to_csv(index_label=False))
    gbdtlr("score", model.path, path).refused("row index or a trailing separator")


@pytest.mark.parametrize("sep", ["::", "<SEP>", "|~|", "\t\t"])
def test_a_separator_of_several_characters(gbdtlr, clicks, write, sep):
    lines = clicks.csv.replace(",", sep).splitlines()
    text = "".join(f'{line}{sep}"a{sep}b"\n' for line in lines)
    outcome = gbdtlr("score", clicks.path, write(text), "--sep", sep, "--keep=-1")
    assert_exact(outcome.scores, clicks.expected)
    assert {row[f"a{sep}b"] for row in outcome.rows} == {f"a{sep}b"}


def test_two_levels_of_names(gbdtlr, saved, write, tmp_path):
    names = pd.MultiIndex.from_product([["views", "spend"], ["sum", "max"]], names=["of", "how"])
    frame = pd.DataFrame(X, columns=names)
    trees = xgboost.XGBClassifier(n_estimators=3, n_jobs=1).fit(frame, Y)
    model, backward = saved(trees), frame.iloc[:, ::-1]
    backward.to_parquet(tmp_path / "rows.parquet")
    texts = backward.to_csv(index=False), backward.to_csv(), backward.rename_axis("user").to_csv()
    for path in (tmp_path / "rows.parquet", *map(write, texts, ("a.csv", "b.csv", "c.csv"))):
        assert_allclose(gbdtlr("score", model, path).scores, trees.predict_proba(frame)[:, 1], 1e-5)


def test_intervals_in_either_of_pandas_spellings(gbdtlr, saved, write):
    frame = pd.DataFrame({"band": pd.cut(X[:, 0], [-2, -1, 0, 1]), "bid": X[:, 1]})
    trees = HistGradientBoostingClassifier(max_iter=4).fit(frame, Y)
    model, text = saved(trees), frame.to_csv(index=False)
    for spelled in (text, text.replace(".0,", ",").replace(".0]", "]")):
        assert_exact(
            gbdtlr("score", model, write(spelled)).scores, trees.predict_proba(frame)[:, 1]
        )


def test_a_number_among_text(gbdtlr, saved, write):
    frame = filled("news", -1, "shop")
    trees = lightgbm.LGBMClassifier(**TREES).fit(frame, Y)
    model, expected = saved(trees), trees.predict_proba(frame)[:, 1]
    lines, is_filled = frame.to_json(orient="records", lines=True), frame["site"] == -1
    assert_exact(gbdtlr("score", model, write(frame.to_csv())).scores, expected)
    assert_exact(gbdtlr("score", model, write(lines, "rows.jsonl")).scores, expected)
    only = write(frame[is_filled].to_json(orient="records", lines=True), "only.jsonl")
    assert_exact(gbdtlr("score", model, only).scores, expected[is_filled])

    both = filled("news", -1, "-1", "shop")
    trees = lightgbm.LGBMClassifier(**TREES).fit(both, Y)
    gbdtlr("score", saved(trees), write(both.to_csv())).refused("both a number and a text")


@pytest.mark.parametrize("classes", [2, 3])
def test_wide_outputs_are_made_in_parts(gbdtlr, fit, write, monkeypatch, classes):
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"])
    model = fit(frame, (Y + (X[:, 1] > 1)) % classes)
    monkeypatch.setattr(score, "_CELLS_IN_A_PART", 1)
    path = write(frame.to_csv(index_label="id"))

    def table(scores):
        rows = gbdtlr("score", model.path, path, "--scores", scores, "--keep", "id").rows
        return pd.DataFrame(rows).astype(float).set_index("id")

    assert_array_equal(table("leaves"), model.booster.predict(frame, pred_leaf=True))
    shares = table("contributions")
    assert_allclose(shares, model.booster.predict(frame, pred_contrib=True), atol=1e-9)
    assert list(shares.index) == list(frame.index)
    last = "" if classes == 2 else "_2"
    names = [f"contribution{last}_a", f"contribution{last}_b", f"expected_raw{last}"]
    assert list(shares.columns[-3:]) == names


def test_to_catboost_a_number_among_text_is_its_digits(gbdtlr, write, tmp_path):
    catboost = pytest.importorskip("catboost")
    frame = filled("news", -1, "7", "shop").astype({"site": object})
    options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    trees = catboost.CatBoostClassifier(3, depth=3, cat_features=["site"], **options).fit(frame, Y)
    gx.save(gx.convert(trees, example=frame, check=False), tmp_path / "model.gbdtlr")
    outcome = gbdtlr("score", tmp_path / "model.gbdtlr", write(frame.to_csv()))
    assert_exact(outcome.scores, trees.predict_proba(frame)[:, 1])
