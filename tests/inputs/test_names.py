"""Which of the caller's columns is which of the model's."""

import sqlite3
from collections import namedtuple

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import RandomForestClassifier

import gbdtlr_export as gx
from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.inputs.names import locate
from gbdtlr_export.model import Column, Schema
from tests.support.exactness import assert_exact

VALUES = np.random.default_rng(0).normal(size=(200, 12))
LABELS = VALUES[:, 0] + VALUES[:, 2] > 0
UNNAMED = Schema((Column("x0"), Column("x1")), named=False)


def schema_of(*names):
    return Schema(tuple(map(Column, names)))


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize(
    "labels",
    [
        range(11, -1, -1),
        sorted(f"f{at}" for at in range(12)),
        sorted(f"Column_{at}" for at in range(12)),
        [f"x{at}" for at in range(12)],
        [f"x{at}" for at in range(1, 13)],
    ],
)
def test_a_model_without_names_reads_a_frame_as_its_library_does(labels):
    forest = RandomForestClassifier(3, random_state=0).fit(VALUES, LABELS)
    scorer, frame = gx.Scorer(gx.convert(forest, check=False)), pd.DataFrame(VALUES, columns=labels)
    expected = forest.predict_proba(frame)[:, 1]
    assert_exact(scorer.predict(frame), expected)
    assert_exact(scorer.predict(pa.table(frame)), expected)
    assert_exact([scorer.predict_one(row) for _, row in frame[:20].iterrows()], expected[:20])


def test_made_up_names_count_only_where_position_cannot():
    encode = Encoder(UNNAMED).encode
    assert_array_equal(encode({"x1": [1], "x0": [2]}), [[2, 1]])
    assert_array_equal(encode(pd.DataFrame({"x1": [1], "label": [0], "x0": [2]})), [[2, 1]])
    assert_array_equal(encode([{"f0": 1, "f1": 2}]), [[1, 2]])
    with pytest.raises(InputError, match="not clear which to follow"):
        encode(pd.DataFrame({"x1": [1], "x0": [2]}))
    with pytest.raises(InputError, match="not clear which to follow"):
        Encoder(UNNAMED, ["x1"]).encode(pd.DataFrame({"x0": [1], "other": [2]}))
    for mapping in ({"b": [1], "a": [2]}, [{"b": 1, "a": 2}], {"f1": [1], "f0": [2]}):
        with pytest.raises(InputError, match="keys have no fixed order"):
            encode(mapping)


@pytest.mark.parametrize(
    ("wanted", "offered", "expected"),
    [
        (["a_b"], ["x", "a b"], [1]),
        (["a b"], ["x", "A_B"], [1]),
        (["a_b"], ["a b", "a_b"], [1]),
        (["a_b"], ["A B", "a b"], [1]),
        (["a", "A"], ["A", "a"], [1, 0]),
        (["é"], [" E\u0301"], [0]),
        (["ab"], ["Ab", "aB"], "two columns named 'Ab' and 'aB'"),
        (["ab", "Ab"], ["AB"], "more than one of the model's"),
        (["a", "A"], ["A"], "no column 'a'"),
    ],
)
def test_other_spellings_match_if_only_one_reading_is_possible(wanted, offered, expected):
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            locate(schema_of(*wanted), offered, ())
    else:
        assert locate(schema_of(*wanted), offered, ()) == expected


def sqlite_rows(frame, columns="*"):
    database = sqlite3.connect(":memory:")
    frame.to_sql("t", database, index=False)
    database.row_factory = sqlite3.Row
    rows = database.execute(f"select {columns} from t").fetchall()
    database.close()
    return rows


def spark_rows(frame):
    row = pytest.importorskip("pyspark.sql").Row
    return [row(**record) for record in frame.to_dict("records")]


def sqlalchemy_rows(frame):
    sqlalchemy = pytest.importorskip("sqlalchemy")
    engine = sqlalchemy.create_engine("sqlite://")
    with engine.connect() as connection:
        frame.to_sql("t", connection, index=False)
        rows = connection.execute(sqlalchemy.text("select * from t")).all()
    engine.dispose()
    return rows


class OtherFrame:
    def __init__(self, frame):
        self.columns, self.__array__ = frame.columns, frame.__array__
        self.rows = frame.to_dict("records")

    def __iter__(self):
        return iter(self.rows)


NAMED_ROWS = {
    "spark": spark_rows,
    "sqlite": sqlite_rows,
    "sqlalchemy": sqlalchemy_rows,
    "named tuples": lambda frame: [namedtuple("Row", list(frame))(*row) for row in frame.values],
    "polars structs": lambda frame: pl.from_pandas(frame).to_struct(),
    "arrow structs": lambda frame: pa.array(frame.to_dict("records")),
    "chunked arrow structs": lambda frame: pa.table(frame).to_struct_array(),
    "arrow struct scalars": lambda frame: list(pa.array(frame.to_dict("records"))),
    "numpy records": lambda frame: list(frame.to_records(index=False)),
    "masked records": lambda frame: list(np.ma.array(np.asarray(frame.to_records(index=False)))),
    "another library's frame": OtherFrame,
}


@pytest.fixture(scope="module")
def trees():
    frame = pd.DataFrame(VALUES[:, :3], columns=["a", "b", "c"])
    return lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(frame, LABELS)


@pytest.mark.parametrize("kind", NAMED_ROWS)
def test_rows_that_carry_names_bind_by_them(trees, kind):
    frame = pd.DataFrame(VALUES[:20, :3], columns=["a", "b", "c"])
    expected, scorer = trees.predict_proba(frame)[:, 1], gx.Scorer(gx.convert(trees, check=False))
    rows = NAMED_ROWS[kind](frame[["b", "c", "a"]])
    assert_exact(scorer.predict(rows), expected)
    assert_exact([scorer.predict_one(row) for row in rows], expected)


def test_a_row_that_repeats_a_needed_name_is_refused():
    frame, encoder = pd.DataFrame({"a": [1], "b": [2]}), Encoder(schema_of("a"))
    assert encoder.encode(sqlite_rows(frame, "b, a, b")) == 1
    with pytest.raises(InputError, match="two columns named 'a'"):
        encoder.encode(sqlite_rows(frame, "a, b as a"))


def test_an_optional_column_is_found_under_another_spelling(trees):
    scorer = gx.Scorer(gx.convert(trees, check=False), optional=["a"])
    row = {"b": 0, "c": 0}
    assert scorer.predict_one(row | {"A": 3}) == scorer.predict_one(row | {"a": 3})
    assert scorer.predict_one(row | {"A": 3}) != scorer.predict_one(row)


@pytest.mark.parametrize(("name", "key"), [("_a", " a"), ("a ", "a_"), ("a_b", " A b")])
def test_another_spelling_of_an_optional_column_is_found_every_time(name, key):
    encoder = Encoder(Schema((Column(name), Column("b"))), optional=[name])
    for data in ([{key: 3, "b": 1}] * 2, {key: [3, 3], "b": 1}) * 2:
        assert encoder.encode(data).tolist() == [[3, 1], [3, 1]]
