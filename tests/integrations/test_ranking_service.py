"""The example service, as a real server on loopback, while its model is swapped."""

import runpy
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import pytest
import uvicorn

import gbdtlr_export as gx
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.model import Column, reference
from tests.support.exactness import assert_exact
from tests.support.random_models import random_model

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "ranking_service.py"))
REQUEST = {
    "visitor": {"user": 2**63 - 1, "count": None, "code": 3, "unused": 0},
    "candidates": {"price": [0.5, -2, None, 4.25], "site": ["点击", "word 3", "new", None]},
}


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it never happened")


@contextmanager
def serving(path):
    app = EXAMPLE["create_app"](path, poll_seconds=0.005)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def path(tmp_path):
    gx.save(random_model(0), tmp_path / "ctr.gbdtlr")
    return tmp_path / "ctr.gbdtlr"


def test_versions_swap_under_load_and_each_answer_is_from_one(path):
    models = [random_model(seed) for seed in range(3)]
    rows = Encoder(models[0].schema).encode(REQUEST["visitor"] | REQUEST["candidates"])
    expected = {model.id: reference.predict(model, rows)[:, 0] for model in models}
    answers, done = [], threading.Event()

    def call(client):
        while not done.is_set():
            answers.append(client.post("/rank", json=REQUEST).raise_for_status().json())

    def roll_out(model):
        start = len(answers)
        gx.save(model, path)
        wait_until(lambda: [a["model_id"] for a in answers[start:]].count(model.id) >= 10)

    with serving(path) as client, ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(call, client) for _ in range(4)]
        try:
            for model in models * 4:
                roll_out(model)
        finally:
            done.set()
        for caller in callers:
            caller.result()

    assert {answer["model_id"] for answer in answers} == set(expected)
    for answer in answers:
        assert_exact(answer["scores"], expected[answer["model_id"]])
        assert (np.diff(np.take(answer["scores"], answer["order"])) <= 0).all()


def needing_another_column(model):
    columns = (*model.schema.columns, Column("new"))
    return replace(model, schema=replace(model.schema, columns=columns))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "damaged"),
        (lambda path: path.unlink(), "No such file"),
        (
            lambda path: gx.save(needing_another_column(random_model(1, tables=False)), path),
            "break callers",
        ),
        (lambda path: gx.save(random_model(1, outputs=3), path), "break callers"),
    ],
    ids=["cut short", "deleted", "new column", "multiclass"],
)
def test_a_bad_version_is_passed_over_for_the_next_good_one(path, caplog, spoil, cause):
    with serving(path) as client:
        before = client.post("/rank", json=REQUEST).raise_for_status().json()
        spoil(path)
        wait_until(lambda: cause in caplog.text)
        assert client.post("/rank", json=REQUEST).json() == before
        gx.save(good := random_model(2), path)
        wait_until(lambda: client.get("/model").json()["model_id"] == good.id)


def test_a_version_may_drop_a_column_and_be_rolled_back(path):
    lean = random_model(1, tables=False)
    gx.save(first := needing_another_column(lean), path)
    request = REQUEST | {"visitor": REQUEST["visitor"] | {"new": 1}}
    with serving(path) as client:
        for model in (lean, first):
            gx.save(model, path)
            wait_until(lambda: client.get("/model").json()["model_id"] == model.id)  # noqa: B023
            assert client.post("/rank", json=request).json()["model_id"] == model.id


def test_a_bad_request_is_told_why(path):
    with serving(path) as client:
        for change, cause in [
            ({"visitor": {}}, "no column"),
            ({"visitor": REQUEST["visitor"] | {"code": "three"}}, "'code'"),
            ({"visitor": REQUEST["visitor"] | {"price": 1}}, "'price' is given"),
            ({"candidates": {"price": [1, 2], "site": ["a"]}}, "differ in length"),
            ({"candidates": {}}, "candidates"),
        ]:
            answer = client.post("/rank", json=REQUEST | change)
            assert answer.status_code == 422
            assert cause in answer.json()["detail"]
