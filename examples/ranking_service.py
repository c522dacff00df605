"""An HTTP service that ranks ads, and follows its model file without a restart.

    python ranking_service.py ctr.gbdtlr    serves that file on 127.0.0.1:8000
    python ranking_service.py               trains a model and shows a rollout and a rollback

To roll out or back, `save` over the file. Needs `fastapi` and `uvicorn`; the demo needs `httpx`.
"""

import logging
import sys
import threading
import time
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import uvicorn
from fastapi import FastAPI, HTTPException
from pydantic import BaseModel

import gbdtlr_export as gx

log = logging.getLogger("ranking_service")
Value = str | int | float | None


class Request(BaseModel):
    visitor: dict[str, Value]  # what is the same for every candidate
    candidates: dict[str, list[Value]]  # a column for each of the other inputs


class Version(NamedTuple):
    id: str
    scorer: gx.Scorer


def check_compatible(first, new):
    """Requests name their columns, so a version may drop some or reorder them, but add none."""
    sent = {column.name: column.kind for column in first.schema.columns}
    for column in new.schema.columns:
        if sent.get(column.name) != column.kind:
            raise ValueError(f"It would break callers, who send no {column.kind} {column.name!r}.")
    if (new.outputs, new.classes, new.link) != (first.outputs, first.classes, first.link):
        raise ValueError("It would break callers, since its scores are of another kind.")


class Follower:
    """Holds the last good version of a model file."""

    def __init__(self, path):
        self._path = Path(path)
        self._seen = self._stamp()
        self._first = gx.load(path)  # what callers were written for
        if self._first.outputs != 1:
            raise ValueError("Ranking needs a model with one score for each row.")
        self.current = Version(self._first.id, gx.Scorer(self._first))

    def refresh(self):
        try:
            if (stamp := self._stamp()) == self._seen:
                return
            self._seen = stamp
            model = gx.load(self._path)
            check_compatible(self._first, model)
            # One assignment, after all the slow work: a request sees the old or the new, whole.
            self.current = Version(model.id, gx.Scorer(model))
        except Exception as error:
            log.error("Keeping model %s. %s", self.current.id[:12], error)

    def _stamp(self):
        status = self._path.stat()
        return status.st_ino, status.st_ctime_ns, status.st_size


def create_app(path, poll_seconds=1.0):
    follower, stopping = Follower(path), threading.Event()

    def follow():
        while not stopping.wait(poll_seconds):
            follower.refresh()

    @asynccontextmanager
    async def lifespan(app):
        threading.Thread(target=follow, daemon=True).start()
        yield
        stopping.set()

    app = FastAPI(lifespan=lifespan)

    @app.get("/model")
    def model():
        return {"model_id": follower.current.id}

    @app.post("/rank")
    def rank(request: Request):
        version = follower.current  # read once, so that the id and the scores belong together
        if not request.candidates:
            raise HTTPException(422, "Give the candidates' columns.")
        if both := request.visitor.keys() & request.candidates.keys():
            raise HTTPException(422, f"{min(both)!r} is given for the visitor and the candidates.")
        try:
            scores = version.scorer.predict(request.visitor | request.candidates)
        except gx.GbdtlrError as error:
            raise HTTPException(422, str(error)) from error
        order = (-scores).argsort(kind="stable")
        return {"model_id": version.id, "order": order.tolist(), "scores": scores.tolist()}

    return app


def demo(path):
    from fastapi.testclient import TestClient

    from gbdtlr_export.synthetic import ID_COLUMNS, click_log

    frame, y = click_log(5000)
    old = gx.convert(gx.GBDTLRClassifier(categorical=ID_COLUMNS, random_state=0).fit(frame, y))
    new = gx.refit(old, *click_log(20_000, day=3))
    ad_columns = ["ad_id", "topic", "bid"]
    request = {
        "visitor": frame.drop_columns(ad_columns)[:1].to_pylist()[0],
        "candidates": frame.select(ad_columns)[:5].to_pydict(),
    }
    gx.save(old, path)
    with TestClient(create_app(path, poll_seconds=0.01)) as client:
        for step, model in (("start", old), ("rollout", new), ("rollback", old)):
            gx.save(model, path)
            while client.get("/model").json()["model_id"] != model.id:
                time.sleep(0.01)
            answer = client.post("/rank", json=request).raise_for_status().json()
            print(f"{step:8}  model {answer['model_id'][:12]}  order {answer['order']}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        uvicorn.run(create_app(sys.argv[1]), host="127.0.0.1", port=8000)
    else:
        with TemporaryDirectory() as folder:
            demo(Path(folder, "ctr.gbdtlr"))
