"""What a file records, what it does not, and which release wrote it."""

import json
import sys
import tracemalloc
from contextlib import suppress

import lightgbm as lgb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import xgboost as xgb

import gbdtlr_export as gx
from gbdtlr_export.cli import main
from gbdtlr_export.errors import InputError, ModelError, UnsupportedError
from gbdtlr_export.importers.xgboost import ubjson
from tests.support.ensembles import as_labels, as_values, categories, numbers
from tests.support.exactness import FLOAT32, assert_exact


def train(X, y, missing=np.nan, types=None, **params):
    matrix = xgb.DMatrix(X, y, missing=missing, feature_types=types, enable_categorical=True)
    return xgb.train({"max_depth": 3} | params, matrix, 3), matrix


@pytest.fixture
def rewritten(tmp_path):
    """Saves a booster as if by another release, with its learner changed by `edit`."""

    def save(booster, release, edit=lambda learner: None):
        document = json.loads(booster.save_raw("json")) | {"version": release}
        edit(document["learner"])
        (path := tmp_path / "rewritten.json").write_text(json.dumps(document))
        return path

    return save


def assert_scores(model, X, expected):
    assert_exact(gx.Scorer(model).predict(X), expected, FLOAT32)


@pytest.mark.parametrize(
    "params",
    [{}, {"booster": "dart", "rate_drop": 0.5}, {"objective": "multi:softprob", "num_class": 3}],
)
def test_ubjson_is_read_without_xgboost(tmp_path, monkeypatch, params):
    frame, y = categories()
    booster, matrix = train(frame, as_labels(y, 3), **params)
    booster.save_model(path := tmp_path / "model.ubj")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "xgboost", None)
        patch.delattr("subprocess.Popen")
        model = gx.convert(path)
    assert model.id == gx.convert(booster).id
    assert_scores(model, as_values(frame), booster.predict(matrix))
    assert gx.verify(model, path, frame).ok


def test_damaged_ubjson_is_refused_in_little_memory(tmp_path):
    data, path = bytes(train(*categories())[0].save_raw("ubj")), tmp_path / "model.ubj"
    # Each array states its length in eight bytes; these claim 2**32 entries more, or fewer than 0.
    claims = [
        data.replace(head + b"\0\0\0\0", head + length, 1)
        for head in (b"[$d#L", b"[#L")
        for length in (b"\0\0\0\1", b"\xff\xff\xff\xff")
    ]
    nested = data[:17] + b"[#i\1" * 5000
    tracemalloc.start()
    try:
        for damaged in (
            *claims,
            nested,
            data + b"}",
            *(data[:n] for n in range(20, len(data), 211)),
        ):
            path.write_bytes(damaged)
            with pytest.raises(ModelError, match="Cannot read"):
                gx.convert(path)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


def test_altered_ubjson_gives_a_model_or_a_clear_error(tmp_path):
    data, path = train(*categories())[0].save_raw("ubj"), tmp_path / "model.ubj"
    random, models = np.random.default_rng(0), []
    for at in random.integers(len(data), size=200):
        path.write_bytes(data[:at] + random.bytes(1) + data[at + 1 :])
        with suppress(InputError):
            models.append(gx.convert(path))
    assert 0 < len(models) < 200


def test_every_type_of_ubjson_value():
    data = b"[#U\x09ZTFi\xffI\x01\x00d\x3f\xc0\0\0Si\x02\xc3\xa9[$l#i\x01\0\0\1\0{i\x01aU\xff}"
    assert ubjson.loads(data) == [None, True, False, -1, 256, 1.5, "é", [256], {"a": 255}]


@pytest.mark.parametrize("suffix", ["json", "ubj"])
@pytest.mark.parametrize(
    "params", [{}, {"num_parallel_tree": 2}, {"multi_strategy": "multi_output_tree"}]
)
def test_a_wrappers_file_stops_at_its_best_iteration(tmp_path, suffix, params):
    X, y = numbers()
    y = as_labels(y, 3)
    wrapper = xgb.XGBClassifier(n_estimators=40, learning_rate=1, early_stopping_rounds=3, **params)
    wrapper.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    wrapper.save_model(path := tmp_path / f"model.{suffix}")
    (loaded := xgb.XGBClassifier()).load_model(path)
    assert loaded.best_iteration + 1 < loaded.get_booster().num_boosted_rounds()
    assert_scores(model := gx.convert(path), X, loaded.predict_proba(X))
    assert gx.verify(model, path, X).ok


def test_an_old_wrappers_file_records_missing_and_counts_trees(rewritten):
    X, y = numbers()
    booster, matrix = train(X, y, missing=0, num_parallel_tree=2)

    def as_of_1_5(learner):
        model = learner["gradient_booster"]["model"]
        del model["iteration_indptr"], model["gbtree_model_param"]["num_parallel_tree"]
        stop = {"best_iteration": "1", "best_ntree_limit": "4"}
        learner["attributes"] = stop | {"scikit_learn": '{"missing": 0.0}'}

    path = rewritten(booster, [1, 5, 2], as_of_1_5)
    assert_scores(gx.convert(path), X, booster.predict(matrix, iteration_range=(0, 2)))
    with pytest.raises(InputError, match=r"records missing=0\.0"):
        gx.convert(path, missing=-1)


