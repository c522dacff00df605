"""Logs that kept only a share of their negatives, which are the rows of the first class."""

from numbers import Real
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array

LAST_SAMPLED_RATE = "last_sampled_negative_rate"
"""In a model's parameters. `refit` sets it, and a later refit on a full log leaves it alone."""

_RECORDS = (LAST_SAMPLED_RATE, "refit_negative_rate", "upstream_negative_rate")


def recorded_rate(model: Model) -> float:
    """The rate of the latest sampled log that the model learned from, or 1 if there was none."""
    parameters = model.metadata.get("parameters", {})
    rates = (parameters.get(name) for name in _RECORDS)
    return next((rate for rate in rates if isinstance(rate, float) and rate < 1), 1.0)


def negative_rate(given: Any, *models: Model) -> float:
    """The share of negatives left in rows that the caller passed for these models.

    Rows do not show whether they were sampled. So a caller whose models have learned from a
    sampled log has to say.
    """
    if given is not None:
        check_rate("upstream_negative_rate", given, len(models[0].classes or ()))
        return float(given)
    for model in models:
        rate, parameters = recorded_rate(model), model.metadata.get("parameters", {})
        # Older files of the estimator's models lack the rate if it was given as a NumPy number.
        is_lost = "passthrough" in parameters and "upstream_negative_rate" not in parameters
        if rate < 1 or is_lost:
            share = f"a share of {rate:g}" if rate < 1 else "an unrecorded share"
            raise InputError(
                f"Model {model.id[:12]} learned from a log that kept {share} of its negatives. "
                "Say what share these rows kept, with `upstream_negative_rate` "
                "(--upstream-negative-rate). Give 1 for a full log, or if the rows' weights "
                "already undo the sampling."
            )
    return 1.0


def check_rate(name: str, rate: Any, classes: int) -> None:
    if not (isinstance(rate, Real) and 0 < float(rate) <= 1):
        raise InputError(f"{name} is {rate!r}. Give the share of negatives kept: above 0, up to 1.")
    if rate != 1 and classes != 2:
        raise InputError(f"{name} needs two classes, but there are {classes}. Leave it at 1.")


def full_log_weights(labels: Array, rate: float, weights: Array | None = None) -> Array | None:
    """Weights by which each negative also stands for those that the sampling dropped."""
    if rate == 1:
        return weights
    return np.where(labels == 0, 1 / rate, 1) * (1 if weights is None else weights)
