"""Compiled code gives what the Python rules give for each value, or refuses where they do."""

import enum
import pickle
import sys
from collections import OrderedDict
from decimal import Decimal

import numba
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.compiled import descriptors
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.inputs.values import read_value
from gbdtlr_export.model import Column, Schema

TEXTS = (
    "a",
    "é",
    "点击",
    "😀",
    "a\0",
    "8 bytes!",
    "nine byte",
    "twelve bytes",
    "thirteen byte" * 3,
)
IDS = (0, 1, -1, 7, 255, -128, 2**24, 2**32 - 1, 2**53 + 1, 2**63 - 1, -2)
SCHEMA = Schema((Column("n"), Column("é s", "string", TEXTS), Column("i" * 20, "integer", IDS)))
ENCODER = Encoder(SCHEMA)
ALONE = [Encoder(Schema((column,))) for column in SCHEMA.columns]


class Shouting(str):
    def __str__(self):
        return self.upper()


Word = enum.StrEnum("Word", {"FIRST": "a", "OTHER": "b"})
Number = enum.IntEnum("Number", {"SEVEN": 7})
MISSING = [None, float("nan"), np.float32("nan"), np.float64("nan"), pd.NA, np.ma.masked, ""]
WHOLE = [*IDS, 3, -(2**63), 2**63, 2**64 - 2, True, False, np.True_, np.int64(7), np.int32(-1)]
WHOLE += [np.uint8(255), np.uint64(2**64 - 1), Number.SEVEN, Decimal(7), 7.0, -0.0, np.float32(7)]
FRACTIONS = [1.5, np.inf, 2.0**53, np.float32(2**24), np.float16(2048), 2**64, -(2**63) - 1]
WORDS = [*TEXTS, *(t + "\0" for t in TEXTS), *(t[:-1] for t in TEXTS), "\ud800", "1"]
WORDS += [np.str_("é"), Shouting("a"), *Word]
NEVER = [b"a", 10**400, 1j, np.datetime64(1, "ns"), np.timedelta64(1, "ns"), object()]
FITTING = [st.sampled_from(values + MISSING) for values in (WHOLE + FRACTIONS, WORDS, WHOLE)]
ANY = st.sampled_from(MISSING + WHOLE + FRACTIONS + WORDS + NEVER)


def by_the_rules(column, values):
    codes = {None: np.nan, column.stand_in: np.nan} if column.kind != "numeric" else {}
    codes |= {category: code for code, category in enumerate(column.vocabulary)}
    read = [read_value(column, value) for value in values]
    return np.array([codes.get(value, -1) for value in read] if codes else read, float)


def assert_follows_the_rules(encoder, data, columns):
    try:
        expected = list(map(by_the_rules, encoder.schema.columns, columns))
    except InputError:
        with pytest.raises(InputError, match="holds"):
            encoder.encode(data)
    else:
        assert_array_equal(encoder.encode(data).T, expected)


def objects(values):
    return np.fromiter(values, object, len(values))


@given(
    st.lists(st.tuples(*FITTING), min_size=1, max_size=6),
    st.lists(st.tuples(ANY, ANY, ANY), max_size=1),
    st.randoms(),
)
def test_python_values_in_every_container(rows, odd_rows, random):
    rows, names = rows + odd_rows, SCHEMA.names
    columns = [list(column) for column in zip(*rows, strict=True)]
    records = [dict(zip(names, row, strict=True)) for row in rows]
    for data in (
        rows,
        list(map(list, rows)),
        list(map(objects, rows)),
        np.column_stack(list(map(objects, columns))),
        records,
        [dict(random.sample([*record.items(), ("extra", 0)], 4)) for record in records],
        [{name.upper(): value for name, value in record.items()} for record in records],
        [OrderedDict(record) if random.random() < 0.5 else record | {0: 0} for record in records],
        dict(zip(names, columns, strict=True)),
        dict(zip(names, map(tuple, columns), strict=True)),
        {name: objects(c[::-1])[::-1] for name, c in zip(names, columns, strict=True)},
    ):
        assert_follows_the_rules(ENCODER, data, columns)
    visitor = records[-1] | {"n": columns[0]}
    repeated = ([value] * len(rows) for value in rows[-1][1:])
    assert_follows_the_rules(ENCODER, visitor, [columns[0], *repeated])


