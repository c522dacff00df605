"""XGBoost's binary format, turned into JSON by XGBoost itself.

That runs in a child process, since a damaged file can crash XGBoost or exhaust the memory.
"""

import os
import subprocess
import sys

from gbdtlr_export.errors import ModelError
from gbdtlr_export.importers.xgboost import import_xgboost

_TO_JSON = """
import sys
data = bytearray(sys.stdin.buffer.read())
if sys.platform == "linux":
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    most = 2**30 + 40 * len(data)
    resource.setrlimit(resource.RLIMIT_DATA, (most if hard < 0 else min(most, hard), hard))
import xgboost
sys.stdout.buffer.write(xgboost.Booster(model_file=data).save_raw("json"))
"""


def to_json(data: bytes) -> bytes:
    import_xgboost()
    try:
        return subprocess.run(
            [sys.executable, "-P", "-c", _TO_JSON],
            input=data,
            capture_output=True,
            check=True,
            timeout=120 + len(data) / 1e6,
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        ).stdout
    except subprocess.SubprocessError as error:
        raise ModelError("XGBoost itself could not load it.") from error
