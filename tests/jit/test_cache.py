"""Each test runs a copy of the package's compiler, with a tiny kernel, in new processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gbdtlr_export

KERNEL = """
import numpy as np
from gbdtlr_export.jit import kernel, reads
from gbdtlr_export.jit.memory import lowest_bit, word_at

@kernel(reads(np.uint8))
def probe(values):
    return lowest_bit(word_at(values, 0))
"""
SCRIPT = """
import numpy as np
from gbdtlr_export.tiny.probe import probe
print(probe(np.full({size}, 4, np.uint8)), len(probe._dispatcher.stats.cache_hits))
"""


@pytest.fixture
def package(tmp_path):
    copy = tmp_path / "gbdtlr_export"
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(gbdtlr_export.__file__).parent, copy, ignore=skipped)
    (copy / "tiny").mkdir()
    (copy / "tiny/probe.py").write_text(KERNEL)
    return copy


def run(package, size=8, **variables):
    """The kernel's answer and whether it came from the cache, or the last line of an error."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA")} | variables
    command = [sys.executable, "-B", "-c", SCRIPT.format(size=size)]
    done = subprocess.run(
        command, cwd=package.parent, env=environment, capture_output=True, text=True
    )
    return (done.stdout or done.stderr).splitlines()[-1]


def test_a_damaged_or_outdated_file_costs_a_compile(package):
    assert [run(package), run(package)] == ["2 0", "2 1"]
    (stored,) = package.rglob("*.nbc")
    content = bytearray(stored.read_bytes())
    content[len(content) // 2] ^= 1
    stored.write_bytes(content)
    assert [run(package), run(package)] == ["2 0", "2 1"]

    intrinsics = package / "jit/memory.py"
    intrinsics.write_text(intrinsics.read_text().replace("cttz", "ctlz"))
    assert run(package) == "5 0"


def test_no_folder_to_write_to_costs_a_compile(package):
    blocked = package / "tiny/__pycache__"
    blocked.touch()  # unlike permissions, a file in the way stops root too
    assert run(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == "2 0"


def test_bounds_checking_covers_wide_loads_and_is_cached_apart(package):
    assert run(package) == "2 0"
    assert run(package, size=7, NUMBA_BOUNDSCHECK="1").startswith("IndexError")
