"""A bad file gets a clear error, and whatever does load is scored correctly."""

import copy
import json
import os
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import gbdtlr_export as gx
from gbdtlr_export.artifact import container, load_and_test
from gbdtlr_export.errors import InputError, ModelError
from gbdtlr_export.model import reference
from gbdtlr_export.model.identity import digest, essentials
from tests.support.random_models import edge_rows, random_model


class Forger:
    """Makes altered copies of a good file, with the checksum and the id put right again."""

    def __init__(self, folder):
        model = random_model(0, trees=3, leaves=6, categories=4)
        squares = np.abs(model.regression.weights)
        self.model = replace(model, regression=replace(model.regression, gradient_squares=squares))
        self.path = folder / "altered.gbdtlr"
        gx.save(self.model, self.path, tags={"team": "ads"})
        self.data = self.path.read_bytes()
        with self.path.open("rb") as file:
            self._contents = container.unpack(file)

    def contents(self):
        return copy.deepcopy(self._contents)

    def write(self, data):
        self.path.write_bytes(data)
        return self.path

    def forge(self, header, arrays):
        if header.get("id") == self.model.id:
            core = {name: arrays[name] for name in essentials(self.model)[1] if name in arrays}
            header = header | {"id": digest(header.get("model"), core)}
        return self.write(container.pack(header, arrays))


@pytest.fixture(scope="module")
def forger(tmp_path_factory):
    return Forger(tmp_path_factory.mktemp("bad"))


def refusal(path, read=0):
    """The message with which a file is refused, which takes little memory but the bytes `read`."""
    tracemalloc.start()
    try:
        with pytest.raises(ModelError) as refused:
            gx.load(path)
        assert tracemalloc.get_traced_memory()[1] < read + 1_000_000
    finally:
        tracemalloc.stop()
    assert str(path) in str(refused.value)
    return str(refused.value)


def with_index(text):
    return len(text).to_bytes(8, "little") + text


def put(holder, path, value):
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value


def test_the_forger_alone_does_no_harm(forger):
    assert forger.forge(*forger.contents()).read_bytes() == forger.data


def test_a_path_without_a_file(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        gx.load(tmp_path / "absent")
    assert "not a regular file" in refusal(tmp_path)


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in refusal(tmp_path / "pipe")


FOREIGN = {
    "empty": b"",
    "lightgbm": b"tree\nversion=v4\nnum_class=1\n",
    "xgboost": b'{"learner":{"attributes":{}}}',
    "pickle": pickle.dumps({"weights": [1.0]}),
    "huge index": b"\xff" * 8 + b"{}",
    "safetensors": safetensors.numpy.save({"weights": np.ones(3)}, {"format": "np"}),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_foreign_file(forger, kind):
    assert "not a saved gbdtlr model" in refusal(forger.write(FOREIGN[kind]))


def test_a_newer_format_is_named_even_if_nothing_else_can_be_read(forger):
    index = json.dumps({"__metadata__": {"gbdtlr": '{"format_version": 3}'}}).encode()
    message = refusal(forger.write(with_index(index) + b"who knows"))
    assert "format version 3" in message
    assert "Upgrade" in message


def test_a_file_past_the_limit_is_refused_unread(forger, monkeypatch):
    monkeypatch.setattr(container, "FILE_LIMIT", 5_000_000)
    os.truncate(forger.write(forger.data), 5_000_001)
    assert "the limit is 5,000,000" in refusal(forger.path)


def test_deep_nesting(forger):
    assert "damaged" in refusal(forger.write(with_index(b'{"a":' + b"[" * 100_000)))
    index = b'{"a":' + b"[" * 1_000_000
    assert "damaged" in refusal(forger.write(with_index(index)), read=len(index))
    in_header = json.dumps({"__metadata__": {"gbdtlr": "[" * 100_000}}).encode()
    assert "damaged" in refusal(forger.write(with_index(in_header)))


def test_brackets_in_text_are_not_nesting(forger, tmp_path):
    tags = {"bins": '"[0, 1)\\' * 2000}
    gx.save(forger.model, tmp_path / "model", tags=tags)
    assert gx.load(tmp_path / "model").metadata["tags"]["bins"] == tags["bins"]


def test_every_cut_and_every_changed_byte(forger):
    for at in range(0, len(forger.data), 3):
        changed = bytearray(forger.data)
        changed[at] ^= 1 << at % 8
        for data in (forger.data[:at], changed):
            with pytest.raises(ModelError):
                gx.load(forger.write(data))
    assert "damaged" in refusal(forger.write(forger.data + b"\0"))


@pytest.mark.parametrize(
    "entry",
    [
        {"shape": [2**40], "data_offsets": [0, 2**43]},
        {"shape": [0, 2**62, 2**62]},
        {"dtype": "BF16", "shape": [4], "data_offsets": [0, 8]},
        {"shape": [0] * 100},
    ],
    ids=lambda entry: str(entry)[:40],
)
def test_an_array_that_cannot_be_made(forger, entry):
    entry = {"dtype": "F64", "data_offsets": [0, 0]} | entry
    index = {"__metadata__": {"gbdtlr": '{"format_version": 1}'}, "weights": entry}
    body = bytes(min(entry["data_offsets"][1], 8))
    assert "damaged" in refusal(forger.write(with_index(json.dumps(index).encode()) + body))


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (("id",), "0" * 64, "its id is not that of its contents"),
        (("surprise",), 1, "unknown field 'surprise'"),
        (("format_version",), "1", "format version"),
        (("model", "named"), 1, "'named' is malformed"),
        (("model", "link"), "probit", "not a link"),
        (("model", "columns", 1, 2), 10**18, "'columns' is malformed"),
        (("model", "columns", 1, 2), 15_000_000, "string_offsets"),
        (("model", "columns", 1, 0), "price", "2 columns are named"),
        (("model", "features", 0, 0), 99, "a column that is not there"),
        (("model", "features", 0, 3), 2**31 - 1, "shape of missing"),
        (("model", "features", 5, 2), 2**31 - 1, "shape of intervals"),
        (("model", "category_terms"), 2**31 - 1, "more category terms"),
        (("model", "features", 0, 0), 6, "does not suit its derived column"),
        (("model", "features", -1, 0), 7, "a column that is not there"),
        (("model", "tables", 0, 0), [False] * 999, "more parts than"),
        (("model", "tables", 0, 0, 0), True, "shape of part_groups"),
        (("model", "tables", 0, 1), 2**31 - 1, "shape of keys"),
        (("model", "tables", 0, 2), [], "shape of key_numbers"),
        (("model", "offset"), "exposure", "a later release"),
        (("model", "calibration"), "isotonic", "'calibration' is malformed"),
    ],
)
def test_a_wrong_header_under_a_right_checksum(forger, path, value, cause):
    header, arrays = forger.contents()
    put(header, path, value)
    assert cause in refusal(forger.forge(header, arrays))


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("left", 0, "cycle"),
        ("right", 2**31 - 1, "out of range"),
        ("right", -(2**31), "do not form trees"),
        ("feature", 99, "a feature that is not there"),
        ("members", 2**31 - 1, "a category that is not there"),
        ("split_offsets", 2**62, "do not cover"),
        ("member_offsets", 2**62, "do not cover"),
        ("string_offsets", 2**62, "do not cover"),
        ("string_bytes", 0xFF, "not UTF-8"),
        ("string_bytes", 0x41, "not UTF-8"),
        ("missing_left", 2, "not 0 or 1"),
        ("threshold", np.nan, "NaN"),
        ("keys", 2**31 - 1, "a category that is not there"),
        ("part_groups", -1, "out of range"),
        ("key_numbers", -0.0, "its id is not that of its contents"),
        ("weights", np.inf, "weight"),
        ("test_rows", 1000, "self-test"),
    ],
)
def test_a_wrong_array_under_a_right_checksum(forger, name, value, cause):
    header, arrays = forger.contents()
    array = arrays[name]
    (array.view(np.uint8) if array.dtype == bool else array)[0] = value
    assert cause in refusal(forger.forge(header, arrays))


