"""What is saved comes back, in the same bytes, and a failed save loses nothing."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import gbdtlr_export as gx
from gbdtlr_export.artifact import container, load_and_test
from gbdtlr_export.model import Column, ForestBuilder, Model, Regression, Schema, Tree, reference
from tests.support.random_models import edge_rows, random_model

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")


def run_python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def constant_model(*columns):
    builder = ForestBuilder()
    builder.add_tree(Tree([-1], [-1], 0, 0.0, False, leaf_ids=0))
    return Model(Schema(columns), builder.build(), Regression([[1.0], [2.0]]), "identity")


@pytest.mark.parametrize(
    "options",
    [{}, {"outputs": 3}, {"link": "exp"}, {"link": "identity", "terms": False}, {"leaves": 1}],
    ids=str,
)
def test_a_loaded_model_scores_as_the_saved_one(tmp_path, options):
    model = random_model(0, **options)
    gx.save(model, tmp_path / "m")
    loaded = gx.load(tmp_path / "m")
    rows = edge_rows(model)
    assert loaded.id == model.id
    assert loaded.schema == model.schema
    assert np.array_equal(reference.predict(loaded, rows), reference.predict(model, rows))
    assert load_and_test(tmp_path / "m")[1]


def test_all_that_is_outside_the_id_comes_back(tmp_path):
    model = random_model(1)
    squares = np.abs(model.regression.weights)
    model = replace(
        model,
        regression=replace(model.regression, gradient_squares=squares),
        metadata={"tags": {"所有者": 'a "b"\n'}, "metrics": {"loss": 0.1 + 0.2}},
        parent_id=random_model(2).id,
    )
    gx.save(model, tmp_path / "m")
    loaded = gx.load(str(tmp_path / "m"))
    assert (loaded.metadata, loaded.parent_id) == (model.metadata, model.parent_id)
    assert np.array_equal(loaded.regression.gradient_squares, squares)
    assert np.array_equal(loaded.forest.gains, model.forest.gains)
    assert np.array_equal(loaded.forest.leaf_counts, model.forest.leaf_counts)


@pytest.mark.parametrize("classes", [(False, True), (0.0, 1.0), (-1, 2**63), ("否", "1")])
def test_class_labels_keep_their_types(tmp_path, classes):
    gx.save(replace(random_model(0), classes=classes), tmp_path / "m")
    assert repr(gx.load(tmp_path / "m").classes) == repr(classes)


def test_odd_names_and_categories_come_back(tmp_path):
    model = constant_model(
        Column("", "string", ("", "\0", "a\0", " a", "😀", "\n")),
        Column('"\\\n点', "integer", (-(2**63), 2**63 - 1, 0)),
        Column("none", "string"),
        Column("last", "string", ("",)),
    )
    gx.save(model, tmp_path / "m")
    assert gx.load(tmp_path / "m").schema == model.schema
    assert load_and_test(tmp_path / "m")[1]


def test_tags_join_the_models_own_and_leave_the_id_alone(tmp_path):
    model = replace(random_model(0), metadata={"tags": {"team": "ads", "day": "1"}})
    gx.save(model, tmp_path / "m", tags={"day": "2"})
    loaded = gx.load(tmp_path / "m")
    assert loaded.metadata["tags"] == {"team": "ads", "day": "2"}
    assert loaded.id == model.id
    assert model.metadata["tags"]["day"] == "1"


def test_equal_models_give_equal_bytes(tmp_path):
    gx.save(random_model(0), tmp_path / "a", tags={"x": "1", "y": "2"})
    gx.save(random_model(0), tmp_path / "b", tags={"y": "2", "x": "1"})
    script = "import sys, gbdtlr_export as gx; gx.save(gx.load(sys.argv[1]), sys.argv[2])"
    assert run_python(script, tmp_path / "a", tmp_path / "c").returncode == 0
    assert len({(tmp_path / name).read_bytes() for name in "abc"}) == 1


def test_a_saved_file_has_ordinary_permissions(tmp_path):
    gx.save(random_model(0), tmp_path / "m")
    (tmp_path / "ordinary").touch()
    assert (tmp_path / "m").stat().st_mode == (tmp_path / "ordinary").stat().st_mode


def test_loading_imports_only_numpy_and_safetensors(tmp_path):
    gx.save(random_model(0), tmp_path / "m")
    script = """if True:
        import sys
        before = set(sys.modules)
        import gbdtlr_export as gx
        gx.load(sys.argv[1])
        packages = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(*sorted(p for p in packages - sys.stdlib_module_names if not p.startswith("_")))
    """
    imported = run_python(script, tmp_path / "m").stdout.split()
    assert imported == ["gbdtlr_export", "numpy", "safetensors"]


def test_only_a_model_is_saved(tmp_path):
    with pytest.raises(gx.GbdtlrError, match="convert"):
        gx.save({}, tmp_path / "m")


def test_a_model_that_could_not_be_loaded_is_not_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "FILE_LIMIT", 1000)
    with pytest.raises(gx.GbdtlrError, match="the limit is 1,000"):
        gx.save(random_model(0), tmp_path / "m")
    assert not list(tmp_path.iterdir())


# The system stops the write after 1,000 bytes: with an error, as a full disk does, or by a signal.
CUT_OFF_SAVE = """if True:
    import resource, signal, sys
    import gbdtlr_export as gx
    model = gx.load(sys.argv[1])
    signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[3]))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    sys.dont_write_bytecode = True
    gx.save(model, sys.argv[2])
"""


@pytest.fixture
def new_and_served(tmp_path):
    gx.save(random_model(1), tmp_path / "new")
    gx.save(random_model(0), tmp_path / "served")
    return tmp_path / "new", tmp_path / "served"


@posix_only
def test_a_full_disk_leaves_the_previous_file_and_no_other(tmp_path, new_and_served):
    assert "File too large" in run_python(CUT_OFF_SAVE, *new_and_served, "SIG_IGN").stderr
    assert gx.load(tmp_path / "served").id == random_model(0).id
    assert set(tmp_path.iterdir()) == set(new_and_served)


@posix_only
def test_a_process_killed_while_saving_leaves_the_previous_file(tmp_path, new_and_served):
    assert run_python(CUT_OFF_SAVE, *new_and_served, "SIG_DFL").returncode == -signal.SIGXFSZ
    assert gx.load(tmp_path / "served").id == random_model(0).id
    (draft,) = set(tmp_path.iterdir()) - set(new_and_served)
    assert draft.stat().st_size == 1000
