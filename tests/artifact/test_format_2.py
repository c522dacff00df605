"""Files of the second format. Every later release must pass this without touching them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gbdtlr_export as gx
from gbdtlr_export.artifact.migration import migrated
from gbdtlr_export.errors import ModelError
from gbdtlr_export.model import BoostedLeaves, Regression, identity
from tests.artifact import test_format_1
from tests.support.exactness import FLOAT32, SCORER
from tests.support.random_models import random_booster, random_model

FOLDER = Path(__file__).with_name("format_2")
TOLERANCES = test_format_1.TOLERANCES | {"keyed": SCORER, "isotonic": FLOAT32, "sigmoid": SCORER}


@pytest.mark.parametrize("name", TOLERANCES)
def test_a_sample_keeps_its_id_and_scores(name):
    test_format_1.assert_unchanged(FOLDER / name, TOLERANCES[name])


def test_the_samples_use_all_that_the_format_adds():
    keyed = gx.load(FOLDER / "keyed.gbdtlr")
    assert {part.groups is None for table in keyed.tables for part in table.parts} == {True, False}
    assert keyed.sections["counts"].tolist() == [0, 1, 2]
    assert gx.load(FOLDER / "multiclass.gbdtlr").regression.boosted
    calibration = gx.load(FOLDER / "isotonic.gbdtlr").calibration
    assert calibration.in_float32
    assert len(calibration.calibrators) == 2


def test_a_booster_has_the_id_of_its_matrix_and_migrates_back_from_it():
    model = random_booster(0, outputs=5)
    dense = replace(model, regression=model.regression.dense())
    assert dense.regression.weights.shape == (1 + model.forest.leaf_count, 5)
    again = migrated(dense, 1)
    assert model.id == dense.id == again.id
    assert np.array_equal(again.regression.boosted.outputs, model.regression.boosted.outputs)


def test_a_matrix_that_is_no_boosters_is_left_alone():
    booster = random_booster(0)
    weights = booster.regression.dense().weights.copy()
    weights[1, weights[1] == 0] = -0.0
    signed = replace(booster, regression=Regression(weights))
    for model in (signed, random_model(0, outputs=3, terms=False), random_model(0, outputs=3)):
        assert migrated(model, 1) is model


def test_a_booster_too_large_for_format_1_has_an_id_of_its_own(tmp_path, monkeypatch):
    small = random_booster(0).id
    monkeypatch.setattr(identity, "_MOST_FORMAT_1_WEIGHTS", 10)
    gx.save(model := random_booster(0), tmp_path / "m")
    assert gx.load(tmp_path / "m").id == model.id != small


@pytest.mark.parametrize(("output", "fault"), [(3, "serves no output"), (1, "two outputs")])
def test_each_tree_of_a_booster_serves_one_output(output, fault):
    model = random_booster(0)
    outputs = np.append(output, np.zeros(model.forest.leaf_count - 1, int))
    boosted = BoostedLeaves(model.regression.boosted.values, outputs)
    with pytest.raises(ModelError, match=fault):
        replace(model, regression=replace(model.regression, boosted=boosted))