@pytest.mark.parametrize("position", range(3))
def test_each_value_in_each_kind_of_column(position):
    encoder, name = ALONE[position], SCHEMA.names[position]
    for value in MISSING + WHOLE + FRACTIONS + WORDS + NEVER:
        for data in ([[value]], [{name: value}], {name: [value]}, {name: value}):
            assert_follows_the_rules(encoder, data, [[value]])


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("dtype", [*"?bBhHiIlLqQefdg", ">i4", ">f8"])
def test_numbers_of_every_numpy_type(dtype):
    for numbers in ([*IDS, -(2**63)], [0, 7, 1, 3], [np.nan, 7], [1.5, 7]):
        if np.dtype(dtype).kind != "f" and isinstance(numbers[0], float):
            continue
        array = np.array(numbers).astype(dtype)
        packed = np.zeros(len(array), [("pad", "u1"), ("value", dtype)])
        packed["value"] = array
        for encoder, name in zip(ALONE, SCHEMA.names, strict=True):
            for column in (array, array[::-1], packed["value"]):
                for data in ({name: column}, column[:, None], list(column[:, None])):
                    assert_follows_the_rules(encoder, data, [list(column)])


ARROW_VALUES = {
    **dict.fromkeys(("int8", "int16", "int32", "int64"), (0, 7, -1, -128, 3)),
    **dict.fromkeys(("uint8", "uint16"), (0, 255, 3)),
    "uint32": (7, 2**32 - 1),
    "uint64": (7, 2**64 - 2, 2**53 + 1),
    **dict.fromkeys(("float32", "float64"), (7.0, 0.0, -1.0, np.nan, 3.0, 1.5)),
    "bool": (True, False),
    **dict.fromkeys(("string", "large_string", "string_view"), (*TEXTS, "", "b", "thirteen bytes")),
    "null": (None,),
}


@given(st.sampled_from(list(ARROW_VALUES)), st.data())
def test_arrow_arrays_of_every_layout(kind, data):
    choices = st.sampled_from((*ARROW_VALUES[kind], None))
    values = data.draw(st.lists(choices, min_size=1, max_size=30))
    skip = data.draw(st.integers(0, len(values) - 1))
    array = pa.array(values, pa.type_for_alias(kind))
    backwards = pa.array(range(len(values))[::-1], pa.int8())
    layouts = [array, pa.DictionaryArray.from_arrays(backwards, pa.array(values[::-1], array.type))]
    if kind not in ("string_view", "null"):
        layouts.append(array.dictionary_encode())
    for layout in layouts:
        column = layout[skip:]
        for encoder, name in zip(ALONE, SCHEMA.names, strict=True):
            table = pa.table({"extra": column, name: column})
            chunked = pa.chunked_array([column[:1], column[1:]])
            frame = pl.DataFrame({name: pl.from_arrow(array)})[skip:]
            for given_data in ({name: column}, {name: chunked}, table, frame):
                assert_follows_the_rules(encoder, given_data, [values[skip:]])


