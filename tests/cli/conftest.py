import csv
import io
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest

import gbdtlr_export as gx
from gbdtlr_export.cli import main
from gbdtlr_export.synthetic import click_log


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out, newline="")))

    @property
    def scores(self):
        return np.array([float(row["prediction"]) for row in self.rows])

    def refused(self, *causes):
        """Bad input: status 2, no result, and a last line that names each cause."""
        assert (self.status, self.out) == (2, ""), self.err
        message = self.err.splitlines()[-1]
        assert message.startswith("gbdtlr")
        for cause in causes:
            assert cause in message


@dataclass
class Fitted:
    """A saved LightGBM model, rows for it, and what LightGBM itself predicts for them."""

    path: Path
    frame: pd.DataFrame
    expected: np.ndarray
    booster: lightgbm.LGBMModel

    @property
    def csv(self):
        return self.frame.to_csv(index=False, lineterminator="\n")


@pytest.fixture(scope="session")
def gbdtlr():
    def run(*arguments):
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err):
            status = main(list(map(str, arguments)))
        out.flush()
        return Outcome(status, out.buffer.getvalue().decode(), err.getvalue())

    return run


@pytest.fixture
def write(tmp_path):
    def write(content, name="rows.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(scope="session")
def fit(tmp_path_factory):
    def fit(frame, labels, categories=()):
        typed = frame.astype(dict.fromkeys(categories, "category")) if categories else frame
        booster = lightgbm.LGBMClassifier(
            n_estimators=10,
            min_child_samples=2,
            min_data_per_group=2,
            cat_smooth=1,
            max_cat_to_onehot=10,
            verbose=-1,
        ).fit(typed, labels)
        path = tmp_path_factory.mktemp("fitted") / "model.gbdtlr"
        gx.save(gx.convert(booster, example=typed), path)
        shares = booster.predict_proba(typed)
        return Fitted(path, frame, shares[:, 1] if shares.shape[1] == 2 else shares, booster)

    return fit


@pytest.fixture(scope="session")
def clicks(fit):
    table, labels = click_log(300)
    fitted = fit(table.to_pandas(), labels, ["device", "country", "site", "topic", "ad_id"])
    fitted.frame = fitted.frame.assign(click=labels)
    return fitted


@pytest.fixture(scope="session")
def trained(gbdtlr, tmp_path_factory):
    """A folder with two days' logs, and what `gbdtlr train` made of the first."""
    folder = tmp_path_factory.mktemp("trained")
    for day in (0, 1):
        table, labels = click_log(1500, day=day)
        table.to_pandas().assign(click=labels).to_csv(folder / f"day{day}.csv", index=False)
    outputs = ["--out", folder / "ctr.gbdtlr", "--onnx", folder / "ctr.onnx"]
    outcome = gbdtlr("train", folder / "day0.csv", "--label", "click", *outputs, "--tag", "a=b=c")
    assert outcome.status == 0, outcome.err
    (folder / "printed.txt").write_text(outcome.err + outcome.out, "utf-8")
    return folder
