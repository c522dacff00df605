"""Bad input gets one line, and a failed command leaves every file as it was."""

import os
import signal
import subprocess
import sys
import time

import pytest

from gbdtlr_export.parity import ParityReport


@pytest.fixture
def folder(trained, tmp_path, monkeypatch):
    for name in ("ctr.gbdtlr", "ctr.onnx", "day0.csv"):
        (tmp_path / name).write_bytes((trained / name).read_bytes())
    (tmp_path / "link.csv").symlink_to("day0.csv")
    os.link(tmp_path / "day0.csv", tmp_path / "twin.csv")
    (tmp_path / "one_class.csv").write_text("y,x\n1,2\n1,3\n")
    (tmp_path / "text.csv").write_text("good,a\nbad,b\ngood,b\n")
    (tmp_path / "empty.csv").write_text("y,x\n")
    monkeypatch.chdir(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    yield tmp_path
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "COMMAND"),
        ("train day0.csv --out m", "--label"),
        ("train day0.csv --label click --out m --seed -1", "whole number"),
        ("train day0.csv --label click --out m --tag oops", "KEY=VALUE"),
        ("train day0.csv --label click --out m --null=-1", "is a number"),
        ("train day0.csv --label click --out m --encoding klingon", "not an encoding"),
        ("train absent.csv --label y --out m", "absent.csv does not exist"),
        ("train . --label y --out m", "folder"),
        ("train day0.csv --label clik --out m", "no column 'clik' for --label"),
        ("train day0.csv --label 11 --out m", "from 0 to 10"),
        ("train day0.csv --label click --drop nope --out m", "'nope' for --drop"),
        ("train day0.csv --label click --weight age --out m", "row 9, column 'age'"),
        ("train day0.csv --label click --positive 2 --out m", "--positive"),
        ("train day0.csv --label click --validation empty.csv --out m", "empty.csv"),
        ("train one_class.csv --label y --out ctr.gbdtlr", "two classes"),
        ("train one_class.csv --label y --drop x --out m", "no feature columns"),
        ("train empty.csv --label y --out m", "no rows"),
        ("train text.csv --label 0 --out m", "--no-header"),
        ("train day0.csv --label click --out day0.csv", "it is the input"),
        ("train day0.csv --label click --out m --onnx ./m", "two outputs"),
        ("train day0.csv --label click --out m --onnx nowhere/m", "folder does not exist"),
        ("score ctr.gbdtlr day0.csv --out link.csv", "it is the input"),
        ("score ctr.gbdtlr day0.csv --out twin.csv", "it is the input"),
        ("score ctr.gbdtlr day0.csv --out ctr.gbdtlr", "it is the input"),
        ("score ctr.gbdtlr day0.csv one_class.csv", "one_class.csv: The data has no column"),
        ("score ctr.gbdtlr day0.csv --optional nope", "'nope'"),
        ("score day0.csv ctr.gbdtlr", "Cannot load day0.csv"),
        ("score absent.gbdtlr day0.csv", "absent.gbdtlr"),
        ("export ctr.gbdtlr --onnx ctr.gbdtlr", "it is the input"),
        ("convert day0.csv --out m", "day0.csv"),
        ("verify ctr.gbdtlr --onnx day0.csv", "ONNX"),
        ("refit ctr.gbdtlr day0.csv --label click --out ctr.gbdtlr", "it is the input"),
        ("evaluate ctr.gbdtlr day0.csv --label site", "site"),
        ("evaluate ctr.gbdtlr day0.csv --label click --plot day0.csv", "it is the input"),
        ("diff ctr.gbdtlr ctr.gbdtlr --label click", "--data"),
        ("explain ctr.gbdtlr day0.csv --rows 1501", "from 1 to 1,500"),
        ("inspect day0.csv", "day0.csv"),
    ],
)
@pytest.mark.usefixtures("folder")
def test_bad_input(gbdtlr, command, cause):
    outcome = gbdtlr(*command.split())
    outcome.refused(cause)
    assert len(outcome.err.splitlines()) == 1


@pytest.mark.parametrize(
    ("check", "command"),
    [
        ("commands.train.verify", "train day0.csv --label click --out ctr.gbdtlr --onnx new"),
        ("publishing.check_back_ends", "export ctr.gbdtlr --onnx ctr.onnx --graph leaves"),
        ("publishing.check_back_ends", "refit ctr.gbdtlr day0.csv --label click --out m --onnx o"),
    ],
)
@pytest.mark.usefixtures("folder")
def test_nothing_is_written_without_parity(gbdtlr, monkeypatch, check, command):
    failed = ParityReport("the source", problems=("A threshold moved.",))
    monkeypatch.setattr(f"gbdtlr_export.cli.{check}", lambda *_, **__: failed)
    outcome = gbdtlr(*command.split())
    assert outcome.status == 1
    assert "A threshold moved." in outcome.err


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_leaves_no_file_behind(clicks, tmp_path, number):
    command = [sys.executable, "-m", "gbdtlr_export.cli", "score", clicks.path, "-"]
    with subprocess.Popen(
        [*command, "--out", tmp_path / "scores.csv"],
        stdin=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        process.stdin.write(clicks.csv.encode() * 20)
        process.stdin.flush()
        while not any(path.stat().st_size for path in tmp_path.glob("*/*")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number)
    assert process.returncode == 128 + number
    assert not list(tmp_path.iterdir())


def test_help_imports_nothing_heavy():
    script = (
        "from gbdtlr_export.cli import *; import sys; main(['train', '-h']); print(*sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "--label" in printed
    assert not {"numpy", "duckdb", "pyarrow"}.intersection(printed.split())
