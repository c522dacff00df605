"""Libraries whose fields are only the columns in use, and whose records leave fields out."""

import ctypes

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier

import gbdtlr_export as gx
from tests.support.hashed import LIBRARIES, entries, hashed_booster, hashed_visitor
from tests.support.native import ABSENT, Caller, Refused


def records_for(model, rows):
    names = [model.feature_names[at] for at in model.columns_read]
    return [[record.get(name, ABSENT) for name in names] for record in entries(rows)]


@pytest.mark.parametrize("library", LIBRARIES)
def test_an_absent_field_is_what_a_sparse_row_leaves_out(library, tmp_path):
    trees, rows = hashed_booster(library)
    model, expected = gx.convert(trees), trees.predict_proba(rows)[:, 1]
    caller = Caller(model, tmp_path, sparse=True)
    records = records_for(model, rows)
    for kernels in caller.library.workspaces:
        caller.kernels = kernels
        assert_allclose([caller.record(each)[0, 0, 0] for each in records], expected, atol=1e-6)
        assert_allclose(caller.candidates(records)[0, :, 0], expected, atol=1e-6)
        for visitor, own in zip(records[:20], expected, strict=False):
            assert_allclose(caller.candidates(records[-1:], visitor)[0], own, atol=1e-6)
        assert_allclose(caller.candidates([[]], positions=[])[0], expected[-1], atol=1e-6)
    describe = caller.library.functions.gbdtlr_describe
    describe.restype = ctypes.POINTER(ctypes.c_char_p)
    assert describe()[0].decode() == model.id


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_visitors_and_a_candidates_entries_add_up_as_in_the_hasher(library, tmp_path):
    (trees, rows), (alone, together) = hashed_booster(library), hashed_visitor()
    model, expected = gx.convert(trees), trees.predict_proba(together)[:, 1]
    caller = Caller(model, tmp_path, sparse=True)
    (visitor,), candidates = records_for(model, alone), records_for(model, rows)
    found = caller.candidates(candidates * 3, visitor)[0, :, 0]
    assert_allclose(found, np.tile(expected, 3), atol=1e-6)
    with pytest.raises(Refused, match="holds text"):
        caller.candidates([[1.0] * len(visitor)], ["a"] * len(visitor))


def test_in_named_columns_a_candidates_entry_wins(tmp_path):
    frame = pd.DataFrame({"bid": np.arange(100.0)})
    trees = lightgbm.LGBMRegressor(n_estimators=3, verbose=-1, n_jobs=1).fit(frame, frame["bid"])
    caller = Caller(gx.convert(trees), tmp_path, sparse=True)
    found = caller.candidates(frame.to_numpy().tolist(), [50.0])[0, :, 0]
    assert_allclose(found, trees.predict(frame), rtol=1e-12)


@pytest.mark.parametrize(
    ("classifier", "classes"),
    [
        (GradientBoostingClassifier(n_estimators=3, random_state=0), 2),
        (lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1), 3),
        (lightgbm.LGBMClassifier(n_estimators=3, zero_as_missing=True, verbose=-1, n_jobs=1), 2),
        (CalibratedClassifierCV(GradientBoostingClassifier(n_estimators=3, random_state=0)), 2),
    ],
)
def test_other_kinds_of_model_score_as_in_their_library(classifier, classes, tmp_path):
    rows = hashed_booster("lightgbm")[1].copy()
    rows.data = np.nan_to_num(rows.data)
    classifier.fit(rows, rows @ np.arange(256) // 7 % classes)
    model, files = gx.convert(classifier), [tmp_path / "model.onnx", tmp_path / "model.so"]
    gx.to_onnx(model, files[0], sparse=True)
    gx.to_native(model, files[1], sparse=True)
    report = gx.verify(model, classifier, rows, exported=files)
    assert report.ok, report
    assert (len(report.engines), report.data_rows) == (3, rows.shape[0])


def test_the_hashers_default_width_gives_small_files(tmp_path):
    trees, rows = hashed_booster("lightgbm", 2**20)
    model, files = gx.convert(trees), [tmp_path / "wide.onnx", tmp_path / "wide.so"]
    gx.to_onnx(model, files[0])
    gx.to_native(model, files[1])
    report = gx.verify(model, trees, rows[-16:], exported=files)
    assert report.ok, report
    assert [each.rows > 16 for each in report.engines] == [True] * 3
    assert max(file.stat().st_size for file in files) < 2**20
