from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.inference import infer_schema
from gbdtlr_export.model import Column

COLUMNS = {
    "count": [1, 2, 2, 3, 3],
    "site": ["c", "", "b", "b", "a"],
    "ad": [5, None, 9, 9, 4],
    "user": [2**53 + 1, 1, 1, 1, 1],
    "new": [True, False, None, True, True],
}


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_kinds_and_vocabularies(container):
    assert infer_schema(container(COLUMNS), categorical=["ad"]).columns == (
        Column("count"),
        Column("site", "string", ("b", "a", "c")),
        Column("ad", "integer", (9, 4, 5)),
        Column("user", "integer", (1, 2**53 + 1)),
        Column("new"),
    )


def test_category_types_are_categorical_unless_fractional():
    frame = pd.DataFrame(
        {"a": [2, 1, 2], "b": ["x", None, "x"], "c": [0.5, 1, 2]}, dtype="category"
    )
    assert [column.kind for column in infer_schema(frame).columns] == [
        "integer",
        "string",
        "numeric",
    ]


def test_an_empty_string_among_numbers_is_missing():
    assert infer_schema({"a": [0.5, ""]}).columns == (Column("a"),)


def test_long_ids_from_a_database_keep_their_digits():
    data = {"id": [Decimal(2**60 + 1)], "price": [Decimal("1.50")]}
    assert infer_schema(data).columns == (Column("id", "integer", (2**60 + 1,)), Column("price"))


@pytest.mark.parametrize(
    "text",
    [
        *("2024-01-31", "2024/1/31 9:05", "2024-01-31T09:05:00.123+08:00", "20:15:01"),
        *("1/31/24 9:05 PM", "31.01.2024", "31-Jan-24", "January 31, 2024", "2024年1月31日"),
        *("Wed, 31 Jan 2024 09:05:00 GMT", "1.57"),
    ],
)
def test_dates_and_fractions_are_categories_only_if_marked(text):
    with pytest.raises(InputError, match=r"'a' holds (dates|numbers).*`categorical`"):
        infer_schema({"a": [text, None]})
    marked = (Column("a", "string", (text,)),)
    assert infer_schema({"a": [text]}, ["a"]).columns == marked
    assert infer_schema(pd.DataFrame({"a": [text]}, dtype="category")).columns == marked


@pytest.mark.parametrize("text", ["10.2.1", "16:9", "18-24", "May", "20240131", "555-12-3456"])
def test_text_that_is_a_little_like_a_date_is_a_category(text):
    assert infer_schema({"a": [text]}).columns == (Column("a", "string", (text,)),)


def test_arrays_get_made_up_names():
    schema = infer_schema(np.array([[0.5, 3]]), categorical=[1])
    assert schema.columns == (Column("x0"), Column("x1", "integer", (3,)))
    assert not schema.named


@pytest.mark.parametrize(
    ("data", "categorical", "message"),
    [
        ({"a": [1]}, ["b"], "lists 'b'"),
        ({"a": ["x", 1, 2]}, None, "'a' holds both numbers and text"),
        ({"a": [0.5]}, ["a"], "'a' holds 0.5"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), None, "2 columns named 'a'"),
        ({}, None, "no columns"),
    ],
)
def test_refusals(data, categorical, message):
    with pytest.raises(InputError, match=message):
        infer_schema(data, categorical)
