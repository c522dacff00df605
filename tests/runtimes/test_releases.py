"""The same suite on the ONNX Runtime releases that production has."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.clients import onnxruntime_release
from tests.support.exactness import ONNX, assert_exact

pytestmark = pytest.mark.runtimes

_RUN = """
import json, pickle, sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1] + ".onnx", providers=["CPUExecutionProvider"])
feed = pickle.load(open(sys.argv[1] + ".feed", "rb"))
outputs = session.run(None, {name: numpy.array(*array) for name, array in feed.items()})
found = {known.name: array.tolist() for known, array in zip(session.get_outputs(), outputs)}
print(json.dumps({"release": onnxruntime.__version__, **found}))
"""


@pytest.mark.parametrize("release", ["1.17.3", "1.21.0", "1.22.0", "newest"])
def test_scores_and_leaves_are_pythons(release, case):
    command = [onnxruntime_release(release), "-I", "-c", _RUN, case]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert release in (found["release"], "newest")
    expected = list(map(json.loads, Path(f"{case}.expected.jsonl").read_text().splitlines()))
    for output in ("prediction", "raw"):
        assert_exact(found[output], [row[output] for row in expected], ONNX)
    if "leaves" in found:
        np.testing.assert_array_equal(found["leaves"], np.load(f"{case}.leaves.npy"))
