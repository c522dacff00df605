import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("command", "unneeded"),
    [
        ("inspect", {"numba", "onnx", "duckdb", "pyarrow"}),
        ("score", {"onnx", "duckdb", "pandas", "sklearn"}),
        ("convert", {"onnx", "duckdb", "pyarrow"}),
    ],
)
def test_a_command_starts_without_libraries_that_it_may_not_need(command, unneeded):
    code = f"import sys, gbdtlr_export.cli.commands.{command}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not unneeded.intersection(loaded)
