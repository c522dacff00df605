"""Damaged files give a clear error. Neither format has a checksum, so one that is altered into
another valid model must be read as its library reads it."""

import json
import pickle
import re
import tracemalloc
from contextlib import suppress
from functools import cache

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from hypothesis import given, note, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline

import gbdtlr_export as gx
from gbdtlr_export.errors import InputError, ModelError, UnsupportedError
from gbdtlr_export.model import reference
from gbdtlr_export.model.checks import LIMITS
from gbdtlr_export.model.landmarks import self_test_rows
from tests.support.ensembles import as_labels, categories, numbers
from tests.support.exactness import FLOAT32, SCORER, assert_exact

LIBRARIES = ["lightgbm", "xgboost"]
ODD_TOKENS = [
    "-1",
    "0",
    "1",
    "2",
    "7",
    "-9",
    "0.5",
    "-3.0",
    "0.0",
    "1e999",
    "nan",
    "2000000000",
    "9" * 30,
    "",
]


@cache
def saved(library, has_categories=True):
    X, y = categories() if has_categories else numbers()
    if library == "lightgbm":
        params = {"objective": "binary", "num_leaves": 5, "verbose": -1, "min_data_per_group": 5}
        data = lgb.Dataset(X, as_labels(y), categorical_feature="auto" if has_categories else [2])
        return lgb.train(params, data, 2).model_to_string()
    types = None if has_categories else ["q", "q", "c", "q"]
    data = xgb.DMatrix(X, as_labels(y), enable_categorical=True, feature_types=types)
    booster = xgb.train({"objective": "binary:logistic", "max_depth": 3}, data, 2)
    return booster.save_raw("json").decode()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "model"

    def convert(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return gx.convert(path)

    return convert


def without_sizes(text):
    return re.sub(r"tree_sizes=.*\n", "", text)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_file_as_windows_saves_it(read, library):
    text = saved(library)
    text = text if library == "lightgbm" else json.dumps(json.loads(text), indent=2)
    assert read("\ufeff" + text.replace("\n", "\r\n")).id == read(text).id


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_cut_anywhere_is_noticed(read, library):
    text = saved(library).rstrip()
    for length in [*range(0, len(text), 13), *range(len(text) - 130, len(text))]:
        # These are whole files, as LightGBM's command line or a tool that trims them would write.
        if not text[:length].rstrip().endswith(("\nend of trees", "\nend of parameters")):
            with pytest.raises(ModelError):
                read(text[:length])


@settings(max_examples=300)
@given(st.sampled_from(LIBRARIES), st.randoms(use_true_random=True))
def test_altered_bytes_give_a_model_or_a_clear_error(read, library, random):
    data = bytearray(saved(library).encode())
    start = random.randrange(len(data))
    data[start : start + random.choice([0, 1, 1, 40])] = random.choice(
        [random.randbytes(1), random.choice(ODD_TOKENS).encode(), b"\n", data[start - 30 : start]]
    )
    with suppress(InputError):
        model = read(data)
        assert np.isfinite(reference.predict_raw(model, self_test_rows(model))).all()


@settings(max_examples=300)
@given(st.sampled_from(LIBRARIES), st.randoms(use_true_random=True))
def test_an_altered_number_is_refused_or_read_as_the_library_reads_it(read, library, random):
    text = without_sizes(saved(library, has_categories=False))
    end = text.find("end of trees") if library == "lightgbm" else text.rfind('"version"')
    start, stop = random.choice(list(re.finditer(r"-?\d[-+.\deE]*", text[:end]))).span()
    text = text[:start] + random.choice(ODD_TOKENS) + text[stop:]
    note(text[max(0, start - 60) : start + 40])
    try:
        model = read(text)
    except InputError:
        return
    X = numbers(rows=100)[0]
    try:
        if library == "lightgbm":
            expected, tolerance = lgb.Booster(model_str=text).predict(X), SCORER
        else:
            booster = xgb.Booster(model_file=bytearray(text.encode()))
            expected, tolerance = booster.inplace_predict(X), FLOAT32
    except (lgb.basic.LightGBMError, xgb.core.XGBoostError):
        # The library minds a field that decides no score, so the scores must be the old ones.
        expected, tolerance = reference.predict(read(saved(library, False)), X)[:, 0], 0
    assert_exact(reference.predict(model, X)[:, 0], expected, tolerance)


@pytest.mark.parametrize(
    ("library", "pattern", "replacement"),
    [
        ("lightgbm", r"num_leaves=\d+", "num_leaves=2000000000"),
        ("lightgbm", r"num_cat=\d+", "num_cat=2000000000"),
        ("lightgbm", r"max_feature_idx=\d+", "max_feature_idx=2000000000"),
        ("lightgbm", r"=1\nnum_tree_per_iteration=1", "=999999\nnum_tree_per_iteration=999999"),
        ("lightgbm", r"left_child=-?\d+", "left_child=0"),
        ("lightgbm", r"leaf_value=\S+", "leaf_value=nan"),
        ("xgboost", r'"num_nodes":"\d+"', '"num_nodes":"2000000000"'),
        ("xgboost", r'"num_class":"0"', '"num_class":"9999"'),
        (
            "xgboost",
            r'"feature_names":.*?"grad(.*)"num_feature":"4"',
            r'"grad\1"num_feature":"9000000"',
        ),
        ("xgboost", r'"left_children":\[1', '"left_children":[0'),
        ("xgboost", r'"categories":\[\d+', '"categories":[2000000000'),
        ("xgboost", r'"iteration_indptr":\[0', '"iteration_indptr":[-1'),
        ("xgboost", r'"size_leaf_vector":"1', '"size_leaf_vector":"-1'),
        ("xgboost", r'"attributes":{}', '"attributes":' + "[" * 100_000),
    ],
    ids=lambda value: value[:24],
)
def test_enormous_counts_and_cycles_are_refused_in_little_memory(
    read, library, pattern, replacement
):
    text = re.sub(pattern, replacement, without_sizes(saved(library, False)), count=1)
    tracemalloc.start()
    try:
        with pytest.raises(ModelError, match=r"Cannot read|not valid"):
            read(text)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [(r'"sorted_idx":\[\d', '"sorted_idx":[7'), (r'"values":\[110', '"values":[65')],
)
def test_xgboost_categories_must_agree_with_their_index(read, pattern, replacement):
    with pytest.raises(ModelError, match="categor"):
        read(re.sub(pattern, replacement, saved("xgboost"), count=1))


