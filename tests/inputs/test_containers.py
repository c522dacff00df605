"""The encoding depends on the values, never on what holds them."""

import enum
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.model import Column, Schema

nan = np.nan
LONG = "a string that is too long for a view"
SCHEMA = Schema(
    (
        Column("price"),
        Column("site", "string", ("a", "点击", LONG, "nine byte")),
        Column("user", "integer", (2**63 - 1, 7, 2**53 + 1)),
    )
)
COLUMNS = {
    "user": [7, None, 2**53 + 1, 2**53, 2**63 - 1, 7, 0],
    "extra": ["x"] * 7,
    "price": [1.5, None, -0.25, np.inf, 0.0, 3.0, 4.0],
    "site": ["点击", None, LONG, "", "A", "nine byte", LONG + "!"],
}
ENCODED = np.array(
    [
        [1.5, 1, 1],
        [nan, nan, nan],
        [-0.25, 2, 2],
        [np.inf, nan, -1],
        [0, -1, 0],
        [3, 3, 1],
        [4, -1, -1],
    ]
)
TABLE = pa.table(COLUMNS)
FRAME = pd.DataFrame(COLUMNS | {"user": pd.array(COLUMNS["user"], "Int64")})
ROWS = [[COLUMNS[name][row] for name in SCHEMA.names] for row in range(7)]

