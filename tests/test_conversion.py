import json
from dataclasses import replace

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble

import gbdtlr_export as gx
from gbdtlr_export.errors import InputError, ParityError
from gbdtlr_export.model import Regression
from gbdtlr_export.model.landmarks import landmarks
from tests.support.ensembles import as_labels, as_values, assert_serves, categories, numbers
from tests.support.shared import real_table

ALL_GRAPHS = ("leaves", "one_hot")


def small_trees(**params):
    defaults = {"n_estimators": 4, "num_leaves": 8, "min_data_per_group": 5, "verbose": -1}
    return lgb.LGBMClassifier(**defaults | params)


@pytest.fixture(scope="module")
def trained():
    frame, y = categories()
    source = small_trees().fit(frame, as_labels(y))
    return gx.convert(source), source, frame


def with_forest(model, **arrays):
    return replace(model, forest=replace(model.forest, **arrays))


def assert_like_estimator(estimator, X):
    shares = estimator.predict_proba(X)
    expected = shares[:, 1] if shares.shape[1] == 2 else shares
    assert_serves(gx.convert(estimator), X, expected, estimator.apply(X), graphs=ALL_GRAPHS)


@pytest.mark.parametrize("name", ["criteo", "credit", "amazon"])
def test_real_data_is_scored_exactly(name):
    frame, y = real_table(name, 3000)
    categorical = list(frame) if name == "amazon" else None
    trees = small_trees(n_estimators=20, num_leaves=31)
    estimator = gx.GBDTLRClassifier(trees, categorical=categorical, random_state=0)
    estimator.fit(frame[:2000], y[:2000])
    assert_like_estimator(estimator, frame[1500:])
    report = gx.verify(gx.convert(estimator, check=False), estimator, frame[2000:])
    assert report.ok, report
    assert report.leaf_coverage == 1


@settings(max_examples=8)
@given(seed=st.integers(0, 999), classes=st.sampled_from([2, 3]), passthrough=st.booleans())
def test_the_estimator_on_and_beside_every_threshold(seed, classes, passthrough):
    frame, y = categories(seed, 300)
    frame.loc[::9, "bid price"] = np.nan
    estimator = gx.GBDTLRClassifier(small_trees(), passthrough=passthrough, random_state=seed)
    estimator.fit(frame, as_labels(y, classes))
    edges = np.append(landmarks(gx.convert(estimator))[0], [np.inf, -np.inf]).repeat(4)
    rng = np.random.default_rng(seed)
    X = as_values(frame).sample(len(edges), replace=True, random_state=seed, ignore_index=True)
    X["bid price"] = edges
    for name, value in (("site", "new"), ("site", None), ("ad", 5), ("ad", None), ("size", "XL")):
        X.loc[rng.random(len(X)) < 0.1, name] = value
    assert_like_estimator(estimator, X)


@pytest.mark.parametrize(
    "trees",
    [
        small_trees(linear_tree=True),
        xgb.XGBClassifier(n_estimators=3, max_depth=3),
        ensemble.GradientBoostingClassifier(n_estimators=3),
        ensemble.HistGradientBoostingClassifier(max_iter=3),
        ensemble.RandomForestClassifier(3, max_depth=5),
        ensemble.ExtraTreesClassifier(3, max_depth=5),
        ensemble.RandomTreesEmbedding(3),
    ],
    ids=lambda trees: type(trees).__name__,
)
def test_every_library_as_the_estimators_trees(trees):
    frame, y = categories()
    estimator = gx.GBDTLRClassifier(trees, random_state=0).fit(frame, as_labels(y))
    report = gx.verify(gx.convert(estimator), estimator, frame)
    assert report.ok, report
    assert report.leaf_coverage == 1


def test_the_report(trained):
    model, source, frame = trained
    report = gx.verify(model, source, frame)
    assert (report.ok, report.leaf_mismatches, report.leaf_coverage) == (True, 0, 1)
    assert 0 < report.max_error <= 1e-7
    assert report.data_rows == len(frame)
    assert str(report).startswith("Parity with LGBMClassifier: exact")


