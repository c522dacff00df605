"""libsvm text in each command, against what the libraries make of the same file."""

import bz2
import gzip
import json
import lzma

import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.metrics import log_loss

import gbdtlr_export as gx
from gbdtlr_export.tablefiles import libsvm
from tests.inputs.test_sparse_widths import X, Y, spread
from tests.support.exactness import assert_exact

ROWS = X.round(3)
OPTIONS = {"objective": "binary", "verbose": -1, "num_threads": 1}


def dumped(path, rows=ROWS, **options):
    dump_svmlight_file(rows, 2 * Y[: rows.shape[0]] - 1, str(path), **options)
    return path


def saved(source, path):
    gx.save(gx.convert(source), path)
    return path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A file, a model that LightGBM trained on it, and LightGBM's scores for it."""
    rows = dumped(tmp_path_factory.mktemp("libsvm") / "rows.libsvm")
    booster = lightgbm.train(OPTIONS, lightgbm.Dataset(rows, params=OPTIONS), 4)
    return rows, saved(booster, rows.with_name("model.gbdtlr")), booster.predict(rows)


FORMS = {
    "rows.svm": bytes,
    "a9a": bytes,
    "rows.libsvm.gz": gzip.compress,
    "rows.t.bz2": bz2.compress,
    "rows.svmlight.xz": lzma.compress,
    "windows.txt": lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
    "notes.txt": lambda text: b"# a: b\n\n" + text.replace(b"\n", b" # note\n\n"),
    "tabs.txt": lambda text: text.replace(b" ", b"\t").replace(b"\n1\t", b"\n+1\t"),
}


@pytest.mark.parametrize("name", FORMS)
def test_forms_of_the_file(gbdtlr, trained, write, monkeypatch, name):
    rows, model, expected = trained
    monkeypatch.setattr(libsvm, "_BATCH_CHARACTERS", 2000)
    assert_exact(
        gbdtlr("score", model, write(FORMS[name](rows.read_bytes()), name)).scores, expected
    )


