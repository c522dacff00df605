"""The link that a caller gives to a model whose custom objective left it with none."""

from typing import Any, cast, get_args

import numpy as np

from gbdtlr_export.errors import InputError, quoted
from gbdtlr_export.model import Link
from gbdtlr_export.model.arrays import Array

PARAMETER = "custom_link"
"""In a model's parameters, from which `verify` takes it."""


def checked_link(link: Any, outputs: int) -> Link:
    if not isinstance(link, str) or link not in get_args(Link):
        raise InputError(f"`link` is {quoted(link)}. Give one of {', '.join(get_args(Link))}.")
    if link == "softmax" and outputs == 1:
        raise InputError("The link softmax needs a score for each class. For one, give sigmoid.")
    return cast(Link, link)


def has_own_link(objective: str) -> InputError:
    return InputError(
        f"`link` is only for a custom objective. This source records its own link, that of "
        f"{quoted(objective)}: leave it out."
    )


def linked(link: Link, raw: Array) -> Array:
    """What the caller would make of the library's scores. It is an oracle, so it is SciPy's."""
    from scipy import special

    raw = np.asarray(raw, np.float64)
    if link == "softmax":
        return np.asarray(special.softmax(raw, axis=1))
    with np.errstate(over="ignore"):
        return np.asarray({"sigmoid": special.expit, "exp": np.exp}.get(link, np.asarray)(raw))
