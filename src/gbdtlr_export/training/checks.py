"""Checks of the settings that `fit` and `refit` share."""

from math import inf
from numbers import Real
from typing import Any

from gbdtlr_export.errors import InputError


def is_positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < inf


def check_rate(name: str, rate: Any, classes: int) -> None:
    if not (is_positive(rate) and rate <= 1):
        raise InputError(f"{name} is {rate!r}. Give the share of negatives kept: above 0, up to 1.")
    if rate != 1 and classes != 2:
        raise InputError(f"{name} needs two classes, but there are {classes}. Leave it at 1.")
