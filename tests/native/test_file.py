"""What `to_native` writes, how a library describes itself, and how `verify` holds it to account."""

import ctypes
import hashlib
import json
import re
from dataclasses import replace

import lightgbm
import numpy as np
import pytest

import gbdtlr_export as gx
from gbdtlr_export.model import Column, reference
from gbdtlr_export.native import contents, interface, linker
from gbdtlr_export.native.seal import read_sealed, sealed, unsealed
from gbdtlr_export.parity import check_back_ends
from tests.support.native import Caller
from tests.support.random_models import random_model


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    path = tmp_path_factory.mktemp("native") / "ctr.so"
    gx.to_native(random_model(0), path)
    return path.read_bytes()


def test_the_same_model_gives_the_same_file_and_a_header_beside_it(tmp_path, content):
    for name in ("ctr.so", "ctr.so", '-点 "v2";.1.so'):
        gx.to_native(random_model(0), tmp_path / name)
    assert sorted(path.name for path in tmp_path.glob("*.h")) == ['-点 "v2";.1.h', "ctr.h"]
    assert (tmp_path / "ctr.so").read_bytes() == content
    assert "gbdtlr_score_candidates" in (tmp_path / "ctr.h").read_text()


def test_the_seal_is_as_documented(content):
    assert content[-8:] == b"GBDTLRSO"
    assert content[-40:-8] == hashlib.sha256(content[:-40]).digest()
    description = json.loads(content[-48 - int.from_bytes(content[-48:-40], "little") : -48])
    assert (description["abi"], description["model_id"]) == (1, random_model(0).id)
    assert description["columns"][1] == {"name": "site", "kind": "string"}


def test_the_header_has_the_constants_that_the_kernels_were_built_with():
    in_header = dict(re.findall(r"GBDTLR_(\w+)(?: =)? (\d+)", linker.HEADER.read_text()))
    ours = vars(interface) | {"MISSING": interface.MISSING_VALUE}
    ours |= {kind.upper(): number for kind, number in contents.KINDS.items()}
    assert len(in_header) == 20
    assert {name: str(ours[name]) for name in in_header} == in_header


def test_a_library_describes_itself(tmp_path):
    model = replace(random_model(1, outputs=3), classes=("低", 'say "hi"', ""))
    caller = Caller(model, tmp_path)
    functions = caller.library.functions

    def words(address, count):
        return list((ctypes.c_int64 * count).from_address(address))

    def text(address):
        return ctypes.string_at(address).decode()

    functions.gbdtlr_describe.restype = functions.gbdtlr_position.restype = ctypes.c_int64
    id_, link, outputs, width, fields, count, classes = words(functions.gbdtlr_describe(), 7)
    assert (text(id_), text(link), outputs) == (model.id, "softmax", 3)
    assert tuple(map(text, words(fields, 2 * width)[::2])) == model.feature_names
    assert words(fields, 2 * width)[1::2] == [0, 1, 0, 2, 0, 0]
    assert tuple(map(text, words(classes, count))) == model.classes
    assert [functions.gbdtlr_position(name) for name in (b"user", b"use", None)] == [3, -1, -1]
    assert functions.gbdtlr_abi() == 1


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content: content[: len(content) // 2], "cut short"),
        (lambda content: content[:-1], "cut short"),
        (lambda content: content[:5000] + bytes([content[5000] ^ 1]) + content[5001:], "altered"),
        (
            lambda content: sealed(unsealed(content)[0], unsealed(content)[1] | {"abi": 2}),
            "Upgrade",
        ),
    ],
)
def test_an_unsound_library_is_refused_before_it_is_loaded(tmp_path, content, spoil, cause):
    (tmp_path / "ctr.so").write_bytes(spoil(content))
    with pytest.raises(gx.ModelError, match=cause):
        check_back_ends(random_model(0), exported=tmp_path / "ctr.so")


def test_verify_holds_a_library_against_the_source(tmp_path):
    X = np.random.default_rng(0).normal(size=(300, 3))
    booster = lightgbm.LGBMRegressor(n_estimators=5, verbose=-1).fit(X, X[:, 0])
    model, path = gx.convert(booster), tmp_path / "ctr.so"
    gx.to_native(model, path)
    report = gx.verify(model, booster, X, exported=[path, gx.to_onnx(model)])
    assert report.ok
    assert [engine.name for engine in report.engines] == ["Scorer", "Native", "ONNX folded"]
    assert report.engines[1].rows == report.probe_rows + 300

    gx.to_native(random_model(0), path)
    assert "native library holds another model" in str(gx.verify(model, booster, exported=path))

    other = gx.convert(booster.__class__(n_estimators=4, verbose=-1).fit(X, X[:, 0]))
    gx.to_native(other, path)
    code, description = read_sealed(path)
    path.write_bytes(sealed(code, description | {"model_id": model.id}))
    report = gx.verify(model, booster, exported=path)
    assert [engine.ok for engine in report.engines] == [True, False]

    path.write_bytes(sealed(code, description | {"model_id": model.id, "target": "linux-mips"}))
    report = gx.verify(model, booster, exported=path)
    assert not report.ok
    assert "is for linux-mips, so it cannot run here" in str(report)


@pytest.mark.parametrize("result", ["predict_raw", "apply_link"])
@pytest.mark.parametrize("row", [0, -1])
def test_the_self_test_notices_one_wrong_score(tmp_path, monkeypatch, result, row):
    right = getattr(reference, result)

    def nudged(*arguments):
        scores = right(*arguments)
        scores[row, -1] += 1e-10
        return scores

    with monkeypatch.context() as patch:
        patch.setattr(reference, result, nudged)
        gx.to_native(random_model(1, outputs=3), tmp_path / "ctr.so")
    report = check_back_ends(random_model(1, outputs=3), exported=tmp_path / "ctr.so")
    assert report.problems == ("The native library fails its self-test.",)


def test_bad_arguments_are_refused_and_nothing_is_lost(tmp_path, monkeypatch):
    (tmp_path / "mine.h").write_text("int mine;")
    model = random_model(0)
    columns = (*model.schema.columns[:-1], Column("a\0b"))
    with_nul = replace(model, schema=replace(model.schema, columns=columns))
    for arguments, options, cause in [
        ((model, tmp_path / "mine.so"), {}, "mine.h is some other file"),
        ((model, tmp_path / "ctr.h"), {}, "such as ctr.so"),
        ((model, tmp_path / "absent" / "ctr.so"), {}, "folder does not exist"),
        ((model, tmp_path / "ctr.so"), {"target": "windows"}, "'linux-x86_64' or 'linux-aarch64'"),
        ((with_nul, tmp_path / "ctr.so"), {}, "C cannot spell"),
        (("ctr.gbdtlr", tmp_path / "ctr.so"), {}, "Expected a Model"),
    ]:
        with pytest.raises(gx.InputError, match=cause):
            gx.to_native(*arguments, **options)
    monkeypatch.setattr(linker, "find_spec", lambda _: None)
    with pytest.raises(gx.InputError, match="`native` extra"):
        gx.to_native(model, tmp_path / "ctr.so")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["int mine;"]


def test_building_needs_no_program_on_the_path(tmp_path, monkeypatch, content):
    monkeypatch.setenv("PATH", "")
    gx.to_native(random_model(0), tmp_path / "ctr.so")
    assert (tmp_path / "ctr.so").read_bytes() == content
