"""Every way into a library gives `Scorer`'s bits, with every set of kernels that runs here."""

from concurrent.futures import ThreadPoolExecutor

import lightgbm
import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import gbdtlr_export as gx
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.native import interface, workspace
from gbdtlr_export.scoring import program_builder
from gbdtlr_export.synthetic import click_log
from tests.support.exactness import assert_exact
from tests.support.native import ABSENT, Caller, Refused, records_of
from tests.support.onnx_models import awkward_models
from tests.support.plans import PLANS
from tests.support.random_models import edge_rows, random_model

RECORD = {"price": 1.5, "site": "é", "count": 2, "user": 3, "code": 1, "unused": 0}


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    return Caller(random_model(3, trees=20), tmp_path_factory.mktemp("native"))


def scorers(model, X):
    scorer = gx.Scorer(model)
    return np.array([scorer.predict(X), scorer.predict_raw(X)]).reshape(2, -1, model.outputs)


def assert_same_bits(found, expected):
    assert_array_equal(found.view(np.int64), expected.view(np.int64))


def assert_all_ways_agree(caller, rows):
    encoder = Encoder(caller.model.schema)
    columns = encoder.decode(edge_rows(caller.model, rows))
    records, expected = records_of(columns), scorers(caller.model, columns)
    assert caller.library.passes_self_test()
    for kernels, by_columns in caller.library.predict(encoder.bind(columns)).items():
        caller.kernels = kernels
        assert_same_bits(by_columns, expected[0])
        assert_same_bits(caller.candidates(records), expected)
        assert_same_bits(caller.candidates(records[:64]), expected[:, :64])
        assert_same_bits(np.hstack(list(map(caller.record, records[:20]))), expected[:, :20])


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize(
    ("leaves", "outputs", "link"), [(12, 1, "sigmoid"), (64, 3, "softmax"), (300, 1, "exp")]
)
def test_each_kernel_gives_scorers_bits(tmp_path, monkeypatch, plan, leaves, outputs, link):
    monkeypatch.setattr(program_builder, "plan_for", lambda *_: PLANS[plan])
    model = random_model(0, leaves=leaves, outputs=outputs, link=link, tables=leaves < 100)
    assert_all_ways_agree(Caller(model, tmp_path), 613)


@pytest.mark.parametrize("name", awkward_models())
def test_awkward_models_give_scorers_bits(tmp_path, name):
    assert_all_ways_agree(Caller(awkward_models()[name], tmp_path), 200)


def test_a_wide_model_is_scored_a_few_rows_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "_MOST_CELLS", 20)
    assert_all_ways_agree(Caller(random_model(1), tmp_path), 100)


def test_a_boosters_own_scores_come_from_its_strings_and_from_a_matrix(tmp_path):
    table, clicks = click_log(1500)
    frame = table.to_pandas(strings_to_categorical=True)
    booster = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1).fit(frame, clicks)
    caller = Caller(gx.convert(booster), tmp_path)
    records = [list(record.values()) for record in table.to_pylist()]
    assert_exact(caller.candidates(records)[0, :, 0], booster.predict_proba(frame)[:, 1])

    matrix = np.ascontiguousarray(frame.select_dtypes("number"), np.float64)
    booster.fit(matrix, clicks)
    caller = Caller(gx.convert(booster), tmp_path)
    found = caller.call("score_matrix", matrix, *matrix.shape[::-1], rows=len(matrix))
    assert_exact(found[0, :, 0], booster.predict_proba(matrix)[:, 1])
    assert_exact(found[1, :, 0], booster.predict(matrix, raw_score=True))


def test_a_matrix_may_hold_ids(tmp_path):
    table, clicks = click_log(1200)
    matrix = np.column_stack([table["hour"], table["ad_id"].to_numpy() % 1000]).astype(float)
    classifier = gx.GBDTLRClassifier(categorical=[1], random_state=0).fit(matrix, clicks)
    caller = Caller(gx.convert(classifier), tmp_path)
    found = caller.call("score_matrix", matrix, 2, 1200, rows=1200)
    assert_exact(found[0, :, 0], classifier.predict_proba(matrix)[:, 1])
    alone = [caller.call("score_matrix", row, 2, 1, rows=1) for row in matrix[:50]]
    assert_same_bits(np.hstack(alone), found[:, :50])
    matrix[700, 1] = 0.5
    for rows in (matrix, matrix[700:701]):
        with pytest.raises(Refused, match="field 'x1' holds"):
            caller.call("score_matrix", rows, 2, len(rows), rows=len(rows))


