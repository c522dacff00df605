"""A project outside the checkout builds from each README, and scores without ONNX Runtime."""

import os
import re
import shutil
import subprocess

import pytest

import gbdtlr_export as gx
from gbdtlr_export.model import Column, Feature
from tests.support.clients import CACHE, RUNTIMES
from tests.support.external import require_installed
from tests.support.onnx_models import stumps

pytestmark = pytest.mark.runtimes

ADS = {"hour": [9, 9], "site": ["a91f", "a91f"], "ad_id": [17, 2**53 + 1]}
# The README's folder, the programs that it needs, and the section to follow if not the first.
PROJECTS = {
    "java": ("java", ["mvn"], None),
    "go": ("go", ["go"], None),
    "node": ("node", ["npm"], None),
    "rust": ("rust", ["cargo"], None),
    "c": ("cpp", ["cc"], "Link to it"),
    "cpp": ("cpp", ["cmake"], "Load it, and reload under load"),
}
FILE_NAME = re.compile(r"(?://|#|<!--) ([\w/]+\.\w+)(?: -->)?\n")


def code_blocks(readme, heading):
    text = readme.read_text("utf-8")
    section = (text.split(f"\n## {heading}\n")[1] if heading else text).split("\n## ")[0]
    return re.findall(r"^```(\w+)\n(.*?)^```", section, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The files that the READMEs name, and the lines that their programs should print."""
    folder = tmp_path_factory.mktemp("exported")
    sites, ids = ("b", "a91f"), (17, 2**53, 2**53 + 1)
    columns = Column("hour"), Column("site", "string", sites), Column("ad_id", "integer", ids)
    features = [Feature.number(0), Feature.of_vocabulary(1, 2), Feature.of_vocabulary(2, 3)]
    model, following = (stumps(columns, features, seed=seed) for seed in (0, 1))
    gx.to_native(model, folder / "ctr.so")
    gx.to_native(following, folder / "ctr-next.so")
    return folder, [(model.id, click) for click in gx.Scorer(model).predict(ADS).tolist()]


@pytest.mark.parametrize("language", PROJECTS)
def test_a_project_builds_from_the_readme_and_scores(language, exported, tmp_path):
    (name, programs, heading), (files, expected) = PROJECTS[language], exported
    require_installed(programs=programs)
    built = shutil.ignore_patterns("node_modules", "target", "build")
    source = shutil.copytree(RUNTIMES / name, tmp_path / "runtimes" / name, ignore=built)
    project = shutil.copytree(files, tmp_path / "project")
    environment = os.environ | {
        "ONNXRUNTIME_LIBRARY": "",
        "CARGO_TARGET_DIR": str(CACHE / "rust"),  # spares a second build of the dependencies
    }
    printed = ""
    for kind, code in code_blocks(source / "README.md", heading):
        if kind == "sh":
            command = ["bash", "-ec", code.replace("PATH/TO", str(tmp_path))]
            done = subprocess.run(
                command, cwd=project, env=environment, capture_output=True, text=True, timeout=1200
            )
            assert done.returncode == 0, done.stdout + done.stderr
            printed += done.stdout
        else:
            file = project / FILE_NAME.match(code)[1]
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(code, "utf-8")
    lines = re.findall(r"([0-9a-f]{64}) (\S+)$", printed, re.MULTILINE)
    assert [(model_id, float(click)) for model_id, click in lines] == expected
    assert list(project.rglob("*onnxruntime*")) == []
