"""scikit-learn's `CalibratedClassifierCV`, around any source."""

from collections.abc import Callable
from typing import Any

from gbdtlr_export.importers.refusals import refusal
from gbdtlr_export.importers.source import Source


def adopt_calibrated(calibrated: Any, adopt_inner: Callable[[Any], Source]) -> Source:
    raise refusal("a calibrated classifier", "Convert the classifier that it wraps.")