@pytest.mark.parametrize("field", ["price", "site", "user"])
def test_a_value_is_taken_or_refused_as_by_scorer(caller, field):
    values = [None, np.nan, np.float32("nan"), "", " ", "3", "é", "word 12", "word 1\0", "\ud800"]
    values += [3, -3, True, 2**63 - 1, 2**63, 2**64 - 2**53 - 1, -(2**63), 3.0, 1.5, -0.0, np.inf]
    values += [2.0**53 - 1, 2.0**53, np.float32(3), np.float32(0.1), np.float32(2**24)]
    scorer, refused = gx.Scorer(caller.model), 0
    for value in values:
        record = RECORD | {field: value}
        try:
            expected = scorer.predict_one(record)
        except gx.InputError:
            refused += 1
            with pytest.raises(Refused, match=f"field '{field}' holds") as refusal:
                caller.record(list(record.values()))
            assert refusal.value.args[0] == interface.BAD_VALUE
            with pytest.raises(Refused, match=f"field '{field}' holds"):
                caller.candidates([list(record.values())] * 2)
        else:
            assert caller.record(list(record.values()))[0].item() == expected, value
            assert (caller.candidates([list(record.values())] * 2)[0] == expected).all(), value
    assert 0 < refused < len(values)


def test_a_candidates_own_value_wins_over_the_visitors(caller):
    columns = Encoder(caller.model.schema).decode(edge_rows(caller.model, 1100))
    users, prices = columns["user"].tolist(), columns["price"].tolist()
    candidates = [[user if row % 3 else ABSENT, prices[row]] for row, user in enumerate(users)]
    visitor = RECORD | {"price": "never used, so never refused"}
    found = caller.candidates(candidates, list(visitor.values()), positions=[3, 0])
    users[::3] = [RECORD["user"]] * len(users[::3])
    assert_same_bits(found, scorers(caller.model, RECORD | {"user": users, "price": prices}))

    alone = caller.candidates([[]] * 3, list(RECORD.values()), positions=[])
    assert_same_bits(alone, scorers(caller.model, [RECORD] * 3))


@pytest.mark.parametrize("text_type", [pa.string(), pa.large_string()])
@pytest.mark.parametrize("id_type", ["int64", "int32", "uint64", "uint32", "uint8", "float32"])
def test_columns_may_be_slices_strided_constant_or_null(caller, text_type, id_type):
    rng, skip, rows = np.random.default_rng(0), 11, 700
    words = [None, "", "é", "new", *(f"word {n}" for n in range(40))]
    sites = pa.array(rng.choice(np.array(words, object), skip + rows), text_type)
    users = pa.array(rng.integers(0, 60, skip + rows).astype(id_type), mask=rng.random(711) < 0.1)
    numbers = rng.normal(size=(rows, 2)).astype(np.float32)
    validity, offsets, text = (buffer.address for buffer in sites.buffers())
    text = {"values": text, "offsets": offsets, "validity": validity, "skip": skip}
    ids = dict(zip(("validity", "values"), (each.address for each in users.buffers()), strict=True))
    columns = [
        {"type": interface.FLOAT32, "values": numbers[::-1, 1], "stride": -8},
        text | {"type": interface.TEXT if text_type == pa.string() else interface.LARGE_TEXT},
        {"type": interface.INT32, "values": np.int32([9, -2]), "skip": 1, "is_constant": 1},
        ids | {"type": getattr(interface, id_type.upper()), "skip": skip},
        {"type": interface.MISSING_VALUE},
        {"type": interface.FLOAT32, "values": numbers, "stride": 8},
    ]
    X = {"price": numbers[::-1, 1], "site": sites[skip:], "count": -2, "user": users[skip:]}
    X |= {"code": None, "unused": numbers[:, 0]}
    assert_same_bits(caller.columns(columns, rows), scorers(caller.model, X))

    columns[1] |= {"is_constant": 1}
    X["site"] = sites[skip].as_py()
    assert_same_bits(caller.columns(columns, rows), scorers(caller.model, X))


@pytest.mark.parametrize("wanted", [(True, False), (False, True), (False, False)])
def test_either_result_can_be_left_out(caller, wanted):
    records = records_of(Encoder(caller.model.schema).decode(edge_rows(caller.model, 600)))
    expected = np.where(np.reshape(wanted, (2, 1, 1)), caller.candidates(records), -7.0)
    assert_same_bits(caller.candidates(records, wanted=wanted), expected)


def test_threads_that_share_a_workspace_get_right_scores_or_an_error(caller):
    matrix = np.random.default_rng(0).normal(size=100_000)
    columns = [{"type": interface.FLOAT64, "values": matrix}]
    columns += [{"type": interface.MISSING_VALUE}] * 5
    expected = caller.columns(columns, len(matrix))

    def is_refused(_):
        try:
            assert_same_bits(caller.columns(columns, len(matrix)), expected)
        except Refused as refusal:
            return refusal.args[0] == interface.BAD_WORKSPACE
        return False

    with ThreadPoolExecutor(4) as pool:
        assert any(any(list(pool.map(is_refused, range(16)))) for _ in range(100))
    assert not is_refused(None)
