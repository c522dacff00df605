"""Libraries and programs that only some tests need."""

import os
import shutil
from importlib.util import find_spec

import pytest


def require_installed(*, modules=(), programs=(), forbidden_by="GBDTLR_REQUIRE_RUNTIMES"):
    """Skip the test where one of these is absent, unless that is forbidden."""
    absent = [name for name in modules if not find_spec(name)]
    absent += [name for name in programs if not shutil.which(name)]
    if absent:
        give_up = pytest.fail if os.environ.get(forbidden_by) else pytest.skip
        give_up(f"needs {', '.join(absent)}")
