"""Every client on each kind of file that it opens, and ONNX Runtime on WebAssembly."""

import json
import re
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from tests.support.clients import client
from tests.support.exactness import ONNX, assert_exact
from tests.support.hashed import LIBRARIES, entries, hashed_booster

pytestmark = pytest.mark.runtimes

ON_ONNX = ["java", "go", "node"]
ON_NATIVE = [*ON_ONNX, "purego", "rust", "cpp"]
ROUTES = [(name, ".onnx") for name in ON_ONNX] + [(name, ".so") for name in ON_NATIVE]
RECORD = {"price": 1.5, "site": "é", "count": 2, "user": 3, "code": 1, "unused": 0}


on_every_route = pytest.mark.parametrize(("language", "suffix"), ROUTES)


def parsed(lines):
    return [json.loads(line, parse_int=float) for line in lines.splitlines()]


def score_text(language, model, text, *optional, **environment):
    ready = client(language)
    return ready.run(*ready.score, model, *optional, stdin=text, **environment)


def score(language, model, records, *optional, **environment):
    lines = "".join(f"{json.dumps(record)}\n" for record in records)
    return score_text(language, model, lines, *optional, **environment)


def assert_answers(language, case, suffix, tolerance):
    done = score_text(language, f"{case}{suffix}", Path(f"{case}.jsonl").read_text("utf-8"))
    assert done.returncode == 0, done.stderr
    found, expected = parsed(done.stdout), parsed(Path(f"{case}.expected.jsonl").read_text())
    assert [row["model_id"] for row in found] == [row["model_id"] for row in expected]
    for output in ("prediction", "raw"):
        assert_exact([row[output] for row in found], [row[output] for row in expected], tolerance)


@pytest.mark.parametrize("language", [*ON_ONNX, "web"])
def test_scores_are_pythons(language, case):
    assert_answers(language, case, ".onnx", ONNX)


@pytest.mark.parametrize("language", ON_NATIVE)
def test_native_scores_have_the_scorers_bits(language, native_case):
    assert_answers(language, native_case, ".so", 0)


@on_every_route
def test_the_clients_own_tests_pass(language, suffix, suite):
    ready = client(language)
    done = ready.run(*ready.test, GBDTLR_SUITE=suite, GBDTLR_SUFFIX=suffix)
    assert done.returncode == 0, done.stdout + done.stderr
    assert not re.search("--- SKIP|Skipped: [1-9]|Tests run: 0|[1-9] ignored|SKIPPED", done.stdout)


@on_every_route
def test_values_that_python_takes_alike_score_alike(language, suffix, suite):
    pairs = [
        ({"price": True, "count": False}, {"price": 1, "count": 0.0}),
        ({"user": 6.0}, {"user": 6}),
        ({"user": 2**64 - 2**53 - 1}, {"user": -(2**53) - 1}),
        ({"site": ""}, {"site": None}),
        ({"price": "", "count": "", "user": ""}, {"price": None, "count": None, "user": None}),
        ({"not in the model": [1, {}]}, {}),
    ]
    done = score(language, suite / f"new{suffix}", [RECORD | own for pair in pairs for own in pair])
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
@on_every_route
def test_a_wrong_type_is_an_error_that_names_line_and_field(language, suffix, suite, field, value):
    done = score(language, suite / f"old{suffix}", [RECORD, RECORD | {field: value}])
    assert (done.returncode, len(parsed(done.stdout))) == (2, 1)
    assert "line 2" in done.stderr
    assert f"'{field}' holds" in done.stderr


@on_every_route
def test_an_absent_field_is_an_error_unless_optional(language, suffix, suite):
    model, short = suite / f"new{suffix}", {k: v for k, v in RECORD.items() if k != "site"}
    message = score(language, model, [short]).stderr
    assert "'site' is absent" in message
    assert "GBDTLR_" not in message  # a name of the C interface alone
    records = [short, short | {"site": None}, RECORD]
    absent, null, given = parsed(score(language, model, records, "site").stdout)
    assert absent == null != given
    assert "no field 'sight'" in score(language, model, [], "sight").stderr