@pytest.mark.parametrize("toward", [np.inf, -np.inf])
def test_any_threshold_moved_by_one_bit_is_found(trained, toward):
    model, source, _ = trained
    forest = model.forest
    numeric = [not forest.features[index].is_categorical for index in forest.feature]
    assert sum(numeric) > 3
    for split in np.flatnonzero(numeric):
        moved = forest.threshold.copy()
        moved[split] = np.nextafter(moved[split], toward)
        report = gx.verify(with_forest(model, threshold=moved), source)
        assert not report.ok
        assert report.leaf_mismatches > 0
        found = report.mismatches[0]
        assert forest.split_offsets[found.tree] <= split < forest.split_offsets[found.tree + 1]
        assert found.value == max(moved[split], forest.threshold[split])
        assert f"where 'bid_price' is {found.value!r}" in str(report)


def test_a_wrong_side_for_missing_or_unseen_is_found(trained):
    model, source, _ = trained
    forest = model.forest
    root = next(root for root in forest.roots if forest.features[forest.feature[root]].size)
    for name, value in (("missing_left", type(None)), ("unseen_left", str | int)):
        flipped = getattr(forest, name).copy()
        flipped[root] ^= True
        report = gx.verify(with_forest(model, **{name: flipped}), source)
        assert not report.ok
        assert isinstance(report.mismatches[0].value, value)


def test_a_category_that_the_model_misspells_is_found(trained):
    model, source, frame = trained
    columns = list(model.schema.columns)
    words = tuple(word.replace("blog", "Blog") for word in columns[1].vocabulary)
    columns[1] = replace(columns[1], vocabulary=words)
    report = gx.verify(replace(model, schema=replace(model.schema, columns=columns)), source, frame)
    assert (report.mismatches[0].feature, report.mismatches[0].value) == ("site", "Blog")


def test_one_weight_off_by_a_billionth_is_found(trained):
    model, source, _ = trained
    weights = model.regression.weights.copy()
    weights[-1] += 1e-9
    report = gx.verify(replace(model, regression=Regression(weights)), source)
    assert (report.ok, report.leaf_mismatches) == (False, 0)


def test_another_source_is_a_report_and_not_an_exception(trained):
    model, _, frame = trained
    y = categories()[1]
    others = {
        "has 3 trees": small_trees(n_estimators=3).fit(frame, as_labels(y)),
        "has 12 trees": small_trees().fit(frame, as_labels(y, 3)),
        "instead of": small_trees(num_leaves=20, min_child_samples=2).fit(frame, y > 1),
        "has 1 columns": small_trees().fit(frame[["bid price"]], y > 0),
        "Column 0 is 'ad'": small_trees().fit(frame.iloc[:, ::-1], y > 0),
    }
    for cause, other in others.items():
        report = gx.verify(model, other)
        assert cause in str(report)
        assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["ok"] is False


def test_bad_arguments_are_errors(trained):
    model, source, _ = trained
    with pytest.raises(InputError, match="Expected a Model"):
        gx.verify(source, model)
    with pytest.raises(InputError, match="no column"):
        gx.verify(model, source, pd.DataFrame({"other": [1]}))


class RoundingBooster(lgb.Booster):
    """A future release that reads its input as float32."""

    def predict(self, data, **options):
        with np.errstate(over="ignore"):
            return super().predict(data.astype(np.float32), **options)


class RescalingBooster(lgb.Booster):
    """A future release with another link."""

    def predict(self, data, **options):
        return super().predict(data, **options) * (1 if options else 0.9)


@pytest.mark.parametrize(
    ("release", "cause"), [(RoundingBooster, r"tree \d+: leaf"), (RescalingBooster, "its scores")]
)
def test_convert_notices_a_library_that_works_differently(release, cause):
    X, y = numbers()
    booster = release(model_str=small_trees().fit(X, y > 0).booster_.model_to_string())
    with pytest.raises(ParityError, match=cause):
        gx.convert(booster)
    assert not gx.verify(gx.convert(booster, check=False), booster).ok
