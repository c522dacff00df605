"""Files that the first release wrote. Every later one must pass this without touching them."""

import json
from pathlib import Path

import pytest

import gbdtlr_export as gx
from gbdtlr_export.artifact import load_and_test
from tests.support.exactness import FLOAT32, SCORER, assert_exact

FOLDER = Path(__file__).with_name("format_1")
# XGBoost, which scored the multiclass sample, computes in float32.
TOLERANCES = dict.fromkeys(["hybrid", "coded", "counts", "regression"], SCORER)
TOLERANCES["multiclass"] = FLOAT32


def assert_unchanged(sample, tolerance):
    expected = json.loads(sample.with_suffix(".json").read_text())
    model, passes_self_test = load_and_test(sample.with_suffix(".gbdtlr"))
    assert model.id == expected["id"]
    assert_exact(gx.Scorer(model).predict(expected["rows"]), expected["scores"], tolerance)
    assert passes_self_test


@pytest.mark.parametrize("name", TOLERANCES)
def test_a_sample_keeps_its_id_and_the_training_librarys_scores(name):
    assert_unchanged(FOLDER / name, TOLERANCES[name])


def test_a_boosters_leaves_come_back_by_their_class_and_keep_the_id_when_saved_anew(tmp_path):
    old = gx.load(FOLDER / "multiclass.gbdtlr")
    assert old.regression.boosted.outputs[old.forest.leaf_offsets[:-1]].tolist() == [0, 1, 2] * 2
    gx.save(old, tmp_path / "m")
    assert gx.load(tmp_path / "m").id == json.loads((FOLDER / "multiclass.json").read_text())["id"]


def test_the_samples_use_every_part_of_the_format():
    models = {name: gx.load(FOLDER / f"{name}.gbdtlr") for name in TOLERANCES}
    hybrid, coded = models["hybrid"], models["coded"]
    assert {model.link for model in models.values()} == {"identity", "sigmoid", "softmax", "exp"}
    assert {column.kind for column in hybrid.schema.columns} == {"numeric", "string", "integer"}
    features = hybrid.forest.features + coded.forest.features
    assert {feature.rule for feature in features} == {"number", "vocabulary", "intervals"}
    assert any(len(feature.missing) for feature in features)
    assert hybrid.regression.category_weights[0].any()
    assert hybrid.regression.numeric_weights.any()
    assert hybrid.regression.gradient_squares.any()
    assert hybrid.forest.gains.any()
    assert hybrid.forest.leaf_counts.any()
    assert hybrid.extra_trees > 0
    assert hybrid.metadata.keys() == {"libraries", "parameters", "metrics", "tags"}
    assert (hybrid.classes, coded.classes) == (("no", "yes"), (False, True))
    assert (hybrid.schema.named, coded.schema.named) == (True, False)
    assert (coded.parent_id, coded.link_scale) == (hybrid.id, 1.5)
    assert models["multiclass"].schema.absent_is_missing
