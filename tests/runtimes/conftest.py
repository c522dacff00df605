"""The conformance suite: exported models, records and the Python model's answers, made afresh."""

import json
import pickle
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import pytest
from sklearn.base import clone

import gbdtlr_export as gx
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.model import Column, reference
from gbdtlr_export.native.seal import sealed, unsealed
from gbdtlr_export.synthetic import click_log
from tests.support.clients import json_lines
from tests.support.exactness import assert_exact
from tests.support.hashed import LIBRARIES, entries, hashed_booster, hashed_visitor
from tests.support.onnx_models import GRAPHS, awkward_models, of_vocabularies
from tests.support.random_models import edge_rows, random_model
from tests.support.shared import real_table


def _probed(model):
    rows = edge_rows(model, 200)
    return model, Encoder(model.schema).decode(rows)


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
    "categorical": lambda: _probed(random_model(0, terms=False, tables=False)),
    "passthrough": lambda: _trained(*click_log(2000), categorical=["ad_id"]),
    "multiclass": lambda: _probed(replace(random_model(1, outputs=3), extra_trees=2)),
    "regression": lambda: _probed(random_model(2, link="exp")),
    "criteo": _criteo,
} | {name: lambda name=name: _probed(awkward_models()[name]) for name in awkward_models()}

CASES = [(name, {"graph": graph}) for name in list(MODELS)[:6] for graph in GRAPHS]
CASES += [(name, {}) for name in list(MODELS)[6:]]
CASES += [("a multiclass booster", {"graph": "leaves"})]
CASES += [(name, {"inputs": "columns"}) for name in ("criteo", "odd values")]
CASES += [(name, {"dtype": "float32"}) for name in ("numeric", "multiclass")]


@cache
def _model_and_columns(name):
    return MODELS[name]()


def _write_answers(stem, model, records, prediction, raw):
    expected = [
        {"model_id": model.id, "prediction": predicted, "raw": scores}
        for predicted, scores in zip(prediction.tolist(), raw.tolist(), strict=True)
    ]
    Path(f"{stem}.jsonl").write_text(records, "utf-8")
    Path(f"{stem}.expected.jsonl").write_text("\n".join(map(json.dumps, expected)))


def write_native_case(stem: Path, model, columns):
    """Write the library, its records as JSON Lines, and `Scorer`'s answers."""
    gx.to_native(model, f"{stem}.so")
    scorer, shape = gx.Scorer(model), (-1, model.outputs)
    raw = scorer.predict_raw(columns).reshape(shape)
    assert_exact(raw, reference.predict_raw(model, Encoder(model.schema).encode(columns)))
    _write_answers(stem, model, json_lines(columns), scorer.predict(columns).reshape(shape), raw)
    return stem


def write_case(stem: Path, model, columns, **options):
    """Write the graph, its records as JSON Lines and as a feed, and the expected answers."""
    exported = gx.to_onnx(model, f"{stem}.onnx", **options)
    onnx.checker.check_model(exported, full_check=True)
    with np.errstate(over="ignore"):
        rows = Encoder(model.schema).encode(columns).astype(options.get("dtype", "float64"))
    raw = reference.predict_raw(model, rows)
    _write_answers(stem, model, json_lines(columns), reference.predict(model, rows, raw), raw)
    # Lists, since NumPy 1 cannot read the pickles of NumPy 2.
    feed = {name: (a.tolist(), a.dtype.name) for name, a in gx.onnx_feed(exported, columns).items()}
    Path(f"{stem}.feed").write_bytes(pickle.dumps(feed))
    np.save(f"{stem}.leaves.npy", reference.predict_leaves(model, rows))
    return stem


@pytest.fixture(scope="session", params=CASES, ids=lambda c: "-".join((c[0], *c[1].values())))
def case(request, tmp_path_factory):
    name, options = request.param
    return write_case(
        tmp_path_factory.mktemp("case") / "case", *_model_and_columns(name), **options
    )


@pytest.fixture(scope="session", params=MODELS)
def native_case(request, tmp_path_factory):
    stem = tmp_path_factory.mktemp("native") / "case"
    return write_native_case(stem, *_model_and_columns(request.param))


