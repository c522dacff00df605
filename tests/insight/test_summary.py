import json
from dataclasses import replace

import numpy as np
import pytest
import xgboost

from gbdtlr_export.insight import summarize
from gbdtlr_export.model import Column, Feature, NumericTerm, Regression
from tests.insight.condition_reader import holds
from tests.insight.small_models import boosted, click_frame, click_model, converted, ladder
from tests.support.random_models import random_model


def effects(model):
    return {each.column: each.effect for each in summarize(model).importance}


def test_gain_and_splits_are_the_library_s():
    source, model = click_model()
    found = {each.column: each for each in summarize(model).importance}
    gains = source.booster_.feature_importance("gain")
    for name, gain, splits in zip(
        model.feature_names, gains, source.feature_importances_, strict=True
    ):
        assert found[name].gain == pytest.approx(gain / gains.sum(), rel=1e-5)
        assert found[name].splits == splits


def test_effect_is_the_spread_of_what_each_tree_adds_on_the_training_rows():
    frame, y = click_frame(3000)
    source = boosted(frame, y, num_leaves=2, n_estimators=12)
    expected = dict.fromkeys(frame.columns, 0.0)
    for at, tree in enumerate(source.booster_.dump_model()["tree_info"]):
        added = source.predict(frame, raw_score=True, start_iteration=at, num_iteration=1)
        expected[frame.columns[tree["tree_structure"]["split_feature"]]] += added.std()
    total = sum(expected.values())
    found = effects(converted(source, frame))
    assert found == pytest.approx({name: spread / total for name, spread in expected.items()})
    assert list(found.values()) == sorted(found.values(), reverse=True)


def test_a_tree_s_effect_goes_to_its_splits_by_the_variance_that_they_explain():
    model = ladder((Column("a"), Column("b")), (0, 0, False, False), (1, 0, False, False))
    # The leaves weigh 1, 0 and -1: of their variance of 2/3, 1/6 lies between the first two.
    assert effects(model) == pytest.approx({"a": 0.75, "b": 0.25})


def test_columns_that_only_the_regression_reads_have_an_effect():
    columns = Column("a"), Column("site", "string", ("x", "y")), Column("bid"), Column("idle")
    weights = np.array([[0, 1, -1, 3, -3, 0, 0, 4, 0]]).T
    squares = np.array([[10, 5, 5, 5, 5, 0, 0, 10, 0]]).T
    terms = (Feature.of_vocabulary(1, 2),), (NumericTerm(2, -9, 9),)
    model = ladder(columns, (0, 0, False, False))
    model = replace(model, regression=Regression(weights, *terms, squares))
    assert effects(model) == pytest.approx({"a": 1 / 8, "site": 3 / 8, "bid": 4 / 8, "idle": 0})
    assert "1 column unused" in str(summarize(model))


def test_the_strongest_leaves_are_measured_on_the_training_rows():
    source, model = click_model()
    frame, _ = click_frame(8000)
    leaves = summarize(model, top=4).to_dict()["crosses"]
    assert len({each["cross"] for each in leaves}) == 4
    strengths = [each["share"] * each["effect"] ** 2 for each in leaves]
    assert strengths == sorted(strengths, reverse=True)
    for each in leaves:
        inside = holds(each["cross"], dict(frame.items()))
        added = source.predict(frame, raw_score=True, start_iteration=each["tree"], num_iteration=1)
        assert each["share"] == pytest.approx(inside.mean())
        assert each["effect"] == pytest.approx(added[inside].mean() - added.mean())


@pytest.mark.parametrize(("outputs", "link"), [(1, None), (3, None), (2, "identity")])
def test_the_summary_has_identity_schema_and_provenance(outputs, link):
    metadata = {"libraries": {"lightgbm": "4.7.0"}, "metrics": {"auc": 0.75}, "tags": {"day": "9"}}
    model = replace(
        random_model(0, outputs=outputs, link=link), metadata=metadata, parent_id="f" * 64
    )
    summary = summarize(model)
    lines = [line.split() for line in str(summary).splitlines()]
    for expected in (
        ["id", model.id],
        ["parent", "f" * 64],
        ["libraries.lightgbm", "4.7.0"],
        ["metrics.auc", "0.75"],
        ["tags.day", "9"],
        ["site", "string", "42"],
    ):
        assert expected in lines
    found = json.loads(json.dumps(summary.to_dict(), allow_nan=False))
    assert (found["id"], found["parent_id"], found["metadata"]) == (model.id, "f" * 64, metadata)
    assert tuple(column["name"] for column in found["columns"]) == model.feature_names


def test_a_model_without_splits_has_nothing_to_rank():
    summary = summarize(random_model(0, leaves=1, terms=False))
    assert summary.crosses == []
    assert "6 columns unused" in str(summary)
    assert summary.to_dict()["importance"][0]["effect"] is None


def test_only_counts_of_rows_are_reported_as_shares_of_rows():
    frame, y = click_frame(1000)
    numbers = frame[["hour", "bid"]]
    hessians = converted(xgboost.XGBClassifier(n_estimators=3, n_jobs=1).fit(numbers, y), numbers)
    counted = click_model()[1]
    uncounted = replace(counted.forest, leaf_counts=0 * counted.forest.leaf_counts)
    for model in (
        hessians,
        replace(hessians, metadata={}),
        replace(counted, metadata={"leaf_counts": "hessians"}),
        replace(counted, metadata={"libraries": {"xgboost": "3.0.0"}}),
        replace(counted, forest=uncounted),
    ):
        summary = summarize(model, top=3)
        assert [each["share"] for each in summary.to_dict()["crosses"]] == [None] * 3
        leaves = str(summary).partition("Strongest leaves\n")[2].splitlines()[:3]
        assert [line.split()[1] for line in leaves] == ["-"] * 3


def test_a_wide_model_s_columns_are_counted_and_not_printed():
    summary = summarize(
        ladder(tuple(Column(f"x{at}") for at in range(10_000)), (7, 1, True, False))
    )
    assert "10,000 columns" in str(summary)
    assert len(str(summary).splitlines()) < 30
    assert len(summary.to_dict()["columns"]) == 10_000
