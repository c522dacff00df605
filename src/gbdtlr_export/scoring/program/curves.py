"""A calibration, laid out for the kernels."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from gbdtlr_export.jit.packing import F64, I64, Packed
from gbdtlr_export.model import Calibration, Link


@dataclass(eq=False)
class Curves(Packed):
    """The fields of a `Calibration` and its `knots`. A sigmoid has its `a` in `x`, `b` in `y`."""

    is_isotonic: int
    logit_margin: F64  # one, or none if no logit is taken
    in_float32: int
    link: int
    divisors: F64
    offsets: I64
    x: F64
    y: F64
    slope: F64


def build_curves(calibration: Calibration | None) -> Curves:
    if calibration is None:
        return Curves(False, np.empty(0), False, 0, *np.empty((5, 0)))
    return Curves(
        calibration.method == "isotonic",
        np.array([calibration.logit_margin] if calibration.logit_margin else []),
        calibration.in_float32,
        get_args(Link).index(calibration.link),
        calibration.divisors,
        *calibration.knots,
    )
