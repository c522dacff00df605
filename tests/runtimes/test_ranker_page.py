"""The ranker's page runs to its end: the Python, the daily job in a shell, and the service."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gbdtlr_export as gx
from tests.support.clients import RUNTIMES
from tests.support.external import require_installed

pytestmark = pytest.mark.runtimes

PAGE = (RUNTIMES.parent / "docs/ranker.md").read_text("utf-8")
BUILD = f"go mod init ranker; go mod edit -replace gbdtlr={RUNTIMES / 'go'}; go mod tidy; go run ."


def code(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL))


def shell(commands):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "CGO_ENABLED": "0"}
    done = subprocess.run(
        ["bash", "-ec", commands], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_service_scores_with_what_the_daily_job_published(tmp_path, monkeypatch):
    require_installed(programs=["go"])
    monkeypatch.chdir(tmp_path)
    exec(code("python"), page := {})
    shell(code("sh"))
    assert gx.load("previous.gbdtlr").id == page["live"].id
    model = gx.load("ctr.gbdtlr")
    assert model.id == page["candidate"].id

    Path("main.go").write_text(code("go"), "utf-8")
    ads = {"ad_id": [17, 18], "topic": ["games", "finance"], "bid": [1.2, 2.5]}
    rates = gx.Scorer(model).predict(page["visitor"] | {"site": "a91f", "position": 1} | ads)
    printed = [line.split() for line in shell(BUILD).splitlines()]
    assert [(name, float(rate)) for name, rate in printed] == [(model.id, rate) for rate in rates]