CONTAINERS = {
    "lists": COLUMNS,
    "records": TABLE.to_pylist(),
    "named tuples": list(FRAME.itertuples()),
    "pandas rows": [row for _, row in FRAME.astype(object).iterrows()],
    "nested lists": ROWS,
    "object array": np.array(ROWS, dtype=object),
    "arrow": TABLE,
    "arrow batch": TABLE.to_batches()[0],
    "arrow chunks": pa.concat_tables([TABLE[:3], TABLE[3:3], TABLE[3:]]),
    "arrow dictionaries": pa.table({n: TABLE[n].dictionary_encode() for n in COLUMNS}),
    "polars": pl.DataFrame(COLUMNS),
    "polars categorical": pl.DataFrame(COLUMNS).cast({"site": pl.Categorical}),
    "pandas": FRAME,
    "pandas objects": FRAME.astype(object),
    "pandas python strings": FRAME.astype({"site": "string[python]", "price": "Float64"}),
    "pandas categories": FRAME.astype("category"),
    "pandas arrow": TABLE.to_pandas(types_mapper=pd.ArrowDtype),
    "series": dict(FRAME.items()),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_encodes_alike(container):
    table = Encoder(SCHEMA).bind(CONTAINERS[container])
    assert_array_equal(table.encode(0, 7), ENCODED)
    assert_array_equal(table.encode(2, 6), ENCODED[2:6])
    assert_array_equal(table.encode(6, 7), ENCODED[6:])
    assert table.encode(3, 3).shape == (0, 3)
    assert table.values(1).tolist() == [text or "" for text in COLUMNS["site"]]
    assert table.values(2).tolist() == [-(2**63) if i is None else i for i in COLUMNS["user"]]


@given(st.lists(st.text("ab\0é", max_size=20), unique=True, max_size=30), st.data())
def test_arrow_strings_match_exactly(known, data):
    near = [text + end for text in known for end in ("", "\0", "a")] + [t[:-1] for t in known]
    offered = [*data.draw(st.permutations(near)), None]
    column = Column("s", "string", tuple(known))
    expected = [
        known.index(text) if text in known else nan if text in (None, column.stand_in) else -1
        for text in offered
    ]
    for layout in (pa.string(), pa.large_string(), pa.string_view()):
        assert_array_equal(
            Encoder(Schema((column,))).encode({"s": pa.array(offered, layout)}).T, [expected]
        )


@pytest.mark.parametrize("odd", [None, nan, pd.NA, np.float32("nan"), np.str_("a"), "\ud800"])
def test_long_columns_of_objects(odd):
    schema = Schema(SCHEMA.columns[1:2])
    texts = [*COLUMNS["site"] * 30, odd]
    expected = [*ENCODED[:, 1].tolist() * 30, {"a": 0, "\ud800": -1}.get(odd, nan)]
    assert_array_equal(Encoder(schema).encode({"site": texts}).T, [expected])
    assert_array_equal(
        Encoder(schema).encode(np.array([texts], object).T[::-1]).T, [expected[::-1]]
    )
    with pytest.raises(InputError, match=r"holds 1\.5"):
        Encoder(schema).encode({"site": [*texts, 1.5]})


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_ids_in_a_numeric_matrix(dtype):
    schema = Schema(
        (Column("a", "integer", (7, 0)), Column("b"), Column("c", "integer", (-5, 2**53 + 1)))
    )
    matrix = np.tile([[0, 3, -5], [7, 4, 7]], (50, 1)).astype(dtype)
    expected = np.tile([[1.0, 3, 0], [0, 4, -1]], (50, 1))
    matrix[99, 2], expected[99, 2] = (2**53 + 1, 1) if dtype is np.int64 else (nan, nan)
    assert_array_equal(Encoder(schema).encode(matrix), expected)
    for unfit in () if dtype is np.int64 else (0.5, np.inf, 2.0 ** (np.finfo(dtype).nmant + 1)):
        matrix[70, 0] = unfit
        with pytest.raises(InputError, match="Column 'a' holds"):
            Encoder(schema).encode(matrix)


def test_a_scalar_stands_for_a_whole_column():
    request = {"price": np.array([1, 2]), "site": "a", "user": np.array(7)}
    assert_array_equal(Encoder(SCHEMA).encode(request), [[1, 0, 1], [2, 0, 1]])
    assert_array_equal(Encoder(SCHEMA).bind(request).values(2), [7, 7])
    assert_array_equal(Encoder(SCHEMA).encode(request | {"price": 3}), [[3, 0, 1]])
    assert Encoder(SCHEMA).encode(request | {"price": []}).shape == (0, 3)


def test_other_spellings_of_a_value():
    Site = enum.Enum("Site", {"FIRST": "a"}, type=str)
    row = {"price": Decimal("1.5"), "site": Site.FIRST, "user": 7.0}
    assert_array_equal(Encoder(SCHEMA).encode([row]), [[1.5, 0, 1]])
    empty = pd.DataFrame({"price": [pd.NA], "site": [nan], "user": [nan]})
    assert np.isnan(Encoder(SCHEMA).encode(empty)).all()
    assert np.isnan(Encoder(SCHEMA).encode([["", "", ""]])).all()
    assert Encoder(SCHEMA).encode([]).shape == (0, 3)


def test_unsigned_ids_keep_their_bits():
    schema = Schema((Column("id", "integer", (-1, -2)),))
    for ids in ([2**64 - 2], np.array([2**64 - 2], np.uint64), pa.array([2**64 - 2], pa.uint64())):
        assert Encoder(schema).encode({"id": ids}) == 1


@pytest.mark.parametrize(("absent_is_missing", "absent"), [(False, 0), (True, nan)])
def test_absent_sparse_entries(absent_is_missing, absent):
    schema = Schema((Column("a"), Column("b")), absent_is_missing=absent_is_missing)
    matrix = sparse.coo_array(([0.0, 2.0], ([0, 1], [0, 1])), shape=(2, 2))
    assert_array_equal(Encoder(schema).encode(matrix), [[0, absent], [absent, 2]])
    assert_array_equal(Encoder(schema).bind(matrix).values(1), [absent, 2])


def test_arrays_lose_no_precision_and_no_mask():
    schema = Schema((Column("a"),))
    assert Encoder(schema).encode(np.array([[2**24 + 1]], np.int32)) == 2**24 + 1
    assert_array_equal(Encoder(schema).encode(np.ma.masked_equal([[1], [2]], 2)), [[1], [nan]])
    assert Encoder(schema).encode(np.array([[1.5]], ">f8")).dtype == np.float64


def test_decoding_inverts_encoding():
    assert_array_equal(Encoder(SCHEMA).encode(Encoder(SCHEMA).decode(ENCODED)), ENCODED)


@pytest.mark.parametrize("dtype", [object, "string[python]", "string[pyarrow]"])
def test_each_frame_is_read_by_its_own_categories(dtype):
    encoder, sites = Encoder(Schema(SCHEMA.columns[1:2])), np.array(SCHEMA.columns[1].vocabulary)
    for seed in range(20):  # New categories take the addresses of those that are gone.
        order = np.random.default_rng(seed).permutation(4)
        site = pd.Categorical.from_codes([0, -1, 3, 1], pd.Index(sites[order], dtype=dtype))
        frame, expected = pd.DataFrame({"site": site}), [order[0], nan, order[3], order[1]]
        assert_array_equal(encoder.encode(frame)[:, 0], expected)
        assert_array_equal(encoder.encode(frame[::-2])[:, 0], expected[::-2])