@pytest.mark.parametrize("library", LIBRARIES)
@on_every_route
def test_a_sparse_rows_entries_score_as_in_its_library(language, suffix, suite, library):
    trees, rows = hashed_booster(library)
    in_use = [f"x{at}" for at in trees.feature_importances_.nonzero()[0]]
    for optional in ([], in_use):  # which must not turn a 0 into a missing value
        done = score(language, suite / f"{library}{suffix}", entries(rows), *optional)
        found = [answer["prediction"][0] for answer in parsed(done.stdout)]
        assert_allclose(found, trees.predict_proba(rows)[:, 1], atol=1e-6, err_msg=done.stderr)


@pytest.mark.parametrize(
    ("name", "value"),
    [("7", 1), ("x07", 1), ("x+7", 1), ("x256", 1), ("x", 1), ("", 1), ("at", [7])],
)
@on_every_route
def test_a_name_that_is_no_column_of_a_sparse_row_is_an_error(language, suffix, suite, name, value):
    done = score(language, suite / f"lightgbm{suffix}", [{"x0": 1, "x255": 1}, {name: value}])
    assert (done.returncode, len(parsed(done.stdout))) == (2, 1)
    assert f"'{name}' is no column of the sparse rows, which have x0 to x255" in done.stderr


@pytest.mark.parametrize("language", ON_NATIVE)
@pytest.mark.parametrize("line", ["null", "[1]", "{", '{"price": 1} 2'])
def test_a_line_that_is_no_record_is_an_error(language, suite, line):
    done = score_text(language, suite / "old.so", line)
    assert (done.returncode, done.stdout) == (2, "")
    assert "line 1" in done.stderr


@pytest.mark.parametrize("language", ON_NATIVE)
def test_a_file_from_windows_scores_the_same(language, suite):
    line = json.dumps(RECORD)
    done = score_text(language, suite / "old.so", f"\ufeff{line}\r\n\r\n{line}")
    assert done.stdout == score(language, suite / "old.so", [RECORD, RECORD]).stdout != ""


@on_every_route
def test_a_lone_surrogate_is_unseen_or_refused_and_never_a_category(language, suffix, suite):
    sites = ["?", "\ufffd", "unseen", "\\ud800 😀", "\ud800"]
    done = score(language, suite / f"replacements{suffix}", [{"site": site} for site in sites])
    question_mark, replacement, unseen, whole, *lone = parsed(done.stdout)
    assert question_mark != unseen == whole != replacement
    assert lone == [unseen] or (not lone and done.returncode == 2 and "line 5" in done.stderr)


@pytest.mark.parametrize("language", ON_ONNX)
@pytest.mark.parametrize(
    ("name", "cause"),
    [("failing", "self-test"), ("foreign", "no gbdtlr metadata"), ("future", "upgrade")],
)
def test_an_unsound_graph_is_refused_with_the_cause(language, suite, name, cause):
    done = score(language, suite / f"{name}.onnx", [RECORD])
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


@pytest.mark.parametrize("language", ON_NATIVE)
@pytest.mark.parametrize(
    ("name", "cause", "is_loaded"),
    [
        ("truncated", "cut", False),
        ("altered", "altered", False),
        ("foreign", "no gbdtlr metadata", False),
        ("future", "upgrade", False),
        ("other_processor", "linux-aarch64", False),
        ("mislabelled", "", True),
        ("miscounted", "outputs|scores", True),
        ("failing", "self-test", True),
    ],
)
def test_an_unsound_library_is_refused_with_the_cause_and_if_it_can_be_before_loading(
    language, suite, tmp_path, name, cause, is_loaded
):
    model = shutil.copy(suite / f"{name}.so", tmp_path / "model")
    done = score(language, model, [RECORD], LD_DEBUG="files", LD_DEBUG_OUTPUT=tmp_path / "loads")
    assert (done.returncode, done.stdout) == (2, "")
    assert re.search(cause, done.stderr.replace(str(model), ""))
    loads = "".join(log.read_text() for log in tmp_path.glob("loads.*"))
    assert bool(re.search(r"file=/proc/\w+/fd/", loads)) == is_loaded
    assert f"file={model}" not in loads
    assert "libonnxruntime" not in loads


@pytest.mark.parametrize(
    ("language", "remedy"),
    [("purego", "CGO_ENABLED=1"), ("rust", "to_native"), ("cpp", "to_native")],
)
def test_a_client_without_onnx_says_what_to_do_about_an_onnx_file(language, suite, remedy):
    done = score(language, suite / "old.onnx", [RECORD])
    assert (done.returncode, done.stdout) == (2, "")
    assert remedy in done.stderr