def test_labels_and_query_ids_are_columns(gbdtlr, trained, tmp_path):
    _, model, expected = trained
    path = dumped(tmp_path / "ranks.svm", query_id=np.arange(len(Y)) // 100)
    outcome = gbdtlr("score", model, path, "--keep", "qid,label")
    assert_exact(outcome.scores, expected)
    assert [(int(r["qid"]), int(r["label"])) for r in outcome.rows] == [
        (at // 100, 2 * label - 1) for at, label in enumerate(Y)
    ]
    report = gbdtlr("evaluate", model, path, "--label", "label", "--by", "qid", "--json")
    assert json.loads(report.out)["log_loss"] == pytest.approx(log_loss(Y, expected))


@pytest.mark.filterwarnings("ignore:.*Text file input")
@pytest.mark.parametrize("zero_based", [True, False])
def test_xgboost_reads_indices_as_they_stand_and_gaps_as_missing(
    gbdtlr, write, tmp_path, zero_based
):
    path = dumped(tmp_path / "rows.svm", zero_based=zero_based)
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(f"{path}?format=libsvm"), 4)
    short = write("1 0:0.1 1:0 2:0.5\n0\n-1 2:-1\n", "short.svm")
    for rows in (path, short):
        expected = booster.predict(xgboost.DMatrix(f"{rows}?format=libsvm"))
        found = gbdtlr("score", saved(booster, tmp_path / "model.gbdtlr"), rows).scores
        assert_allclose(found, expected, atol=1e-6)


def test_a_model_that_may_be_of_shifted_indices_needs_the_flag(gbdtlr, tmp_path):
    rows, _ = load_svmlight_file(dumped(tmp_path / "train.svm", zero_based=False))
    trees = lightgbm.LGBMClassifier(n_estimators=4, verbose=-1).fit(rows, Y)
    model = saved(trees, tmp_path / "model.gbdtlr")
    narrow = ROWS * (np.arange(6) < 5)
    path = dumped(tmp_path / "test.svm", narrow, zero_based=False)
    gbdtlr("score", model, path).refused("index 0", "--first-index 1")
    expected = trees.predict_proba(narrow)[:, 1]
    assert_exact(gbdtlr("score", model, path, "--first-index", "1").scores, expected)


@pytest.mark.parametrize(
    ("text", "flags", "causes"),
    [
        ("1 0:1\n\n1 2:1 1:1\n", [], ["line 3", "rising order"]),
        ("1 0:1\n1,2 1:1\n", [], ["line 2", "one numeric label"]),
        ("1 0:1\n1 99999999999:1\n", [], ["line 2"]),
        ("1 0:1\n1 6:1\n", [], ["row 2", "index 6", "0 to 5"]),
        ("1 0:1\n", ["--first-index", "1"], ["row 1", "index 0"]),
        ("1 qid:1 0:1\n1 1:1\n", ["--keep", "qid"], ["line 2", "no qid"]),
        ("1 0:1\n", ["--keep", "x0"], ["libsvm", "'label'"]),
        ("# nothing\n", ["--first-index", "0"], ["no rows"]),
    ],
)
def test_faults_are_named(gbdtlr, trained, write, text, flags, causes):
    gbdtlr("score", trained[1], write(text, "bad.svm"), *flags).refused(*causes)


def test_the_other_commands(gbdtlr, trained, tmp_path):
    rows, model, expected = trained
    (first,) = json.loads(gbdtlr("explain", model, rows, "--rows", "3", "--json").out)
    assert first["prediction"] == pytest.approx(expected[2])
    assert json.loads(gbdtlr("verify", model, "--data", rows, "--json").out)["data_rows"] == len(Y)
    assert gbdtlr("diff", model, model, "--data", rows, "--label", "0").status == 0
    assert gbdtlr("refit", model, rows, "--label=0", "--out", tmp_path / "next.gbdtlr").status == 0
    assert gx.load(tmp_path / "next.gbdtlr").id == gx.refit(gx.load(model), [(ROWS, Y)]).id


def test_training_remembers_the_first_index(gbdtlr, tmp_path):
    path = dumped(tmp_path / "rows.svm", ROWS[:60, :2], zero_based=False)
    model = tmp_path / "model.gbdtlr"
    outcome = gbdtlr("train", path, "--label", "label", "--first-index", "1", "--out", model)
    assert outcome.status == 0, outcome.err
    expected = gx.Scorer(gx.load(model)).predict(load_svmlight_file(path)[0])
    assert len(set(expected)) > 1
    assert_exact(gbdtlr("score", model, path).scores, expected)


def test_a_narrow_example_says_that_xgboost_was_trained_sparse(gbdtlr, write, tmp_path):
    rows = spread(6)
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(rows, Y), 3)
    booster.save_model(tmp_path / "trees.json")
    flags = ["--example", write("1 2:1\n", "few.svm"), "--out", tmp_path / "model.gbdtlr"]
    assert gbdtlr("convert", tmp_path / "trees.json", *flags).status == 0
    found = gx.Scorer(gx.load(tmp_path / "model.gbdtlr")).predict(rows.toarray())
    assert_allclose(found, booster.predict(xgboost.DMatrix(rows)), atol=1e-6)


def test_a_wide_model_explains_only_the_columns_that_it_reads(gbdtlr, tmp_path):
    rows = spread(10_000)
    trees = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1).fit(rows, Y)
    model, path = saved(trees, tmp_path / "model.gbdtlr"), dumped(tmp_path / "rows.svm", rows)
    assert_exact(gbdtlr("score", model, path).scores, trees.predict_proba(rows)[:, 1])
    first = gbdtlr("score", model, path, "--scores", "contributions").rows[0]
    expected = trees.predict(rows[:1], pred_contrib=True)
    assert len(first) <= 7
    assert float(first["contribution_x9999"]) == pytest.approx(expected[0, 9999])
