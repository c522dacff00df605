import json
import sys

import numpy as np
import pytest

import gbdtlr_export as gx
from gbdtlr_export.cli import main
from tests.support.catboost_models import catboost, fitted, table, with_combinations
from tests.support.exactness import assert_exact

X, SIGNAL = table(400, 0)
NEW = table(200, 1, users=20)[0]


@pytest.fixture(scope="module")
def trees():
    return with_combinations()


def saved(trees, folder, kind):
    trees.save_model(str(path := folder / f"model.{kind}"), kind)
    return path


def edited(path, change):
    change(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))
    return path


@pytest.mark.parametrize("kind", ["cbm", "json"])
def test_a_file_gives_the_same_model_without_catboost(trees, tmp_path, monkeypatch, kind):
    path, expected = saved(trees, tmp_path, kind), gx.convert(trees, example=X, check=False)
    assert gx.verify(expected, path, NEW, exported=[]).ok
    monkeypatch.setitem(sys.modules, "catboost", None)
    assert gx.convert(path, example=X).id == expected.id
    with pytest.raises(gx.InputError, match="pip install catboost"):
        gx.verify(expected, path)


@pytest.mark.parametrize("kind", ["cbm", "json"])
def test_leaf_ids_are_those_of_the_loaded_file(tmp_path, kind):
    labels = np.digitize(SIGNAL, (0, 1))
    path = saved(fitted(X=X, y=labels, grow_policy="Lossguide", depth=5), tmp_path, kind)
    loaded = catboost.CatBoostClassifier().load_model(str(path), kind)
    for source in (path, loaded):
        scorer = gx.Scorer(gx.convert(source, example=X))
        np.testing.assert_array_equal(scorer.predict_leaves(NEW), loaded.calc_leaf_indexes(NEW))
        assert_exact(scorer.predict(NEW), loaded.predict_proba(NEW))


def test_counters_that_only_a_gpu_trains(trees, tmp_path):
    path = saved(trees, tmp_path, "json")
    text = path.read_text().replace('Counter\\"', 'FeatureFreq\\"')
    text = text.replace('"Counter"', '"FeatureFreq"').replace(
        'Borders\\"', 'FloatTargetMeanValue\\"'
    )
    path.write_text(text.replace('"Borders"', '"FloatTargetMeanValue"'))
    loaded = catboost.CatBoostClassifier().load_model(str(path), "json")
    model = gx.convert(loaded, example=X)
    names = {name.partition(":")[0] for each in model.tables for name in each.names}
    assert names == {"FeatureFreq", "FloatTargetMeanValue"}
    for each in (model, gx.convert(path, example=X)):
        assert_exact(gx.Scorer(each).predict(NEW), loaded.predict_proba(NEW)[:, 1])


def test_json_that_lost_a_table_is_refused(tmp_path):
    ways = ["Borders:TargetBorderCount=1", "Borders:TargetBorderCount=3"]
    trees = fitted("Regressor", X, SIGNAL, simple_ctr=ways, iterations=20)
    assert_exact(gx.Scorer(gx.convert(trees, example=X)).predict(NEW), trees.predict(NEW))
    with pytest.raises(gx.UnsupportedError, match="different target borders"):
        gx.convert(saved(trees, tmp_path, "json"), example=X)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.update(novelty=1),
        lambda model: model["features_info"]["ctrs"][0].update(ctr_type="novelty"),
        lambda model: model["oblivious_trees"][0]["splits"][0].update(split_type="novelty"),
        lambda model: model["model_info"]["params"]["loss_function"].update(type="novelty"),
        lambda model: model["features_info"].update(text_features=[{"feature_id": "novelty"}]),
    ],
)
def test_what_is_not_known_is_refused_by_name(trees, tmp_path, change):
    with pytest.raises(gx.UnsupportedError, match="novelty"):
        gx.convert(edited(saved(trees, tmp_path, "json"), change), example=X)


@pytest.mark.parametrize("kind", ["cbm", "json"])
def test_a_damaged_file_gives_a_model_or_a_clear_error(tmp_path, kind):
    trees = fitted(iterations=2, grow_policy="Depthwise" if kind == "cbm" else None)
    data, random = (path := saved(trees, tmp_path, kind)).read_bytes(), np.random.default_rng(0)
    for end in random.integers(100, len(data), 5):
        path.write_bytes(data[:end])
        with pytest.raises(gx.ModelError, match="Cannot read"):
            gx.convert(path, example=X)
    refused = 0
    for at in random.integers(1500, size=60):  # The rest is mostly the training parameters.
        at = at if kind == "json" or at % 2 else len(data) - 1 - at
        path.write_bytes(data[:at] + random.bytes(1) + data[at + 1 :])
        try:
            gx.convert(path, example=X)
        except gx.InputError:
            refused += 1
    assert refused


def test_the_command_line_takes_the_training_file(trees, tmp_path, capsys):
    X.assign(clicked=SIGNAL > 0).to_csv(tmp_path / "train.csv", index=False)
    source, out = saved(trees, tmp_path, "cbm"), tmp_path / "model.gbdtlr"
    command = ["convert", str(source), "--out", str(out)]
    assert main(command) != 0
    assert "--example" in capsys.readouterr().err
    assert main([*command, "--example", str(tmp_path / "train.csv")]) == 0
    assert_exact(gx.Scorer(gx.load(out)).predict(NEW), trees.predict_proba(NEW)[:, 1])


def test_the_native_library_takes_the_raw_categories(trees, tmp_path):
    pytest.importorskip("ziglang")
    model = gx.convert(trees, example=X, check=False)
    gx.to_native(model, tmp_path / "model.so")
    report = gx.verify(model, trees, NEW, exported=tmp_path / "model.so")
    assert report.ok
    assert [engine.name for engine in report.engines] == ["Scorer", "Native"]
