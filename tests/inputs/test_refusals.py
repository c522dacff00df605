import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.model import Column, Schema

SCHEMA = Schema(
    (Column("price"), Column("site", "string", ("1",)), Column("user", "integer", (1,)))
)
ROW = {"price": 1, "site": "1", "user": 1}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"price": ["1.5"]}, "'price' holds '1.5'.*column of numbers"),
        ({"price": pa.array(["1.5"])}, "'price' holds '1.5'"),
        ({"price": [10**400]}, "'price' holds 1000"),
        ({"price": np.array([1j])}, "'price' holds 1j"),
        ({"price": {1.5}}, "'price' holds {1.5}"),
        ({"price": {"a": "b"}.values()}, "'price' holds 'b'"),
        ({"price": np.zeros((1, 2))}, r"'price' holds \[0.0, 0.0\]"),
        ({"price": np.array([1], "datetime64[ns]")}, "'price' holds dates.*hour"),
        ({"price": np.array([1], "timedelta64[ns]")}, "'price' holds dates"),
        ({"price": pd.Series(pd.to_datetime(["2020-01-01"], utc=True))}, "'price' holds dates"),
        ({"price": pd.period_range("2020", periods=1)}, "'price' holds Period"),
        ({"user": pd.Categorical(pd.period_range("2020", periods=1))}, "'user' holds Period"),
        ({"site": pl.Series([datetime.date(2020, 1, 1)])}, "'site' holds dates"),
        ({"site": np.array([1])}, "'site' holds 1.*not as a number or a code"),
        ({"site": pd.Categorical([1, 1])}, "'site' holds 1"),
        ({"site": [b"1"]}, "'site' holds b'1'"),
        ({"user": ["1"]}, "'user' holds '1'.*whole-number ids"),
        ({"user": np.array([1.5])}, "'user' holds 1.5"),
        ({"user": np.array([np.inf])}, "'user' holds inf"),
        ({"user": np.array([2.0**53])}, "may have lost digits"),
        ({"user": np.array([2**24], np.float32)}, "may have lost digits"),
        ({"user": [2.0**53]}, "may have lost digits"),
        ({"user": [2**64]}, "up to 64 bits"),
        ({"price": [1, 2], "user": [1]}, "'price' has 2, 'user' has 1"),
    ],
)
def test_a_wrong_value_is_named(change, message):
    with pytest.raises(InputError, match=message):
        Encoder(SCHEMA).encode(ROW | change)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"prices": 1, "site": "1", "user": 1}, "no column 'price'.*does have 'prices'"),
        ([ROW, {"site": "1", "user": 1}], "In row 1: The data has no column 'price'"),
        (pd.DataFrame([[1, 1, "1", 1]], columns=["price", *ROW]), "two columns named 'price'"),
        (np.zeros((2, 4)), "has 4 columns, but the model expects 3"),
        (np.zeros(3), "predict_one"),
        (pd.Series([1, 2, 3]), "predict_one"),
        ([[1, "1", 1], [1]], "rows of equal length"),
        ([ROW, [1, "1", 1]], "Some rows have names"),
        ("data.csv", "Cannot read rows from a str"),
        (pl.LazyFrame(ROW), "Cannot read rows from a LazyFrame"),
    ],
)
def test_a_wrong_table_is_explained(data, message):
    with pytest.raises(InputError, match=message):
        Encoder(SCHEMA).encode(data)


def test_optional_columns_are_missing_where_absent():
    rows = [{"site": "1"}, {"site": "1", "user": 1}]
    encoded = Encoder(SCHEMA, {"price", "user"}).encode(rows)
    assert_array_equal(encoded, [[np.nan, 0, np.nan], [np.nan, 0, 0]])