def write_reloads(folder, old):
    """Versions of `old`, and in reloads.jsonl the causes for which a client refuses each."""
    *kept, last = old.schema.columns

    def with_columns(*columns):
        return replace(old, schema=replace(old.schema, columns=(*kept, *columns)))

    versions = {
        "old": old,
        "wider": with_columns(last, Column("hour"), Column("city", "string")),
        "narrower": with_columns(),
        "retyped": with_columns(Column(last.name, "string")),
        "swapped": replace(old, classes=old.classes[::-1]),
        "text_labels": replace(old, classes=("0", "1")),
        "float_labels": replace(old, classes=(0.0, 1.0)),
        "unlabelled": replace(old, classes=None),
        "log_odds": replace(old, link="identity"),
        "multiclass": random_model(1, outputs=3),
    }
    for name in versions.keys() - {"old"}:
        gx.to_onnx(versions[name], folder / f"{name}.onnx", inputs="columns")
        gx.to_native(versions[name], folder / f"{name}.so")
    retyped = f"field '{last.name}' changed from numeric to string"
    cases = [  # in service, the next version, optional fields, causes
        ("old", "old", [], []),
        ("old", "narrower", [], []),
        ("old", "float_labels", [], []),
        ("narrower", "old", [last.name], []),
        ("narrower", "old", [], [f"field '{last.name}' is new and not optional"]),
        ("old", "wider", [], ["field 'hour' is new", "field 'city' is new"]),
        ("old", "retyped", [], [retyped]),
        ("old", "retyped", [last.name], [retyped]),
        ("old", "swapped", [], ["the classes changed"]),
        ("old", "text_labels", [], ["the classes changed"]),
        ("old", "unlabelled", [], ["the classes changed"]),
        ("old", "log_odds", [], ["the link changed from sigmoid to identity"]),
        ("old", "multiclass", [], ["the number of outputs changed from 1 to 3"]),
    ]
    with (folder / "reloads.jsonl").open("w") as lines:
        for start, end, optional, causes in cases:
            files = {"from": start, "to": end, "model_id": versions[end].id}
            print(json.dumps(files | {"optional": optional, "causes": causes}), file=lines)


def write_sparse_files(folder):
    """A booster of each library, with its rows' entries as records; and one on a single column.

    LIBRARY_visitor.jsonl is one record, and its answers are for those records as its candidates.
    """
    models = {name: gx.convert(hashed_booster(name)[0]) for name in LIBRARIES}
    trees, rows = hashed_booster("lightgbm")
    labels = (rows.getnnz(axis=1) > 1).astype(int)
    stump = clone(trees).set_params(n_estimators=1, num_leaves=2).fit(rows, labels)
    for name, model in (models | {"stump": gx.convert(stump)}).items():
        gx.to_onnx(model, folder / f"{name}.onnx", sparse=True)
        gx.to_native(model, folder / f"{name}.so", sparse=True)
    for name, model in models.items():
        rows, scorer = hashed_booster(name)[1], gx.Scorer(model)
        cases = {name: (rows, rows), f"{name}_visitor": hashed_visitor()}
        for stem, (given, scored) in cases.items():
            records = "".join(f"{json.dumps(record)}\n" for record in entries(given))
            scores = scorer.predict(scored)[:, None], scorer.predict_raw(scored)[:, None]
            _write_answers(folder / stem, model, records, *scores)


def write_unsound_graphs(folder, old):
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


def write_unsound_libraries(folder, old):
    whole = (folder / "old.so").read_bytes()
    code, description = unsealed(whole)
    middle = len(code) // 2
    (other,) = {"linux-x86_64", "linux-aarch64"} - {description["target"]}
    contents = {
        "truncated": whole[:middle],
        "altered": whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :],
        "foreign": code,
        "future": sealed(code, description | {"abi": 2}),
        "other_processor": sealed(code, description | {"target": other}),
        "mislabelled": sealed(code, description | {"model_id": "0" * 64}),
        "miscounted": sealed(code, description | {"outputs": 3}),
    }
    for name, content in contents.items():
        (folder / f"{name}.so").write_bytes(content)
    apply_link = reference.apply_link
    with patch.object(reference, "apply_link", lambda *given: apply_link(*given) + 1e-6):
        gx.to_native(old, folder / "failing.so")


@pytest.fixture(scope="session")
def suite(tmp_path_factory):
    """Versions of a model, and files that no client may accept, as NAME.onnx and NAME.so."""
    folder = tmp_path_factory.mktemp("suite")
    old, columns = _model_and_columns("categorical")
    replacements = of_vocabularies(Column("site", "string", ("?", "\ufffd", "a")), each=20)
    for name, model in {"old": old, "new": random_model(3), "replacements": replacements}.items():
        gx.to_onnx(model, folder / f"{name}.onnx")
        write_native_case(folder / name, model, columns)
    write_reloads(folder, old)
    write_sparse_files(folder)
    write_unsound_graphs(folder, old)
    write_unsound_libraries(folder, old)
    return folder
