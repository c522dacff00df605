import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.insight import explain, explain_rows
from gbdtlr_export.model import Column, reference
from gbdtlr_export.scoring import Scorer
from gbdtlr_export.training import GBDTLRClassifier
from tests.insight.condition_reader import holds, known_categories, shown_columns
from tests.insight.small_models import click_frame, click_model, converted, ladder
from tests.support.exactness import FLOAT32, assert_exact
from tests.support.random_models import calibrated, edge_rows, random_model

MODEL = ladder(
    (Column("hour"), Column("site", "string", tuple("abcdef"))),
    (1, [0, 1], False, False),
    (0, 18, True, False),
    classes=("no", "yes"),
)


def test_terms_are_the_library_s_leaves_and_add_up_to_its_score():
    source, model = click_model()
    frame, _ = click_frame(20, seed=1, day=5)
    raw, leaves = source.predict(frame, raw_score=True), source.predict(frame, pred_leaf=True)
    probabilities = source.predict_proba(frame)[:, 1]
    known = {c.name: c.vocabulary for c in model.schema.columns if c.vocabulary}
    for at, found in enumerate(explain_rows(model, frame)):
        terms = found.terms
        assert_exact([sum(term.value for term in terms), found.raw], [raw[at]] * 2)
        assert_exact(found.prediction, probabilities[at])
        assert [(term.tree, term.leaf) for term in terms[1:]] == list(enumerate(leaves[at]))
        row = dict(frame[at : at + 1].items())
        assert all(holds(term.text, row, known).all() for term in terms[1:])


def test_the_bias_is_the_mean_score_of_the_training_rows():
    source, model = click_model()
    frame, _ = click_frame(8000)
    bias, first, *_ = explain(model, frame[:1]).terms
    assert bias.value == pytest.approx(source.predict(frame, raw_score=True).mean())
    added = source.predict(frame, raw_score=True, num_iteration=1)
    assert first.value == pytest.approx(added[0] - added.mean())


@pytest.mark.parametrize(("outputs", "link"), [(1, "sigmoid"), (1, "exp"), (3, "softmax")])
def test_every_kind_of_term_is_true_of_the_row_and_counted(outputs, link):
    model = replace(random_model(0, outputs=outputs, link=link), extra_trees=2, link_scale=0.5)
    rows = edge_rows(model, 30)
    rows[:, 4] = np.nan
    columns = Encoder(model.schema).decode(rows)
    known, shown = known_categories(model), shown_columns(model, rows)
    raw, predictions = reference.predict_raw(model, rows), reference.predict(model, rows)
    for at, explanation in enumerate(explain_rows(model, columns)):
        found = json.loads(json.dumps(explanation.to_dict(), allow_nan=False))
        kinds = ["bias"] + ["leaf"] * 4 + ["bin"] * 2 + ["category"] * 7 + ["number"] * 3
        assert [term["kind"] for term in found["terms"]] == kinds
        assert_exact(np.ravel(np.sum([t["value"] for t in found["terms"]], axis=0)), raw[at])
        shared_out = np.sum([found["terms"][0]["value"], *found["columns"].values()], axis=0)
        assert_exact(np.ravel(shared_out), raw[at])
        assert not np.any(found["columns"]["unused"])
        assert_exact(np.ravel(found["prediction"]), predictions[at])
        row = {name: values[at : at + 1] for name, values in shown.items()}
        assert all(holds(term["text"], row, known).all() for term in found["terms"][1:])


@pytest.mark.parametrize(
    "row",
    [
        {"site": "a", "hour": 20, "extra": 1},
        [20, "a"],
        [[20, "a"]],
        [{"site": "a", "hour": 20}],
        np.array([20, "a"], object),
        pd.Series({"site": "a", "hour": 20}),
        pd.DataFrame({"site": ["a"], "hour": [20]}),
    ],
)
def test_a_row_may_come_in_any_form(row):
    assert str(explain(MODEL, row)).splitlines() == [
        "Prediction 0.5 for class 'yes'",
        "By column:",
        "+0.4167  site = a",
        "-0.4167  hour = 20",
        "+0.0000  expected score",
        "+0.0000  raw score",
        "By term:",
        "+0.0000  tree 0  site in {a, b} and hour > 18",
        "+0.0000          bias",
    ]


