"""A C program's calls: under valgrind, through many reloads, and on emulated processors."""

import re
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gbdtlr_export as gx
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.scoring import program_builder
from tests.support import aarch64
from tests.support.external import require_installed
from tests.support.native import build_driver, records_of, run_driver
from tests.support.plans import PLANS
from tests.support.random_models import edge_rows, random_model

pytestmark = pytest.mark.emulated

VALGRIND = ["valgrind", "-q", "--error-exitcode=1", "--leak-check=full", "--partial-loads-ok=no"]


def need(*programs):
    require_installed(programs=programs, forbidden_by="GBDTLR_REQUIRE_QEMU")


def kernels_that_gave_scorers_bits(folder, model, runner=(), reloads=0, target=None):
    compiler = aarch64.COMPILER if target else "cc"
    need(compiler, *runner[:1])
    gx.to_native(model, folder / "ctr.so", target=target)
    driver = build_driver(folder / "ctr.h", folder / "driver", compiler)
    columns, scorer = Encoder(model.schema).decode(edge_rows(model, 613)), gx.Scorer(model)
    command = [*runner, driver, folder / "ctr.so", reloads]
    kernels, found = run_driver(command, records_of(columns), model.outputs)
    expected = np.array([scorer.predict(columns), scorer.predict_raw(columns)] * 3)
    assert_array_equal(found.ravel().view(np.int64), expected.ravel().view(np.int64))
    return kernels


@pytest.fixture(params=PLANS)
def model(request, monkeypatch):
    monkeypatch.setattr(program_builder, "plan_for", lambda *_: PLANS[request.param])
    return random_model(1, trees=20, leaves=40, outputs=3, tables=True)


def test_valgrind_finds_nothing(tmp_path, model):
    assert kernels_that_gave_scorers_bits(tmp_path, model, VALGRIND, reloads=3) != "AVX-512"


def test_a_library_for_arm_gives_the_same_bits(tmp_path, model):
    runner = [aarch64.EMULATOR, "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"]
    assert kernels_that_gave_scorers_bits(tmp_path, model, runner, 0, "linux-aarch64") == "NEON"


@pytest.mark.parametrize(
    ("processor", "kernels"),
    [
        ("Opteron_G1", "SSE2"),
        ("IvyBridge", "SSE2"),
        ("Haswell,-xsave", "SSE2"),
        ("Haswell,-bmi2", "SSE2"),
        ("Haswell", "AVX2"),
    ],
)
def test_one_file_picks_the_kernels_that_a_processor_runs(tmp_path, processor, kernels):
    runner = ["qemu-x86_64", "-cpu", processor]
    assert (
        kernels_that_gave_scorers_bits(tmp_path, random_model(0, trees=40, tables=True), runner)
        == kernels
    )


def test_a_thousand_reloads_leave_the_process_no_larger(tmp_path):
    kernels_that_gave_scorers_bits(tmp_path, random_model(0), reloads=1000)


@pytest.mark.parametrize("target", ["linux-x86_64", "linux-aarch64"])
def test_it_takes_from_libc_nothing_that_allocates_or_starts_a_thread(tmp_path, target):
    need("readelf")
    gx.to_native(random_model(0), tmp_path / "ctr.so", target=target)
    listing = subprocess.check_output(
        ["readelf", "-dW", "--dyn-syms", tmp_path / "ctr.so"], text=True
    )
    needed = set(re.findall(r"UND (\w+)", listing))
    assert {"snprintf", "strcmp"} <= needed <= {"snprintf", "strcmp", "memset", "memcpy", "memmove"}
    assert re.findall(r"NEEDED.*\[(.*)\]", listing) == ["libc.so.6"]


def test_two_libraries_of_a_program_each_get_the_model_that_they_link(tmp_path):
    need("cc")

    def compile_(name, source, *flags):
        (tmp_path / "source.c").write_text(source)
        command = ["cc", "source.c", "-o", name, "-L.", f"-Wl,-rpath,{tmp_path}", *flags]
        subprocess.run(command, cwd=tmp_path, check=True)

    for seed, name in enumerate(("ctr", "cvr")):
        gx.to_native(random_model(seed), tmp_path / f"{name}.so")
        source = (
            f'#include "{name}.h"\nconst char *{name}(void) {{ return gbdtlr_describe()->id; }}'
        )
        compile_(f"lib{name}_user.so", source, "-shared", "-fPIC", f"-l:{name}.so")
    main = "#include <stdio.h>\nchar *ctr(), *cvr(); int main() { puts(ctr()); puts(cvr()); }"
    compile_("program", main, "-lctr_user", "-lcvr_user")
    gx.to_native(random_model(2), tmp_path / "cvr.so")  # a new version needs no new build
    ids = subprocess.check_output([tmp_path / "program"], text=True).split()
    assert ids == [random_model(0).id, random_model(2).id]
