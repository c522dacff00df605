"""How tree libraries turn a number into a category's code, stated as intervals."""

from typing import Literal

import numpy as np

from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.float32 import first_rounding_to

# LightGBM truncates toward zero. XGBoost rounds to float32, and then takes the floor.
Rounding = Literal["truncate", "floor32"]

FLOAT32_CODES = 2**24  # float32 holds each whole number up to this one, so XGBoost takes no more


def code_intervals(codes: Array, rounding: Rounding) -> Array:
    """(codes, 2): the lowest and the highest float64 that is read as each code.

    Codes are whole and not negative. For "floor32" they are below `FLOAT32_CODES`.
    """
    first_read_as = _first_truncating_to if rounding == "truncate" else first_rounding_to
    return np.column_stack((first_read_as(codes), np.nextafter(first_read_as(codes + 1), 0)))


def _first_truncating_to(codes: Array) -> Array:
    return np.where(codes == 0, np.nextafter(-1, 0), codes)
