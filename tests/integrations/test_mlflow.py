"""The flavor, against a real registry in SQLite."""

import json
import os
import shutil
import sys
from dataclasses import replace
from functools import partial
from importlib import import_module
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gbdtlr_export as gx
from gbdtlr_export.model import export_form
from gbdtlr_export.onnx_export import read_description, run_onnx
from gbdtlr_export.synthetic import ID_COLUMNS, click_log
from tests.support.exactness import ONNX, assert_exact
from tests.support.external import require_installed
from tests.support.hashed import hashed_booster

pytestmark = pytest.mark.integrations


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    require_installed(modules=("mlflow", "sqlalchemy", "alembic"))
    folder = tmp_path_factory.mktemp("mlflow")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
            patch.setenv(name, f"sqlite:///{folder}/mlflow.db")
        yield import_module("mlflow")


@pytest.fixture(scope="module")
def flavor(mlflow):
    return import_module("gbdtlr_export.integrations.mlflow")


def fitted(day=0, classes=2):
    table, y = click_log(2000, day=day)
    y = y + (classes - 2) * (table["hour"].to_numpy() > 18)
    return gx.GBDTLRClassifier(categorical=ID_COLUMNS, random_state=0).fit(table, y)


@pytest.fixture(scope="module")
def classifier():
    return fitted()