@pytest.mark.parametrize(
    ("top", "lines"), [(0, (3, 2)), (3, (6, 5)), (None, (7, 17)), (99, (7, 17))]
)
@pytest.mark.parametrize("label", [None, 0, 2])
def test_the_printed_columns_and_terms_add_up_too(top, lines, label):
    model = random_model(1, outputs=3)
    found = explain(model, [1.5, "é", 2, 3, 7, 0], top=top, label=label)
    title, *parts = re.split(r"\nBy \w+:\n", str(found))
    columns, terms = ([float(line.split()[0]) for line in part.splitlines()] for part in parts)
    shown = np.argmax(found.prediction) if label is None else label
    assert title.endswith(f"for class {shown}")
    assert (len(columns), len(terms)) == lines
    totals = sum(columns[:-1]), columns[-1], sum(terms)
    assert totals == pytest.approx([found.raw[shown]] * 3, abs=1e-3)
    assert np.all(np.diff(np.abs(columns[:-3])) <= 0)
    assert np.all(np.diff(np.abs(terms[:-2])) <= 0)


def test_columns_get_the_credit_that_xgboost_gives_them():
    frame, y = click_frame(2000)
    X = frame.select_dtypes("number")
    source = xgboost.XGBRegressor(n_estimators=5, max_depth=4, n_jobs=1).fit(X, y)
    rows = xgboost.DMatrix(X[:20])
    expected = source.get_booster().predict(rows, pred_contribs=True)
    found = explain_rows(converted(source, X), X[:20])
    assert_exact([[*e.columns.values(), e.expected] for e in found], expected, FLOAT32)


def test_a_calibrated_model_has_its_own_prediction_and_the_raw_scores_columns():
    plain = random_model(2, terms=False)
    model, row = calibrated(plain), [1.5, "é", 2, 3, 7, 0]
    assert_exact(explain(model, row).prediction, Scorer(model).predict_one(row))
    assert explain(model, row).columns == explain(plain, row).columns


@pytest.mark.parametrize(("site", "text"), [("z", "site is unseen"), (None, "site is missing")])
def test_a_column_is_printed_with_its_value(site, text):
    assert f"  {text}\n" in str(explain(MODEL, [3, site]))


def test_rows_beyond_one_batch_keep_their_order():
    hours = np.arange(2500) % 24
    found = explain_rows(MODEL, {"hour": hours, "site": "a"})
    assert [each.raw for each in found] == (hours <= 18).tolist()


def test_an_optional_column_is_missing():
    assert "hour is missing" in str(explain(MODEL, {"site": "a"}, optional=["hour"]))


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ({"hour": [1, 2], "site": "a"}, {}, "one row, not 2"),
        ({"hour": 1}, {}, "no column 'site'"),
        ([1, "a"], {"top": -1}, "zero or more"),
        ([1, "a"], {"label": "no"}, "scores class 'yes' only"),
        ([1, "a"], {"label": "maybe"}, "'maybe'"),
    ],
)
def test_bad_input_is_named(row, options, message):
    with pytest.raises(InputError, match=message):
        explain(MODEL, row, **options)


def test_a_trained_hybrid_is_explained_by_its_leaves_and_its_own_columns():
    frame, y = click_frame(2000)
    trees = LGBMClassifier(n_estimators=5, num_leaves=6, verbose=-1)
    hybrid = GBDTLRClassifier(trees, LogisticRegression(C=0.1), random_state=0).fit(frame, y)
    model, later = hybrid.to_model(), click_frame(15, seed=1, day=5)[0]
    known = {c.name: c.vocabulary for c in model.schema.columns if c.vocabulary}
    raw, leaves = hybrid.decision_function(later), hybrid.apply(later)
    for at, found in enumerate(explain_rows(model, later)):
        terms, row = found.terms, dict(later[at : at + 1].items())
        assert_exact(sum(term.value for term in terms), raw[at])
        assert [term.leaf for term in terms if term.kind == "leaf"] == leaves[at].tolist()
        assert any(term.kind == "category" for term in terms)
        assert str(found).count(" tree ") == 5
        assert all(holds(term.text, row, known).all() for term in terms[1:])
