"""The kernels on an emulated Arm processor give this processor's bits."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gbdtlr_export.scoring import engine, program_builder
from gbdtlr_export.scoring.program.jobs import LEAVES, PREDICTION, RAW
from tests.support import aarch64
from tests.support.external import require_installed
from tests.support.plans import PLANS
from tests.support.random_models import edge_rows, random_model

pytestmark = pytest.mark.emulated


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    tools = aarch64.COMPILER, aarch64.EMULATOR
    require_installed(programs=tools, forbidden_by="GBDTLR_REQUIRE_QEMU")
    return aarch64.build(tmp_path_factory.mktemp("aarch64"))


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize(
    ("leaves", "outputs", "link", "categories"),
    [(12, 1, "sigmoid", 40), (64, 3, "softmax", 3000), (700, 1, "exp", 7)],
)
def test_the_bits_are_the_same(program, monkeypatch, plan, leaves, outputs, link, categories):
    model = random_model(
        0, trees=20, leaves=leaves, outputs=outputs, link=link, categories=categories
    )
    monkeypatch.setattr(program_builder, "plan_for", lambda *_: PLANS[plan])
    here = engine.Engine.of_model(model)
    rows = edge_rows(model, 613)  # a wide block and a narrow one
    for wanted in (PREDICTION, RAW):
        expected = np.empty((len(rows), outputs))
        here.fill(rows, wanted, expected)
        found = aarch64.run(program, here, rows, wanted)
        assert_array_equal(found.view(np.int64), expected.view(np.int64))

    count = model.forest.leaf_count
    expected = np.empty((len(rows), 20), np.int32)
    here.fill(rows, LEAVES, expected, np.arange(count, dtype=np.int32))
    assert_array_equal(aarch64.run(program, here, rows, LEAVES, count), expected)
