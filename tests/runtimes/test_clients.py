"""The Java, Go and Node clients, and ONNX Runtime's WebAssembly build, on the same suite."""

import json
import re
from pathlib import Path

import pytest

from tests.support.clients import client
from tests.support.exactness import ONNX, assert_exact

pytestmark = pytest.mark.runtimes

LANGUAGES = ["java", "go", "node"]
RECORD = {"price": 1.5, "site": "é", "count": 2, "user": 3, "code": 1, "unused": 0}


@pytest.fixture(params=LANGUAGES)
def language(request):
    return client(request.param)


def parsed(lines):
    return [json.loads(line) for line in lines.splitlines()]


def score(language, model, records, *optional):
    lines = "".join(f"{json.dumps(record)}\n" for record in records)
    return language.run(*language.score, model, *optional, stdin=lines)


@pytest.mark.parametrize("name", [*LANGUAGES, "web"])
def test_scores_are_pythons(name, case):
    records = Path(f"{case}.jsonl").read_text("utf-8")
    done = client(name).run(*client(name).score, f"{case}.onnx", stdin=records)
    assert done.returncode == 0, done.stderr
    found, expected = parsed(done.stdout), parsed(Path(f"{case}.expected.jsonl").read_text())
    assert [row["model_id"] for row in found] == [row["model_id"] for row in expected]
    for output in ("prediction", "raw"):
        assert_exact([row[output] for row in found], [row[output] for row in expected], ONNX)


def test_the_clients_own_tests_pass(language, suite):
    done = language.run(*language.test, GBDTLR_SUITE=suite)
    assert done.returncode == 0, done.stdout + done.stderr
    assert not re.search("--- SKIP|Skipped: [1-9]|Tests run: 0", done.stdout)


def test_values_that_python_takes_alike_score_alike(language, suite):
    pairs = [
        ({"price": True, "count": False}, {"price": 1, "count": 0.0}),
        ({"user": 6.0}, {"user": 6}),
        ({"user": 2**64 - 2**53 - 1}, {"user": -(2**53) - 1}),
        ({"site": ""}, {"site": None}),
        ({"price": "", "count": "", "user": ""}, {"price": None, "count": None, "user": None}),
        ({"not in the model": [1, {}]}, {}),
    ]
    done = score(language, suite / "new.onnx", [RECORD | own for pair in pairs for own in pair])
    answers = parsed(done.stdout)
    assert answers[::2] == answers[1::2]
    assert len({answer["raw"][0] for answer in answers}) == len(pairs)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("price", "1.5"),
        ("price", " "),
        ("price", [1]),
        ("site", 7),
        ("user", "3"),
        ("user", 1.5),
        ("user", 2**64),
    ],
)
def test_a_wrong_type_is_an_error_that_names_line_and_field(language, suite, field, value):
    done = score(language, suite / "old.onnx", [RECORD, RECORD | {field: value}])
    assert (done.returncode, len(parsed(done.stdout))) == (2, 1)
    assert "line 2" in done.stderr
    assert f"'{field}' holds" in done.stderr


def test_an_absent_field_is_an_error_unless_optional(language, suite):
    model, short = suite / "new.onnx", {k: v for k, v in RECORD.items() if k != "site"}
    assert "'site' is absent" in score(language, model, [short]).stderr
    records = [short, short | {"site": None}, RECORD]
    absent, null, given = parsed(score(language, model, records, "site").stdout)
    assert absent == null != given
    assert "no field 'sight'" in score(language, model, [], "sight").stderr


@pytest.mark.parametrize("line", ["null", "[1]", "{", '{"price": 1} 2'])
def test_a_line_that_is_no_record_is_an_error(language, suite, line):
    done = language.run(*language.score, suite / "old.onnx", stdin=line)
    assert (done.returncode, done.stdout) == (2, "")
    assert "line 1" in done.stderr


def test_a_file_from_windows_scores_the_same(language, suite):
    line = json.dumps(RECORD)
    done = language.run(*language.score, suite / "old.onnx", stdin=f"\ufeff{line}\r\n\r\n{line}")
    assert done.stdout == score(language, suite / "old.onnx", [RECORD, RECORD]).stdout != ""


@pytest.mark.parametrize(
    ("name", "cause"),
    [("failing", "self-test"), ("foreign", "no gbdtlr metadata"), ("future", "upgrade")],
)
def test_an_unsound_model_is_refused_with_the_cause(language, suite, name, cause):
    done = score(language, suite / f"{name}.onnx", [RECORD])
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