def test_what_lies_under_a_null_is_never_read():
    nulls, name = pa.py_buffer(b"\x01"), SCHEMA.names[2]
    ids = pa.Array.from_buffers(pa.float64(), 2, [nulls, pa.py_buffer(np.array([7, 1.5]))])
    indices = pa.Array.from_buffers(pa.int64(), 2, [nulls, pa.py_buffer(np.array([0, 2**40]))])
    for column in (ids, pa.DictionaryArray.from_arrays(indices, pa.array([7]))):
        assert_array_equal(ALONE[2].encode({name: column}), [[3], [np.nan]])
    views = pa.py_buffer(np.array([1, ord("a"), 0, 0, 99, 0, 2**30, 2**30], np.int32))
    texts = pa.Array.from_buffers(pa.string_view(), 2, [nulls, views])
    assert_array_equal(ALONE[1].encode({SCHEMA.names[1]: texts}), [[0], [np.nan]])


def test_polars_types_that_need_the_python_rules():
    values = (pl.Series([7, None], dtype=pl.Object), pl.Series([7, None], dtype=pl.Decimal(9, 2)))
    for series in values:
        assert_array_equal(ALONE[0].encode(pl.DataFrame({"n": series})), [[7], [np.nan]])


def test_pandas_without_its_private_accessor():
    class Later(pd.DataFrame):
        _get_column_array = None

    columns = [[1.5, None], ["é", None], pd.array([7, None], "Int64")]
    data = dict(zip(SCHEMA.names, columns, strict=True))
    for frame in (pd.DataFrame(data), Later(data)):
        assert_follows_the_rules(ENCODER, frame, columns)


def test_no_reference_or_arrow_buffer_is_leaked_or_lost():
    text, number, bad = "".join(["nine", " byte"]), Decimal(7), object()
    record = dict(zip(SCHEMA.names, (number, text, number), strict=True))
    array = np.array([7], np.float16)

    def encode_everything():
        ENCODER.encode([record, OrderedDict(record)])
        ENCODER.encode(record | {"n": array})
        ENCODER.encode(pa.Table.from_pylist([record]))
        for data in ([record, record | {"n": bad}], record | {SCHEMA.names[2]: np.array([1.5])}):
            with pytest.raises(InputError):
                ENCODER.encode(data)

    def counts():
        return [
            *map(sys.getrefcount, (text, number, bad, record, array)),
            pa.total_allocated_bytes(),
        ]

    encode_everything()
    before = counts()
    for _ in range(20):
        encode_everything()
    assert counts() == before


def test_a_container_that_is_emptied_while_it_is_read():
    class Emptying(float):
        def __float__(self):
            container.clear()
            return 1.0

    container = [Emptying(), *map(float, range(5))]
    with pytest.raises(IndexError):
        ALONE[0].encode({"n": container})
    container = [{"n": Emptying()}, {"n": 1.5}]
    with pytest.raises(IndexError):
        ALONE[0].encode(container)
    container = dict(zip(SCHEMA.names, (Emptying(), "".join("8 bytes!"), 2**40), strict=True))
    with pytest.raises(InputError, match="no column"):
        ENCODER.encode([container])


def test_rows_may_lack_optional_columns_or_respell_them():
    encoder = Encoder(Schema((Column("a"), Column("b"))), ["b"])
    rows = [
        {"a": 1},
        {"a": 1, "id": 0},
        {"a": 1, "B": 2},
        {"a": 1, Shouting("b"): 2},
        {"b": 2, "a": 1},
    ]
    expected = [[1, np.nan]] * 2 + [[1, 2]] * 3
    for _ in range(2):  # the second time, the keys have been met before
        assert_array_equal(encoder.encode(rows), expected)
        assert_array_equal([encoder.encode(row)[0] for row in rows], expected)
    assert_array_equal(encoder.bind(rows).values(1), np.array(expected)[:, 1])


