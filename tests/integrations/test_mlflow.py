"""The flavor, against a real registry in SQLite."""

import json
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gbdtlr_export as gx
from gbdtlr_export.onnx_export import read_description, run_onnx
from gbdtlr_export.synthetic import ID_COLUMNS, click_log
from tests.support.exactness import ONNX, assert_exact
from tests.support.external import require_installed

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


def test_the_signature_lists_the_columns(mlflow, saved, frame):
    signature = mlflow.models.get_model_info(saved).signature
    types = {spec.name: spec.type.name for spec in signature.inputs}
    assert list(types) == list(frame.columns)
    assert (types["hour"], types["site"], types["ad_id"]) == ("double", "string", "long")
    assert signature.outputs.inputs[0].shape == (-1,)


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


def test_mlflows_server_takes_json_with_whole_ids_and_nulls(mlflow, saved, classifier, frame):
    from fastapi.testclient import TestClient

    server = import_module("mlflow.pyfunc.scoring_server").init(mlflow.pyfunc.load_model(saved))
    records = json.loads(frame.to_json(orient="records", double_precision=15))
    answer = TestClient(server).post("/invocations", json={"inputs": records})
    assert_exact(answer.json()["predictions"], classifier.predict_proba(frame)[:, 1])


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
