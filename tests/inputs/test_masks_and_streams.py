import io

import lightgbm
import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import gbdtlr_export as gx
from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.inputs.tables import open_table
from gbdtlr_export.model import Column, Schema
from tests.support.exactness import assert_exact


@pytest.mark.parametrize("dtype", [float, np.float32, int])
def test_a_masked_value_is_missing_in_every_form(dtype):
    values = np.random.default_rng(0).normal(size=(300, 2))
    labels = (values[:, 0] > 1) | (np.arange(300) < 60)
    values[:60, 0] = np.nan
    trees = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(values, labels)
    scorer = gx.Scorer(gx.convert(trees, check=False))
    expected = trees.predict_proba(np.array([[np.nan, 0], [0, 1]]))[:, 1]
    masked = np.ma.masked_equal(np.array([[-9, 0], [0, 1]], dtype), -9)
    text = io.StringIO("x0,x1\n,0\n0,1")
    structured = np.genfromtxt(text, dtype, delimiter=",", names=True, usemask=True)
    for rows in (
        masked,
        list(masked),
        [list(row) for row in masked],
        [{"x0": row[0], "x1": row[1]} for row in masked],
        structured,
        list(structured),
    ):
        assert_exact(scorer.predict(rows), expected)
        assert_exact([scorer.predict_one(row) for row in rows], expected)
    assert_exact(scorer.predict({"x0": masked[:, 0], "x1": list(masked[:, 1])}), expected)
    for scalar in (np.ma.masked, np.ma.array(5, dtype, mask=True)):
        assert_exact(scorer.predict({"x0": scalar, "x1": [0]}), expected[:1])


def test_rows_of_times_are_not_taken_for_numbers():
    times = np.array([[1]], "datetime64[ns]")
    for rows in (list(times), np.ma.array(times)):
        with pytest.raises(InputError, match="holds dates"):
            Encoder(Schema((Column("a"),))).encode(rows)


def test_a_stream_is_read_once():
    encoder, source = Encoder(Schema((Column("a"),))), pa.table({"a": [1, 2]})
    stream = source.to_reader()
    table = open_table(stream)
    for _ in range(2):
        assert_array_equal(encoder.encode(table), [[1], [2]])
    with pytest.raises(InputError, match="read already"):
        encoder.encode(stream)
    assert encoder.encode(source[:0].to_reader()).shape == (0, 1)