def test_descriptors_need_no_python_objects():
    numbers, text, offsets = (
        np.array([1.5, 9, 2.5]),
        np.array([*"é".encode()], "u1"),
        np.array([0, 2]),
    )
    ids = np.array([7, -128], np.int16)
    columns = np.zeros(3, descriptors.DESCRIPTOR).view(np.recarray)
    columns.kind = descriptors.FLOAT, descriptors.TEXT, descriptors.SIGNED
    columns["size"], columns.stride, columns.length = (8, 8, 2), (16, 0, 2), (2, 1, 2)
    columns.values = [array.ctypes.data for array in (numbers, text, ids)]
    columns.offsets[1], columns.is_constant[1] = offsets.ctypes.data, True

    def encode(maps, columns, cells, spare):
        return descriptors.encode_columns(maps, columns, 2, cells, 2, spare)

    maps, cells, floats = ENCODER.reader.maps, np.empty(6), numba.float64[::1]
    types = maps.numba_type(), numba.from_dtype(descriptors.DESCRIPTOR)[::1], floats, floats
    compiled = numba.njit(types, nogil=True, _nrt=False)(encode).get_overload(types)
    assert compiled(maps.address, np.asarray(columns), cells, np.empty(2)) == -1
    assert_array_equal(cells, [1.5, 2.5, 1, 1, 3, 5])


@pytest.mark.parametrize("order", "CF")
def test_a_matrix_of_several_runs(order):
    encoder = Encoder(Schema(SCHEMA.columns[::2]))
    matrix = np.asarray(np.random.default_rng(0).integers(-2, 9, (70_001, 2)), float, order=order)
    expected = [
        matrix[:, 0],
        by_the_rules(SCHEMA.columns[2], range(-2, 9))[matrix[:, 1].astype(int) + 2],
    ]
    assert_array_equal(encoder.encode(matrix).T, expected)
    matrix[-1, 1] = 0.5
    with pytest.raises(InputError, match=r"holds 0\.5"):
        encoder.encode(matrix)


def test_a_column_that_is_shorter_than_it_claims_is_refused():
    class Short:
        def __len__(self):
            return 900

        def __array__(self, dtype=None, copy=None):
            return np.zeros(3)

    with pytest.raises(InputError, match="3 values for 900 rows"):
        ALONE[0].encode({"n": Short()})


def test_a_copied_encoder_stands_alone():
    original = Encoder(SCHEMA, ["n"], [np.array([], int), np.array([1]), np.array([3])])
    rows = [{SCHEMA.names[1]: text, SCHEMA.names[2]: 7} for text in ("a", "é")]
    original.encode(rows)
    copied = pickle.loads(pickle.dumps(original))
    del original
    assert_array_equal(copied.encode(rows), [[np.nan, -1, 3], [np.nan, 1, 3]])


@pytest.mark.parametrize("lowest", [0, -3, 2**63 - 20, -(2**63) + 1, -(2**63)])
def test_ids_that_lie_close_together(lowest):
    known = [lowest + step for step in (7, 0, 19, 2, 3)]
    encoder = Encoder(Schema((Column("id", "integer", known),)))
    stand_in = encoder.schema.columns[0].stand_in
    near = range(max(lowest - 3, -(2**63)), min(lowest + 23, 2**63))
    ids = [*near, 0, 2**63 - 1, -(2**63), stand_in]
    expected = [np.nan if i == stand_in else known.index(i) if i in known else -1 for i in ids]
    for column in (ids, np.array(ids)):
        np.testing.assert_array_equal(encoder.encode({"id": column})[:, 0], expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_close_ids_that_come_as_floats(dtype):
    encoder = Encoder(Schema((Column("id", "integer", (4, -2, 0, 9)),)))
    ids = np.tile(np.array([-3, -2, -0.0, 1, 4, 9, 10, 11, 12, np.nan, -1e7, 1e7], dtype), 3)
    expected = np.tile([-1, 1, 2, -1, 0, 3, -1, -1, -1, np.nan, -1, -1], 3)
    np.testing.assert_array_equal(encoder.encode(ids[:, None])[:, 0], expected)
    for unfit in (4.5, -0.5, np.inf, 2.0**53):
        with pytest.raises(InputError, match="'id' holds"):
            encoder.encode(np.append(ids, dtype(unfit))[:, None])
