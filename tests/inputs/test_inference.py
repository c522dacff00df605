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


def test_arrays_get_made_up_names():
    schema = infer_schema(np.array([[0.5, 3]]), categorical=[1])
    assert schema.columns == (Column("x0"), Column("x1", "integer", (3,)))
    assert not schema.named


@pytest.mark.parametrize(
    ("data", "categorical", "message"),
    [
        ({"a": [1]}, ["b"], "lists 'b'"),
        ({"a": ["x", 1]}, None, "'a' holds 1"),
        ({"a": [0.5]}, ["a"], "'a' holds 0.5"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), None, "2 columns named 'a'"),
        ({}, None, "no columns"),
    ],
)
def test_refusals(data, categorical, message):
    with pytest.raises(InputError, match=message):
        infer_schema(data, categorical)
