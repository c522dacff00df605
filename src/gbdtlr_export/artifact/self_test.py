"""Rows and expected scores, saved with a model so that any reader can check itself."""

from typing import NamedTuple

import numpy as np

from gbdtlr_export.artifact.contents import take
from gbdtlr_export.model import UNSEEN, Model, reference
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.checks import require
from gbdtlr_export.model.landmarks import self_test_rows

_RAW_TOLERANCE = 1e-12
_PREDICTION_TOLERANCE = 1e-6


class SelfTest(NamedTuple):
    """Encoded rows and their scores, under the names that the arrays have in a file."""

    test_rows: Array
    test_raw: Array
    test_prediction: Array

    @classmethod
    def of(cls, model: Model) -> "SelfTest":
        # Adding zero drops -0.0, which NumPy's sorts keep or not depending on the processor.
        rows = self_test_rows(model) + 0.0
        return cls(rows, *_scores(model, rows))

    @classmethod
    def take_from(cls, arrays: dict[str, Array], model: Model) -> "SelfTest":
        columns = model.schema.columns
        rows = take(arrays, "test_rows", "<f8", None, len(columns))
        require(0 < len(rows) <= 256, "its self-test does not have 1 to 256 rows")
        codes = rows[:, [column.kind != "numeric" for column in columns]]
        sizes = [len(column.vocabulary) for column in columns if column.kind != "numeric"]
        known = (codes >= UNSEEN) & (codes < sizes) & (codes == np.floor(codes))
        require((known | np.isnan(codes)).all(), "its self-test has a category that is not there")
        return cls(
            rows,
            take(arrays, "test_raw", "<f8", len(rows), model.outputs),
            take(arrays, "test_prediction", "<f4", len(rows), model.outputs),
        )

    def passes(self, model: Model) -> bool:
        raw, prediction = _scores(model, self.test_rows)
        raw_agrees = _close(self.test_raw, raw, _RAW_TOLERANCE)
        return raw_agrees and _close(self.test_prediction, prediction, _PREDICTION_TOLERANCE)


def _scores(model: Model, rows: Array) -> tuple[Array, Array]:
    raw = reference.predict_raw(model, rows)
    # The last bits of `exp` depend on the processor, and the bytes of a file should not.
    with np.errstate(over="ignore"):
        return raw, reference.predict(model, rows, raw).astype("<f4")


def _close(actual: Array, expected: Array, tolerance: float) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.allclose(actual, expected, rtol=tolerance, atol=tolerance))
