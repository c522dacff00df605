"""Frames as pandas' everyday operations leave them, scored against the library that took them."""

import datetime
import uuid

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import gbdtlr_export as gx
from gbdtlr_export.inputs.inference import infer_schema
from gbdtlr_export.onnx_export import open_session, run_onnx
from tests.support.exactness import assert_exact

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 4))
Y = (X[:, 0] + X[:, 1] * X[:, 2] + RANDOM.normal(size=200) / 2 > 0).astype(int)
TREES = {
    "n_estimators": 4,
    "min_data_per_group": 2,
    "min_child_samples": 5,
    "verbose": -1,
    "n_jobs": 1,
}


def assert_scores(source, *frames, same_rows=()):
    """The source scores each of the `frames`. `same_rows` are the first one in other forms."""
    model = gx.convert(source, check=False)
    scorer, graph = gx.Scorer(model), open_session(gx.to_onnx(model))
    for frame in frames:
        expected = source.predict_proba(frame)[:, 1]
        for rows in (frame, frame.to_dict("records"), *same_rows * (frame is frames[0])):
            assert_allclose(scorer.predict(rows), expected, atol=1e-6)
            assert_allclose(run_onnx(graph, rows)["prediction"].ravel(), expected, atol=1e-5)
    report = gx.verify(model, source, frames[0], exported=graph)
    assert report.ok, report
    return model


def estimator(**options):
    return gx.GBDTLRClassifier(lightgbm.LGBMClassifier(**TREES), LogisticRegression(), **options)


@pytest.mark.parametrize("second", [[1, 2], pd.date_range("2024", periods=2)])
def test_two_level_names_match_those_that_xgboost_joined(second):
    frame = pd.DataFrame(X, columns=pd.MultiIndex.from_product([["page views", "it's"], second]))
    trees = xgboost.XGBClassifier(n_estimators=3, n_jobs=1).fit(frame, Y)
    assert_scores(trees, frame, same_rows=[frame.iloc[:, ::-1], pa.table(frame.iloc[:, ::-1])])


def test_two_level_names_in_fit():
    frame = pd.DataFrame(X, columns=pd.MultiIndex.from_product([["views", "spend"], ["a", "b"]]))
    flat = frame.set_axis(frame.columns.map("_".join), axis=1)
    assert_scores(estimator().fit(frame, Y), frame, same_rows=[frame.iloc[:, ::-1], flat])


@pytest.mark.parametrize(
    "band",
    [
        pd.cut(X[:, 0], [-np.inf, -1, 0.5, np.inf], right=False),
        pd.cut(X[:, 0], [-2, -1, 0, 1]),  # whose gaps make NumPy's copy one of float intervals
    ],
)
def test_intervals_are_categories(band):
    frame = pd.DataFrame({"band": band, "bid": X[:, 1]})
    trees = HistGradientBoostingClassifier(max_iter=4).fit(frame, Y)
    mostly_unseen = frame.assign(band=pd.cut(X[:, 0], [-9, -1, 0, 9]))
    assert_scores(trees, frame, frame.dropna(), mostly_unseen, same_rows=[frame.astype(object)])


def test_intervals_in_fit_are_as_their_text():
    band = pd.cut(X[:, 0], [-2, -1, 0, 1])
    frame = pd.DataFrame({"band": band, "bid": X[:, 1]})
    as_text = frame.assign(band=band.rename_categories(str))
    fitted = estimator().fit(frame, Y)
    assert_exact(fitted.predict_proba(frame), estimator().fit(as_text, Y).predict_proba(as_text))
    assert_scores(fitted, frame, same_rows=[as_text])


def filled(*values):
    site = np.array(values, object)[np.digitize(X[:, 0], [-1, 0, 1]) % len(values)]
    return pd.DataFrame({"site": pd.Categorical(site), "bid": X[:, 1]})


def test_a_number_among_text_is_not_its_own_text():
    both, alone = filled("news", -1, "-1", "shop"), filled("news", -1, "shop")
    for frame in (both, alone):
        trees = lightgbm.LGBMClassifier(**TREES).fit(frame, Y)
        assert_scores(trees, both, filled("news", 7, -1.0), filled(-1))
    plain = both.astype({"site": object})
    fitted = estimator().fit(plain, Y)
    assert len(assert_scores(fitted, plain).schema.columns[0].vocabulary) == 4


def test_slices_by_interval():
    frame = pd.DataFrame({"band": pd.cut(X[:, 0], [-2, 0, 2]), "bid": X[:, 1]})
    model = gx.convert(HistGradientBoostingClassifier(max_iter=2).fit(frame, Y))
    expected = gx.evaluate(model, frame, Y, by=frame["band"].cat.rename_categories(str))
    assert gx.evaluate(model, frame, Y, by=frame["band"]).to_dict() == expected.to_dict()


def test_a_number_that_fills_one_gap_is_still_taken():
    frame = filled("news", "shop").astype({"site": object})
    frame.loc[0, "site"] = -1
    assert estimator().fit(frame, Y).predict_proba(frame).shape == (len(Y), 2)


def test_amounts_with_a_word_for_a_gap_are_not_taken_for_categories():
    frame = {"price": [1.5, "n/a", 2, 1.5]}
    with pytest.raises(gx.InputError, match=r"both numbers and text, such as 'n/a'.*categorical"):
        infer_schema(frame)
    vocabulary = infer_schema(frame, ["price"]).columns[0].vocabulary
    assert_array_equal(vocabulary, ["<number 1.5>", "<number 2>", "n/a"])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (pd.Series([["a"], ["b", "c"]]), "a list"),
        (pd.Series([np.zeros(2), np.ones(2)]), "a list"),
        (pd.Series(["a", ("b",)]), "a list"),
        (pa.array([[1], [2]]), "a list"),
        (pa.array([{"a": 1}, {"a": 2}]), "a struct"),
        (pa.array([b"a", b"b"]), "raw bytes"),
        (np.array([b"a", b"b"]), "raw bytes"),
        ([uuid.UUID(int=1)] * 2, "whose type, UUID, is neither"),
        (pd.cut(pd.date_range(datetime.date(2024, 1, 1), periods=2), 2), "whose type, Interval"),
    ],
)
@pytest.mark.parametrize("categorical", [None, ["tags"]])
def test_a_column_of_no_kind_is_called_what_it_is(cells, cause, categorical):
    with pytest.raises(gx.InputError, match=f"Column 'tags' holds .*{cause}"):
        estimator(categorical=categorical).fit({"tags": cells, "bid": [1, 2]}, [0, 1])