@pytest.mark.parametrize("missing", [0, -999])
def test_missing_can_be_given(tmp_path, missing):
    X, y = numbers()
    X[np.isnan(X)] = missing
    booster, matrix = train(X, y, missing)
    booster.save_model(path := tmp_path / "model.json")
    (loaded := xgb.XGBRegressor()).load_model(path)
    for source in (path, booster, loaded):
        assert_scores(model := gx.convert(source, missing=missing), X, booster.predict(matrix))
        assert gx.verify(model, source, X, missing=missing).ok
    assert np.isnan(loaded.missing)
    assert gx.verify(model, path, X).ok
    assert not gx.verify(gx.convert(path), path, X, missing=missing).ok

    out = tmp_path / "model.gbdtlr"
    assert main(["convert", str(path), "--out", str(out), f"--missing={missing}"]) == 0
    assert_scores(gx.load(out), X, booster.predict(matrix))


def test_missing_is_never_ignored():
    X, y = numbers()
    trees = lgb.LGBMClassifier(n_estimators=1, verbose=-1)
    for source, missing, cause in (
        (trees.fit(X, y > 0), 0, "only for XGBoost"),
        (gx.GBDTLRClassifier(trees).fit(X, y > 0), 0, "only for XGBoost"),
        (xgb.XGBRegressor(n_estimators=1, missing=-1).fit(X, y), 0, "records missing=-1"),
        (train(X, y)[0], "0", "Give the number"),
    ):
        with pytest.raises(InputError, match=cause):
            gx.convert(source, missing=missing)


def test_only_a_category_type_tells_the_order_of_lost_categories(rewritten, tmp_path, capsys):
    frame, y = categories()
    frame = frame[["site"]].dropna()
    booster, matrix = train(frame, y[frame.index])
    path = rewritten(booster, [3, 0, 5], lambda got: got["gradient_booster"]["model"].pop("cats"))
    assert_scores(gx.convert(path, example=frame), frame, booster.predict(matrix))

    chunks = [pa.array(words).dictionary_encode() for words in (["shop"], ["news", "blog"])]
    first_seen = pl.DataFrame({"site": frame["site"].tolist()}, {"site": pl.Categorical})
    for example in (as_values(frame), first_seen, pa.table({"site": pa.chunked_array(chunks)})):
        with pytest.raises(InputError, match="order of the categories"):
            gx.convert(path, example=example)
    frame.to_csv(rows := tmp_path / "rows.csv", index=False)
    flags = ["--example", str(rows), "--header", "--categorical", "site"]
    assert main(["convert", str(path), "--out", str(tmp_path / "model"), *flags]) != 0
    assert "order of the categories" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("params", "last_old", "first_new", "named"),
    [
        ({"objective": "binary:logitraw"}, [1, 3, 0], [1, 3, 1], "logitraw"),
        ({"objective": "binary:logistic", "base_score": 1e-8}, [3, 1, 1], [3, 2, 0], "base score"),
        ({"types": ["q", "q", "c", "q"]}, [1, 7, 2], [1, 7, 3], "categorical splits"),
    ],
)
def test_files_that_once_meant_something_else(rewritten, params, last_old, first_new, named):
    X, y = numbers()
    booster, matrix = train(X, y > 0, **params)
    with pytest.raises(UnsupportedError, match=named):
        gx.convert(rewritten(booster, last_old))
    assert_scores(gx.convert(rewritten(booster, first_new)), X, booster.predict(matrix))


@pytest.mark.parametrize("release", [[3, 5, 0], [4, 0, 0]])
def test_files_of_unknown_releases_are_refused(rewritten, release):
    with pytest.raises(UnsupportedError, match=f"XGBoost {release[0]}.{release[1]}"):
        gx.convert(rewritten(train(*numbers())[0], release))


def test_old_vector_leaves_are_not_given_to_a_library_that_crashes_on_them(rewritten):
    X, y = numbers()
    booster, _ = train(X, np.column_stack((y, -y)), multi_strategy="multi_output_tree")
    report = gx.verify(gx.convert(booster), rewritten(booster, [3, 1, 1]))
    assert "vector leaves" in report.unchecked[0]


def test_a_library_too_old_for_the_file_checks_nothing(rewritten, monkeypatch):
    X, y = numbers()
    booster, matrix = train(X, y, booster="dart", rate_drop=0.9)

    def as_of_3_3(learner):
        if (dart := learner["gradient_booster"])["name"] == "dart":
            dart["gbtree"]["model"]["weight_drop"] = dart["weight_drop"]
            learner["gradient_booster"] = dart["gbtree"]

    model = gx.convert(path := rewritten(booster, [3, 4, 1], as_of_3_3))
    assert_scores(model, X, booster.predict(matrix))
    monkeypatch.setattr(xgb, "__version__", "3.2.0")
    report = gx.verify(model, path)
    assert not report.ok
    assert "could not be checked" in str(report)
    assert "too old to read its dropout weights" in report.to_dict()["unchecked"][0]
