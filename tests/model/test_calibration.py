"""A calibrated model means the same to the reference evaluator, every back end and a file."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gbdtlr_export as gx
from gbdtlr_export import artifact
from gbdtlr_export.errors import ModelError, UnsupportedError
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.model import Curve, Regression, reference
from gbdtlr_export.model.pruning import pruned
from gbdtlr_export.onnx_export import running
from gbdtlr_export.scoring import program_builder
from tests.native.test_scores import assert_all_ways_agree
from tests.support.exactness import ONNX, assert_exact
from tests.support.native import Caller
from tests.support.plans import PLANS
from tests.support.random_models import calibrated, edge_rows, random_booster, random_model


def bare(outputs=1, **options):
    return random_model(1, outputs=outputs, terms=False, tables=False, **options)


def booster():
    return random_booster(2, trees=14, tables=False)


MODELS = {
    "terms": lambda: calibrated(random_model(0)),
    "smooth": lambda: calibrated(bare(), "sigmoid", "sigmoid"),
    "smooth classes": lambda: calibrated(bare(3), "sigmoid", "softmax", 2),
    "logits": lambda: calibrated(bare(3), "sigmoid of the logit", "softmax", 2),
    "clipped logits": lambda: calibrated(random_model(0), "sigmoid of the logit"),
    "classes": lambda: calibrated(booster()),
    "averaged": lambda: calibrated(bare(3), count=3),
    "large trees": lambda: calibrated(bare(leaves=300, trees=2), count=4),
    "float32": lambda: calibrated(bare(), link="sigmoid", in_float32=True),
    "float32 classes": lambda: calibrated(booster(), link="softmax", count=2, in_float32=True),
}


@pytest.mark.parametrize("name", MODELS)
def test_kernels_graphs_and_files_agree(name, monkeypatch, tmp_path):
    model = MODELS[name]()
    rows = edge_rows(model, 600)
    data, expected = Encoder(model.schema).decode(rows), reference.predict(model, rows)
    assert len(np.unique(expected)) > 10
    first = gx.Scorer(model).predict_encoded(rows)
    assert_exact(first, expected)
    for plan in PLANS.values():
        monkeypatch.setattr(program_builder, "plan_for", lambda *_, plan=plan: plan)
        scorer = gx.Scorer(model)
        assert_array_equal(scorer.predict_encoded(rows), first)
        assert_exact(scorer.predict_encoded(rows, "raw"), reference.predict_raw(model, rows))
    one = scorer.predict_one({name: values[0] for name, values in data.items()})
    assert_array_equal(np.ravel(one), first[0])

    session = running.open_session(gx.to_onnx(model))
    assert_exact(running.run_onnx(session, data)["prediction"], expected, ONNX)
    assert running.run_self_test(session)

    gx.save(model, tmp_path / "m")
    assert gx.load(tmp_path / "m").id == model.id
    assert artifact.load_and_test(tmp_path / "m")[1]


def with_points(model, points, **changes):
    first = replace(model.calibration.calibrators[0], curves=(Curve(points),), **changes)
    return replace(model, calibration=replace(model.calibration, calibrators=(first,)))


def test_a_native_library_calibrates_the_raw_scores_that_it_gives(tmp_path):
    assert_all_ways_agree(Caller(MODELS["terms"](), tmp_path), 200)


def test_a_native_self_test_does_not_rest_on_the_last_bit_of_exp(tmp_path):
    model = calibrated(bare(), link="sigmoid")
    landed = np.unique(reference.responses(model, model.calibration, edge_rows(model)))
    x = np.ravel(landed[:, None] + [-1e-11, 1e-11])
    y = np.linspace(0, 1, len(landed) + 1).repeat(2)[1:-1]
    assert Caller(with_points(model, np.c_[x, y]), tmp_path).library.passes_self_test()


def test_pruning_leaves_each_calibrator_its_own_trees():
    model = calibrated(bare(), count=3)
    weights = model.regression.weights.copy()
    weights[1 : 1 + model.forest.leaf_offsets[2]] = 0
    model, rows = replace(model, regression=Regression(weights)), edge_rows(model)
    assert pruned(model).forest.tree_count == model.forest.tree_count - 2
    assert_array_equal(reference.predict(pruned(model), rows), reference.predict(model, rows))


def test_the_curves_are_part_of_the_id():
    model = calibrated(bare())
    assert with_points(model, [[0, 0.25]]).id != with_points(model, [[0, 0.5]]).id


@pytest.mark.parametrize(
    ("points", "changes", "fault"),
    [
        (np.empty((0, 2)), {}, "no points"),
        ([[np.nan, 0]], {}, "NaN"),
        ([[1, 0], [1, 1]], {}, "does not rise"),
        ([[0, 1], [1, 0]], {}, "does not rise"),
        ([[0, 0], [1, 2]], {}, "does not rise"),
        ([[0, 0], [5e-324, 1]], {}, "too steep"),
        ([[0, 0]], {"trees": 7}, "do not cover its trees"),
        ([[0, 0]], {"bias": [9]}, "not the sum"),
        ([[0, 0]], {"bias": [0, 0]}, "a curve per output"),
        ([[0, 0]], {"divisor": 0}, "divisor"),
    ],
)
def test_a_malformed_calibration_is_refused(points, changes, fault):
    with pytest.raises(ModelError, match=fault):
        with_points(calibrated(bare()), points, **changes)


def test_a_calibration_and_its_link_come_together():
    model = calibrated(bare())
    for changes in ({"link": "sigmoid"}, {"link_scale": 2}, {"calibration": None}):
        with pytest.raises(ModelError, match="link"):
            replace(model, **changes)
    with pytest.raises(ModelError, match="terms have no calibrator"):
        calibrated(random_model(0), count=2)
    with pytest.raises(UnsupportedError, match="do not follow from raw"):
        reference.apply_link(model, np.zeros((1, 1)))
