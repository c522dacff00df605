import json

import pytest
from sklearn.datasets import dump_svmlight_file

import gbdtlr_export as gx
from gbdtlr_export.cli import publishing
from gbdtlr_export.native import exporter
from gbdtlr_export.native.platforms import PLATFORMS, host_platform
from gbdtlr_export.native.seal import read_sealed, sealed, unsealed
from gbdtlr_export.synthetic import click_log
from tests.support.hashed import hashed_booster
from tests.support.random_models import random_model

OTHER = next(platform for platform in PLATFORMS if platform != host_platform())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gx.save(random_model(0), "ctr.gbdtlr")
    return tmp_path


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_export_verify_and_inspect(gbdtlr, folder):
    exported = gbdtlr("export", "ctr.gbdtlr", "--native", "ctr.so", "--onnx", "ctr.onnx")
    assert exported.out.endswith("to ctr.onnx, ctr.so and ctr.h.\n")
    assert names(folder) == ["ctr.gbdtlr", "ctr.h", "ctr.onnx", "ctr.so"]
    verified = gbdtlr("verify", "ctr.gbdtlr", "--native", "ctr.so", "--onnx", "ctr.onnx", "--json")
    engines = json.loads(verified.out)["engines"]
    assert [(each["name"], each["ok"]) for each in engines][1:] == [
        ("ONNX folded", True),
        ("Native", True),
    ]
    assert json.loads(gbdtlr("inspect", "ctr.so", "--json").out)["id"] == random_model(0).id
    assert host_platform().name in gbdtlr("inspect", "ctr.so").out

    gx.save(random_model(1), "other.gbdtlr")
    other = gbdtlr("verify", "other.gbdtlr", "--native", "ctr.so")
    assert (other.status, "NOT the same model" in other.out) == (1, True)
    gbdtlr("verify", "ctr.gbdtlr", "--native", "ctr.so", "--target", OTHER.name).refused("is for")
    gbdtlr("verify", "ctr.gbdtlr", "--native", "ctr.onnx").refused("not a native library")
    (folder / "cut.so").write_bytes((folder / "ctr.so").read_bytes()[:9000])
    gbdtlr("inspect", "cut.so").refused("cut short")
    gbdtlr("verify", "ctr.gbdtlr", "--native", "cut.so").refused("cut short")


@pytest.mark.parametrize(("library", "absent"), [("lightgbm", "0"), ("xgboost", "missing")])
def test_sparse_exports_are_written_verified_and_inspected(gbdtlr, library, absent):
    trees, rows = hashed_booster(library)
    gx.save(gx.convert(trees), "hashed.gbdtlr")
    dump_svmlight_file((rows > 0).astype(float), [0] * rows.shape[0], "rows.libsvm")
    files = ("hashed.gbdtlr", "--native", "hashed.so", "--onnx", "hashed.onnx")
    assert gbdtlr("export", *files, "--sparse").status == 0
    verified = gbdtlr("verify", *files, "--data", "rows.libsvm", "--first-index", 0, "--json")
    assert (verified.status, json.loads(verified.out)["data_rows"]) == (0, rows.shape[0])
    for file in ("hashed.so", "hashed.onnx"):
        assert f"rows of 256 columns; an absent one is {absent}" in gbdtlr("inspect", file).out
    gbdtlr("export", "ctr.gbdtlr", "--native", "ctr.so", "--sparse").refused("only numbers")


def test_train_and_refit_write_libraries(gbdtlr):
    table, clicks = click_log(400)
    table.to_pandas().assign(click=clicks).to_csv("log.csv", index=False)
    for command in (["train"], ["refit", "m"]):
        out = "m" * len(command)
        done = gbdtlr(*command, "log.csv", "--label", "click", "--out", out, "--native", "m.so")
        assert done.status == 0, done.err
        assert read_sealed("m.so")[1]["model_id"] == gx.load(out).id


def test_a_library_for_another_platform_is_checked_through_its_twin(gbdtlr, monkeypatch):
    build = exporter.build_library

    def relabelled(form, platform, name):  # spares this test a compile
        code, description = unsealed(build(form, host_platform(), name))
        return sealed(code, description | {"target": platform.name})

    monkeypatch.setattr(exporter, "build_library", relabelled)
    done = gbdtlr("export", "ctr.gbdtlr", "--native", "ctr.so", "--target", OTHER.name)
    assert (done.status, "its twin" in done.out, "Native" in done.out) == (0, True, True)
    assert OTHER.name in gbdtlr("inspect", "ctr.so").out
    verified = gbdtlr("verify", "ctr.gbdtlr", "--native", "ctr.so")
    assert (verified.status, "could not be checked" in verified.out) == (1, True)


def test_a_library_that_fails_its_check_is_not_written(gbdtlr, folder, monkeypatch):
    write = publishing.write_library
    monkeypatch.setattr(
        publishing,
        "write_library",
        lambda _, *rest, **named: write(random_model(1), *rest, **named),
    )
    assert gbdtlr("export", "ctr.gbdtlr", "--native", "ctr.so").status == 1
    assert names(folder) == ["ctr.gbdtlr"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "Nothing to write"),
        ("--onnx a --target linux-aarch64", "Add --native"),
        ("--native a.so --dtype float32", "--dtype is for an ONNX graph"),
        ("--native ctr.gbdtlr", "it is the input"),
        ("--native a.so --onnx a.h", "two outputs"),
    ],
)
def test_flags_that_make_no_sense_are_refused(gbdtlr, folder, flags, cause):
    gbdtlr("export", "ctr.gbdtlr", *flags.split()).refused(cause)
    assert names(folder) == ["ctr.gbdtlr"]