def test_stale_tree_sizes_are_refused_with_a_way_out(read):
    edited = re.sub(r"leaf_value=\S+", "leaf_value=3", saved("lightgbm"), count=1)
    with pytest.raises(ModelError, match=r"tree_sizes.*delete that line"):
        read(edited)
    assert 3 in read(without_sizes(edited)).regression.leaf_weights


@pytest.mark.parametrize(
    ("library", "old", "new", "named"),
    [
        ("lightgbm", "label_index=", "offset=1\nlabel_index=", "'offset'"),
        ("lightgbm", "shrinkage=", "leaf_scale=2\nshrinkage=", "'leaf_scale'"),
        ("lightgbm", "decision_type=", "decision_type=2", "decision_type 2"),
        ("xgboost", '"tree_info":', '"tree_scale":[],"tree_info":', "'tree_scale'"),
        ("xgboost", '"parents":', '"leaf_slopes":[],"parents":', "'leaf_slopes'"),
        ("xgboost", '"base_score":', '"base_scale":"2","base_score":', "'base_scale'"),
        ("xgboost", '"split_type":[', '"split_type":[2', "split_type 2"),
    ],
)
def test_unknown_fields_and_kinds_are_refused_by_name(read, library, old, new, named):
    text = without_sizes(saved(library)).replace(old, new, 1).replace('":[20', '":[2')
    with pytest.raises(UnsupportedError, match=named):
        read(text)


def test_a_forest_of_format_v2_is_refused_if_it_has_a_link(read, tmp_path):
    X, y = numbers()
    params = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.8, "verbose": -1}
    plain, logistic = (
        lgb.train(params | {"objective": objective}, lgb.Dataset(X, y > 0), 2)
        for objective in ("regression", "binary")
    )
    model = read(plain.model_to_string().replace("version=v4", "version=v2"))
    assert_exact(gx.Scorer(model).predict(X), plain.predict(X))
    (path := tmp_path / "old.txt").write_text(logistic.model_to_string().replace("=v4", "=v2"))
    with pytest.raises(UnsupportedError, match="random forest of format v2"):
        gx.convert(path)
    assert "could not be checked" in str(gx.verify(gx.convert(logistic), path))


def test_a_newer_format_is_refused(read):
    with pytest.raises(UnsupportedError, match="format 'v9'"):
        read(re.sub(r"version=v\d", "version=v9", saved("lightgbm")))