def test_an_unknown_array(forger):
    header, arrays = forger.contents()
    assert "'offsets'" in refusal(forger.forge(header, arrays | {"offsets": np.ones(1)}))


@pytest.mark.parametrize("name", ["test_raw", "test_prediction", "weights", "link_scale"])
def test_the_self_test_notices_other_scores(forger, name):
    header, arrays = forger.contents()
    arrays[name][0] += 1e-4
    assert not load_and_test(forger.forge(header, arrays))[1]


INTEGERS = st.integers(-8, 12) | st.sampled_from([2**31 - 1, -(2**31), 2**63 - 1, -(2**63)])
FLOATS = st.floats() | st.sampled_from([1.7e308, -1.7e308, 1e99, 1e18, 5e-324, -0.0])
WORDS = "numeric string integer number vocabulary intervals identity softmax exp \ud800"
JSON = st.recursive(
    st.one_of(INTEGERS, st.sampled_from([None, True, False, 0.5, "", *WORDS.split()])),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.just("tags"), inner),
    max_leaves=4,
)


def paths_in(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from paths_in(value[key], (*path, key))


def alter(draw, header, arrays):
    change = draw(st.sampled_from(["cell"] * 4 + ["field"] * 2 + ["shape", "type", "drop"]))
    name = draw(st.sampled_from(sorted(arrays)))
    array = arrays[name]
    if change == "field":
        put(header, draw(st.sampled_from(list(paths_in(header)))), draw(JSON))
    elif change == "cell" and array.size:
        value = np.array(draw(FLOATS if array.dtype.kind == "f" else INTEGERS))
        array.flat[draw(st.integers(0, array.size - 1))] = value.astype(array.dtype)
    elif change == "shape":
        shapes = [array[1:], array[:0], array.T, array[None], array.repeat(2, axis=-1)]
        arrays[name] = shapes[draw(st.integers(0, len(shapes) - 1))].copy()
    elif change == "type":
        arrays[name] = array.astype(draw(st.sampled_from(["f4", "f8", "i4", "i8", "u1", "?"])))
    else:
        del arrays[name]


@settings(max_examples=400)
@given(st.data())
def test_any_content_is_refused_or_scored_correctly(forger, data):
    header, arrays = forger.contents()
    with np.errstate(all="ignore"):
        for _ in range(data.draw(st.integers(1, 2))):
            alter(data.draw, header, arrays)
    path = forger.forge(header, arrays)
    try:
        model = gx.load(path)
    except ModelError:
        return
    with path.open("rb") as file:
        assert model.id == container.unpack(file)[0]["id"]
    rows, scorer = edge_rows(model, 100), gx.Scorer(model)
    leaves = scorer.predict_encoded(rows, "leaves")
    assert np.array_equal(leaves, reference.predict_leaves(model, rows))
    extended = model.extend(rows)
    reached = reference.reached_leaves(model.forest, extended)
    places, factors = model.regression.design(reached, extended)
    # Enormous terms may cancel, so the error is held against their size.
    size = np.abs(factors[..., None] * model.regression.weights[places]).sum(axis=1)
    error = np.abs(scorer.predict_encoded(rows, "raw") - reference.predict_raw(model, rows))
    assert (error <= 1e-12 * np.maximum(1, size)).all()
    assert not np.isnan(scorer.predict_encoded(rows)).any()

    gx.save(model, path)
    assert gx.load(path).id == model.id
    assert load_and_test(path)[1]
