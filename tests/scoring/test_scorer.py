"""The scorer's interface, with LightGBM as the oracle."""

from collections import ChainMap, defaultdict, namedtuple
from types import MappingProxyType

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gbdtlr_export as gx
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.model import reference
from tests.support.exactness import assert_exact
from tests.support.random_models import edge_rows, random_model


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "bid price": np.where(rng.random(900) < 0.1, np.nan, rng.normal(size=900)),
            "site": pd.Categorical(rng.choice(["a", "b", "c", "点击", None], 900)),
            "ad": pd.Categorical(rng.integers(6, size=900) + 2**60),
        }
    )


@pytest.fixture(scope="module")
def trees(frame):
    labels = (
        (frame["bid price"] > 0) ^ frame["site"].isin(["a", "点击"]) ^ (frame["ad"].cat.codes < 2)
    )
    return lightgbm.LGBMClassifier(n_estimators=20, verbose=-1).fit(frame, labels)


@pytest.fixture(scope="module")
def scorer(trees):
    return gx.Scorer(gx.convert(trees))


def test_each_output_is_lightgbms(scorer, trees, frame):
    assert_exact(scorer.predict(frame), trees.predict_proba(frame)[:, 1])
    assert_array_equal(scorer.predict_raw(frame), trees.predict(frame, raw_score=True))
    assert_array_equal(scorer.predict_leaves(frame), trees.predict(frame, pred_leaf=True))
    assert scorer.predict(frame[:0]).shape == (0,)


def test_every_form_of_a_row_has_the_batchs_bits(scorer, frame):
    expected = scorer.predict(frame)
    records = pa.table(frame).to_pylist()
    Row = namedtuple("Row", "ad site bid_price")
    for at, record in enumerate(records[:40]):
        values = list(record.values())
        forms = [
            record,
            dict(zip(scorer.model.feature_names, values, strict=True)) | {"extra": object()},
            MappingProxyType(record),
            ChainMap(record),
            values,
            tuple(values),
            np.array(values, dtype=object),
            Row(*values[::-1]),
            frame.astype(object).iloc[at][::-1],
        ]
        for form in forms:
            assert scorer.predict_one(form) == scorer.predict([form])[0] == expected[at]
        assert (
            gx.explain(scorer.model, forms[-2]).to_dict()
            == gx.explain(scorer.model, record).to_dict()
        )
    assert type(scorer.predict_one(records[0])) is float


def test_one_visitor_with_many_candidates(scorer, trees, frame):
    rows = frame[:50].copy()
    rows["site"] = pd.Categorical(["点击"] * 50, frame["site"].cat.categories)
    request = {"site": "点击", "ad": list(rows["ad"]), "bid price": rows["bid price"].to_numpy()}
    assert_exact(scorer.predict(request), trees.predict_proba(rows)[:, 1])


@pytest.mark.parametrize("seed", range(8))
def test_categories_that_no_split_or_term_notices(seed):
    model = random_model(seed, trees=2, leaves=4, terms=seed % 2, categories=300, tables=seed > 1)
    rows = edge_rows(model, 1500)
    scorer, columns = gx.Scorer(model), Encoder(model.schema).decode(rows)
    assert_array_equal(scorer.predict_raw(columns), reference.predict_raw(model, rows)[:, 0])
    assert_array_equal(scorer.predict_leaves(columns), reference.predict_leaves(model, rows))


def test_optional_columns(scorer):
    lenient = gx.Scorer(scorer.model, optional=["site"])
    row = {"bid_price": 0.5, "ad": 2**60}
    expected = scorer.predict_one(row | {"site": None})
    assert lenient.predict_one(row) == lenient.predict(pl.DataFrame(row))[0] == expected
    with pytest.raises(gx.GbdtlrError, match="no column 'sight' to make optional"):
        gx.Scorer(scorer.model, optional=["sight"])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"bid_price": 1, "ad": 1}, "no column 'site'"),
        (defaultdict(int, bid_price=1, ad=1), "no column 'site'"),
        ({"bid_price": "1", "site": "a", "ad": 1}, "'bid_price' holds '1'"),
        ({"bid_price": 10**400, "site": "a", "ad": 1}, "'bid_price' holds 1000"),
        ({"bid_price": [1, 2], "site": "a", "ad": 1}, r"'bid_price' holds \[1, 2\]"),
        ({"bid_price": 1, "site": 0, "ad": 1}, "'site' holds 0"),
        ({"bid_price": 1, "site": "a", "ad": "1"}, "'ad' holds '1'"),
        ({"bid_price": 1, "site": "a", "ad": 2**64}, "up to 64 bits"),
        ({"bid_price": 1, "site": "a", "ad": float(2**60)}, "lost digits"),
        ([1, "a"], "has 2 columns"),
        (np.zeros((1, 3)), "Give tables to predict"),
        (sparse.coo_array(np.ones(3)), "Give tables to predict"),
        ("abc", "Give tables to predict"),
        (None, "Give tables to predict"),
    ],
)
def test_a_bad_row_is_explained(scorer, row, message):
    with pytest.raises(ValueError, match=message) as raised:
        scorer.predict_one(row)
    assert isinstance(raised.value, gx.GbdtlrError)


def test_bad_arguments_are_explained(scorer, trees):
    with pytest.raises(gx.GbdtlrError, match="not a LGBMClassifier"):
        gx.Scorer(trees)
    with pytest.raises(gx.GbdtlrError, match="threads is 0"):
        gx.Scorer(scorer.model, threads=0)


def test_multiclass_on_numeric_containers():
    rows = np.random.default_rng(0).integers(4, size=(700, 9))
    trees = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(rows, rows[:, :2].sum(1) % 3)
    scorer, expected = gx.Scorer(gx.convert(trees)), trees.predict_proba(rows.astype(float))
    for data in (
        rows,
        rows.astype(np.float32),
        rows.astype(">f8"),
        rows.tolist(),
        sparse.csc_array(rows),
    ):
        assert_exact(scorer.predict(data), expected)
    for row in (rows[0], rows[0].astype(np.float32), rows[0].astype(">f8"), rows[0].tolist()):
        assert_exact(scorer.predict_one(row), expected[0])
    for dtype in (np.float32, np.float64, int):
        with pytest.raises(gx.GbdtlrError, match="has 8 columns"):
            scorer.predict(rows[:, 1:].astype(dtype))
        with pytest.raises(gx.GbdtlrError, match="has 8 columns"):
            scorer.predict_one(rows[0, 1:].astype(dtype))