OLD_BINARY = bytes(136) + b"\x0f" + bytes(7) + b"binary:logistic\x06" + bytes(7) + b"gbtree"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        *((text, "not a LightGBM, XGBoost") for text in (b"", b"a,b\n1,2\n", b'{"name": "tree"}')),
        (pickle.dumps([1]), "is a pickle"),
        (OLD_BINARY, "XGBoost 3.0 is the last release that reads it"),
        (b"binf" + OLD_BINARY, "XGBoost 3.0 is the last release that reads it"),
    ],
)
def test_foreign_files(read, content, cause):
    with pytest.raises(ModelError, match=cause):
        read(content)


def test_our_own_files_in_the_wrong_place_are_named(read, tmp_path):
    model = read(saved("lightgbm"))
    gx.save(model, tmp_path / "saved")
    gx.to_onnx(model, tmp_path / "graph")
    (tmp_path / "library").write_bytes(b"\x7fELF\x02\x01\x01" + bytes(57))
    with pytest.raises(ModelError, match="already a saved gbdtlr model"):
        gx.convert(tmp_path / "saved")
    with pytest.raises(ModelError, match="is a saved model, not an ONNX file"):
        gx.onnx_feed(tmp_path / "saved", {})
    for name, kind in (("graph", "an ONNX graph"), ("library", "a native library")):
        with pytest.raises(ModelError, match=f"is {kind}, which is an export"):
            gx.convert(tmp_path / name)
        with pytest.raises(ModelError, match=f"it is {kind}.* the saved model that it was made"):
            gx.load(tmp_path / name)


@pytest.mark.parametrize("library", LIBRARIES)
def test_two_columns_of_one_name_bind_by_position(read, library):
    text, X = saved(library, False), numbers()[0]
    named = text.replace("Column_0 Column_1", "a a").replace(
        '"feature_names":[]', '"feature_names":["a","a","b","c"]'
    )
    assert named != text
    model = read(named)
    assert not model.schema.named
    assert_exact(gx.Scorer(model).predict(X), gx.Scorer(read(text)).predict(X))


def test_xgboost_1_0_does_not_count_its_pruned_nodes(read, tmp_path):
    X, y = numbers()
    data = xgb.DMatrix(np.nan_to_num(X), as_labels(y))
    booster = xgb.train({"tree_method": "exact", "gamma": 1}, data, 2)
    text = booster.save_raw("json").decode()
    assert re.search('"num_deleted":"[1-9]', text)
    model = read(uncounted := re.sub(r'"num_deleted":"\d+",', "", text))
    assert_exact(gx.Scorer(model).predict(np.nan_to_num(X)), booster.predict(data), FLOAT32)
    (path := tmp_path / "old.json").write_text(uncounted)
    assert "cannot load it" in gx.verify(model, path).unchecked[0]


@pytest.mark.parametrize("what", ["trees", "splits"])
@pytest.mark.parametrize("form", ["lightgbm", "xgboost", "ubj"])
def test_a_file_past_a_limit_is_refused_unread_and_not_called_damaged(
    read, monkeypatch, form, what
):
    if form == "ubj":
        content = xgb.Booster(model_file=bytearray(saved("xgboost").encode())).save_raw("ubj")
    else:
        content = saved(form).encode()
    forest = read(bytes(content)).forest
    count = forest.tree_count if what == "trees" else forest.split_count
    monkeypatch.setitem(LIMITS, what, count - 1)
    unreadable = bytes(content).replace(b"left_child", b"\\eft_child")
    with pytest.raises(ModelError, match=f"has {count} {what}; the limit is {count - 1}.$"):
        read(unreadable)


def test_paths_that_hold_no_file(tmp_path):
    for path, cause in ((tmp_path, "not a regular file"), (tmp_path / "gone", "No such file")):
        with pytest.raises(InputError, match=cause):
            gx.convert(path)
    with pytest.raises(InputError, match="not its text"):
        gx.convert(saved("lightgbm"))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (RandomForestRegressor(), "not fitted"),
        (lgb.LGBMClassifier(), "not fitted"),
        (xgb.XGBClassifier(), "not fitted"),
        (RandomForestRegressor, "is a class"),
        (make_pipeline(RandomForestRegressor()), "not fitted"),
        (None, "Cannot convert a NoneType"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_objects_that_are_no_fitted_ensemble(source, cause):
    with pytest.raises(InputError, match=cause):
        gx.convert(source)