@pytest.fixture(scope="module")
def saved(flavor, classifier, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "model"
    flavor.save_model(gx.convert(classifier), folder)
    return str(folder)


@pytest.fixture(scope="module")
def frame():
    """With each type of column that MLflow's own checks refuse."""
    frame = click_log(200, seed=1, day=1)[0].to_pandas()
    frame = frame.astype({"hour": "int64", "site": "category", "ad_id": "Int64"})
    frame.loc[::7, "ad_id"] = pd.NA
    return frame


def test_an_alias_rolls_out_and_back(mlflow, flavor, classifier, frame):
    classifiers = {1: classifier, 2: fitted(day=1)}
    for number, each in classifiers.items():
        with mlflow.start_run():
            info = flavor.log_model(gx.convert(each), name="model", registered_model_name="ctr")
        assert info.registered_model_version == number

    served = []
    for number in (1, 2, 1):
        mlflow.MlflowClient().set_registered_model_alias("ctr", "champion", str(number))
        pyfunc = mlflow.pyfunc.load_model("models:/ctr@champion")
        assert_exact(pyfunc.predict(frame), classifiers[number].predict_proba(frame)[:, 1])
        served.append(flavor.load_model("models:/ctr@champion").id)
    assert served[0] == served[2] == gx.convert(classifier).id != served[1]


def test_a_logged_model_can_be_found_by_its_ids(mlflow, flavor, classifier):
    model = replace(gx.convert(classifier), parent_id="ab" * 32)
    info = flavor.log_model(model, "tagged", tags={"team": "ads"})
    tags = mlflow.get_logged_model(info.model_id).tags
    expected = {"gbdtlr.id": model.id, "gbdtlr.parent_id": "ab" * 32, "team": "ads"}
    assert expected.items() <= tags.items()
    assert flavor.load_model(info.model_uri).metadata == model.metadata


def test_the_description_lists_the_columns_and_the_scores(mlflow, saved, frame):
    description = mlflow.models.Model.load(saved)
    kinds = {c["name"]: c["kind"] for c in description.flavors["gbdtlr_export"]["columns"]}
    assert list(kinds) == list(frame.columns)
    assert (kinds["hour"], kinds["site"], kinds["ad_id"]) == ("numeric", "string", "integer")
    assert description.signature.outputs.inputs[0].shape == (-1,)


def test_the_onnx_file_is_the_same_model(mlflow, saved, classifier, frame):
    exported = import_module("mlflow.onnx").load_model(saved)
    assert read_description(exported)["model_id"] == gx.convert(classifier).id
    scores = run_onnx(exported, frame)["prediction"][:, 0]
    assert_exact(scores, classifier.predict_proba(frame)[:, 1], ONNX)


def test_the_pyfunc_checks_its_input(mlflow, saved, frame):
    pyfunc = mlflow.pyfunc.load_model(saved)
    with pytest.raises(gx.GbdtlrError, match="'site'"):
        pyfunc.predict(frame.drop(columns="site"))
    with pytest.raises(gx.GbdtlrError, match="'bid'"):
        pyfunc.predict(frame.assign(bid="high"))


def serve(mlflow, folder):
    from fastapi.testclient import TestClient

    server = import_module("mlflow.pyfunc.scoring_server")
    client = TestClient(server.init(mlflow.pyfunc.load_model(str(folder))))
    return partial(client.post, "/invocations")


def plain(frame, layout):
    return frame.astype(object).where(frame.notna(), None).to_dict(layout)


@pytest.fixture(scope="module")
def awkward(flavor, tmp_path_factory):
    """A saved model, its training frame and its scores. Every value that pandas alters matters."""
    rng = np.random.default_rng(0)
    regions, ids = ["NA", "EU", "007", None], [2**62, 2**62 + 1, 2**62 + 2, None]
    region, user, count = rng.integers(4, size=(3, 600))
    frame = pd.DataFrame(
        {
            "region": pd.Categorical([regions[at] for at in region]),
            "user": pd.array([ids[at] for at in user], "Int64"),
            "count": count,
        }
    )
    y = rng.random(600) < (region + user + count) / 9
    classifier = gx.GBDTLRClassifier(categorical=["user"], random_state=0).fit(frame, y)
    scores = classifier.predict_proba(frame)[:, 1]
    assert len(set(scores)) > 32
    folder = tmp_path_factory.mktemp("awkward") / "model"
    flavor.save_model(gx.convert(classifier), folder)
    return str(folder), frame, scores


@pytest.mark.parametrize(
    ("key", "layout"),
    [
        ("dataframe_split", "split"),
        ("dataframe_records", "records"),
        ("inputs", "records"),
        ("inputs", "list"),
        ("instances", "records"),
    ],
)
def test_the_server_scores_each_json_layout_as_it_was_sent(mlflow, awkward, key, layout):
    folder, frame, scores = awkward
    answer = serve(mlflow, folder)(json={key: plain(frame, layout)})
    assert_exact(answer.json()["predictions"], scores)


def test_rows_without_names_bind_by_position(mlflow, awkward):
    folder, frame, scores = awkward
    post, rows = serve(mlflow, folder), plain(frame, "split")["data"]
    for body in ({"dataframe_split": {"data": rows}}, {"inputs": rows}):
        assert_exact(post(json=body).json()["predictions"], scores)


def test_the_server_takes_parquet_and_refuses_csv(mlflow, awkward):
    folder, frame, scores = awkward
    post = serve(mlflow, folder)
    parquet = {"content-type": "application/vnd.apache.parquet"}
    assert_exact(post(content=frame.to_parquet(), headers=parquet).json()["predictions"], scores)
    answer = post(content=frame.to_csv(index=False), headers={"content-type": "text/csv"})
    assert answer.status_code == 400


def test_only_the_frame_that_came_from_csv_is_refused(mlflow, awkward):
    folder, frame, scores = awkward
    pyfunc = mlflow.pyfunc.load_model(folder)
    parsed = mlflow.pyfunc.scoring_server.parse_csv_input(StringIO(frame.to_csv(index=False)))
    assert parsed.equals(pd.read_csv(StringIO(frame.to_csv(index=False))))  # as other models expect
    with pytest.raises(gx.GbdtlrError, match="Send JSON or Parquet"):
        pyfunc.predict(parsed)
    assert_exact(pyfunc.predict(frame), scores)
    assert_exact(pyfunc.predict(pa.table(frame)), scores)


def test_mlflows_own_predict_scores_the_training_frame(mlflow, awkward, tmp_path, monkeypatch):
    folder, frame, scores = awkward
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    out = tmp_path / "scores.json"
    mlflow.models.predict(folder, frame, env_manager="local", output_path=str(out))
    assert_exact(json.loads(out.read_text())["predictions"], scores)


def test_a_model_logged_with_an_unenforced_signature_still_serves(mlflow, awkward, tmp_path):
    """Earlier releases listed typed inputs, and marked them as coming from type hints."""
    folder, frame, scores = awkward
    old = shutil.copytree(folder, tmp_path / "old")
    description = mlflow.models.Model.load(old)
    description.signature = mlflow.models.infer_signature({"region": "", "user": 1, "count": 1.0})
    (old / "MLmodel").write_text(
        description.to_yaml().replace("from_type_hint: false", "from_type_hint: true")
    )
    assert_exact(mlflow.pyfunc.load_model(str(old)).predict(frame), scores)
    answer = serve(mlflow, old)(json={"inputs": plain(frame, "records")})
    assert_exact(answer.json()["predictions"], scores)


def test_a_multiclass_model_with_an_example(mlflow, flavor, frame):
    classifier = fitted(classes=3)
    info = flavor.log_model(gx.convert(classifier), "three", input_example=frame[:3])
    pyfunc = mlflow.pyfunc.load_model(info.model_uri)
    assert info.signature.outputs.inputs[0].shape == (-1, 3)
    assert_exact(pyfunc.predict(frame), classifier.predict_proba(frame))
    assert_exact(pyfunc.predict(pyfunc.input_example), classifier.predict_proba(frame[:3]))


def test_a_signature_of_ones_own_is_enforced(mlflow, flavor, classifier, tmp_path):
    frame = click_log(50)[0].to_pandas()
    signature = mlflow.models.infer_signature(frame, np.zeros(50))
    flavor.save_model(gx.convert(classifier), tmp_path / "m", signature=signature)
    pyfunc = mlflow.pyfunc.load_model(str(tmp_path / "m"))
    assert_exact(pyfunc.predict(frame), classifier.predict_proba(frame)[:, 1])
    with pytest.raises(mlflow.MlflowException, match="enforce"):
        pyfunc.predict(frame.assign(hour=0.5))


def test_requirements_name_this_package(flavor, classifier, tmp_path):
    flavor.save_model(gx.convert(classifier), tmp_path / "m", extra_pip_requirements=["polars"])
    requirements = (tmp_path / "m" / "requirements.txt").read_text().split()
    assert "polars" in requirements
    assert any(line.startswith("gbdtlr-export[mlflow]==") for line in requirements)


def test_an_existing_folder_is_not_overwritten(mlflow, flavor, saved):
    before = Path(saved, "MLmodel").read_bytes()
    with pytest.raises(mlflow.MlflowException, match="already exists"):
        flavor.save_model(flavor.load_model(saved), saved)
    assert Path(saved, "MLmodel").read_bytes() == before


def test_other_things_are_refused(mlflow, flavor, classifier, tmp_path):
    with pytest.raises(gx.GbdtlrError, match="convert"):
        flavor.log_model(classifier, "unconverted")
    mlflow.models.Model().add_flavor("sklearn").save(tmp_path / "MLmodel")
    with pytest.raises(gx.GbdtlrError, match="'sklearn'"):
        flavor.load_model(tmp_path)


def test_a_model_past_the_limit_of_fields_is_saved_sparse(mlflow, flavor, tmp_path, monkeypatch):
    monkeypatch.setattr(export_form, "MOST_FIELDS", 100)
    trees, rows = hashed_booster("xgboost")
    model, expected = gx.convert(trees), trees.predict_proba(rows)[:, 1]
    flavor.save_model(model, tmp_path / "model", input_example=rows[:3])
    loaded = mlflow.pyfunc.load_model(str(tmp_path / "model"))
    np.testing.assert_allclose(loaded.predict(rows), expected, atol=1e-6)
    assert loaded.input_example.shape == (3, 256)
    columns = loaded.metadata.flavors["gbdtlr_export"]["columns"]
    assert [column["position"] for column in columns] == model.columns_read
    found = run_onnx(tmp_path / "model" / loaded.metadata.flavors["onnx"]["data"], rows)
    np.testing.assert_allclose(found["prediction"][:, 0], expected, atol=1e-6)
