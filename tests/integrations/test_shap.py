"""The shap package's plots take our contributions."""

import runpy
from pathlib import Path

import pytest

import gbdtlr_export as gx
from tests.support.exactness import assert_exact

pytestmark = pytest.mark.integrations


def test_the_example_draws_its_plots(tmp_path, monkeypatch):
    pytest.importorskip("shap")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    made = runpy.run_path(str(Path(__file__).parents[2] / "examples/plots/shap_plots.py"))
    assert {path.stem for path in tmp_path.glob("*.png")} == {
        "bar",
        "beeswarm",
        "waterfall",
        "scatter",
    }
    totals = made["reasons"].base_values + made["reasons"].values.sum(axis=1)
    assert_exact(totals, gx.Scorer(made["model"]).predict_raw(made["rows"]))
