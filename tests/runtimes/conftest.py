"""The conformance suite: exported models, records and the Python model's answers, made afresh."""

import json
import pickle
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest

import gbdtlr_export as gx
from gbdtlr_export.inputs.binding import decode, encode
from gbdtlr_export.model import reference
from gbdtlr_export.synthetic import click_log
from tests.support.clients import json_lines
from tests.support.onnx_models import GRAPHS, awkward_models
from tests.support.random_models import edge_rows, random_model
from tests.support.shared import real_table


def _probed(model):
    rows = edge_rows(model, 200)
    return model, decode(model.schema, rows)


def _trained(X, y, **options):
    """A trained model, with probe rows and then the last hundred rows, which it has not seen."""
    classifier = gx.GBDTLRClassifier(random_state=0, **options).fit(X[:-100], y[:-100])
    model, probes = _probed(gx.convert(classifier))
    real = X[-100:].to_dict("list") if hasattr(X, "to_dict") else X[-100:].to_pydict()
    return model, {name: np.array([*probes[name], *real[name]], object) for name in probes}


def _numeric():
    frame, labels = click_log(2000)
    return _trained(frame.select(["hour", "bid", "age"]), labels, passthrough=False)


def _criteo():
    return _trained(*real_table("criteo", 4000))


MODELS = {
    "numeric": _numeric,
    "categorical": lambda: _probed(random_model(0, terms=False)),
    "passthrough": lambda: _trained(*click_log(2000), categorical=["ad_id"]),
    "multiclass": lambda: _probed(replace(random_model(1, outputs=3), extra_trees=2)),
    "regression": lambda: _probed(random_model(2, link="exp")),
    "criteo": _criteo,
} | {name: lambda name=name: _probed(awkward_models()[name]) for name in awkward_models()}

CASES = [(name, {"graph": graph}) for name in list(MODELS)[:6] for graph in GRAPHS]
CASES += [(name, {}) for name in list(MODELS)[6:]]
CASES += [(name, {"inputs": "columns"}) for name in ("criteo", "odd values")]
CASES += [(name, {"dtype": "float32"}) for name in ("numeric", "multiclass")]


@cache
def _model_and_columns(name):
    return MODELS[name]()


def write_case(stem: Path, model, columns, **options):
    """Write the graph, its records as JSON Lines and as a feed, and the expected answers."""
    exported = gx.to_onnx(model, f"{stem}.onnx", **options)
    onnx.checker.check_model(exported, full_check=True)
    with np.errstate(over="ignore"):
        rows = encode(model.schema, columns).astype(options.get("dtype", "float64"))
    raw = reference.predict_raw(model, rows)
    expected = [
        {"model_id": model.id, "prediction": prediction.tolist(), "raw": scores.tolist()}
        for prediction, scores in zip(reference.apply_link(model, raw), raw, strict=True)
    ]
    # Lists, since NumPy 1 cannot read the pickles of NumPy 2.
    feed = {name: (a.tolist(), a.dtype.name) for name, a in gx.onnx_feed(exported, columns).items()}
    Path(f"{stem}.feed").write_bytes(pickle.dumps(feed))
    Path(f"{stem}.jsonl").write_text(json_lines(columns), "utf-8")
    Path(f"{stem}.expected.jsonl").write_text("\n".join(map(json.dumps, expected)))
    np.save(f"{stem}.leaves.npy", reference.predict_leaves(model, rows))
    return stem


@pytest.fixture(scope="session", params=CASES, ids=lambda c: "-".join((c[0], *c[1].values())))
def case(request, tmp_path_factory):
    name, options = request.param
    return write_case(
        tmp_path_factory.mktemp("case") / "case", *_model_and_columns(name), **options
    )


@pytest.fixture(scope="session")
def suite(tmp_path_factory):
    """Two versions of a model, and files that no client may accept."""
    folder = tmp_path_factory.mktemp("suite")
    old, columns = _model_and_columns("categorical")
    write_case(folder / "old", old, columns)
    write_case(folder / "new", random_model(3), columns)

    def write_altered(name, alter):
        exported = gx.to_onnx(old)
        description = json.loads(exported.metadata_props.pop().value)
        if alter:
            alter(description)
            exported.metadata_props.add(key="gbdtlr", value=json.dumps(description))
        onnx.save(exported, folder / f"{name}.onnx")

    def nudge(description):
        description["self_test"]["prediction"][-1][0] += 1e-6

    write_altered("failing", nudge)
    write_altered("future", lambda description: description.update(format=2))
    write_altered("foreign", None)
    (folder / "truncated.onnx").write_bytes((folder / "old.onnx").read_bytes()[:1000])
    return folder
