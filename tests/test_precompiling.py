"""After `compile_kernels`, no other process compiles anything."""

import json
import re
import subprocess
import sys
from pathlib import Path

import gbdtlr_export as gx
from tests.support.random_models import random_model

PACKAGE = Path(gx.__file__).parent
IMAGE_BUILD = """
import json, gbdtlr_export as gx
from gbdtlr_export.jit import Kernel
gx.compile_kernels()
print(json.dumps([k.function.__module__ for k in Kernel.defined if "_entry_point" in vars(k)]))
"""
SERVICE = """
import sys, numba.core.event, gbdtlr_export as gx
with numba.core.event.install_recorder("numba:run_pass") as compiler:
    for path in sys.argv[1:]:
        scorer = gx.Scorer(model := gx.load(path))
        rows = [dict.fromkeys(model.feature_names)] * 600
        scorer.predict(rows), scorer.predict_one(rows[0]), scorer.predict_leaves(rows)
        scorer.predict_contributions(rows), scorer.predict_contributions(rows[:1])
    gx.refit(model, rows[:2], model.classes)
print(len(compiler.buffer))
"""


def run(script, *arguments):
    return json.loads(subprocess.check_output([sys.executable, "-c", script, *arguments]))


def test_every_kernel_is_compiled_for_any_model(tmp_path):
    defining = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        for path in PACKAGE.rglob("*.py")
        if re.search(r"^@kernel\(", path.read_text("utf-8"), re.MULTILINE)
    }
    assert len(defining) > 5
    assert defining <= set(run(IMAGE_BUILD))
    models = random_model(0, outputs=3, tables=False), random_model(1)
    for at, model in enumerate(models):
        gx.save(model, tmp_path / str(at))
    assert run(SERVICE, tmp_path / "0", tmp_path / "1") == 0
