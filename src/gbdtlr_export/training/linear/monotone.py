"""Reading the trees' monotone constraints, and refusing those that cannot hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError, listed
from gbdtlr_export.model import Schema
from gbdtlr_export.training.linear.leaf_order import Signs


def parse_signs(given: Any, schema: Schema) -> Signs:
    """Constraints as the libraries take them: a list, its text, or a mapping from names."""
    if isinstance(given, str):
        given = given.strip("()[] ").replace(",", " ").split()
    if isinstance(given, Mapping):
        if unknown := set(map(str, given)).difference(schema.names):
            raise InputError(f"A monotone constraint names {min(unknown)!r}, which is no column.")
        by_name = {str(name): sign for name, sign in given.items()}
        given = [by_name.get(name, 0) for name in schema.names]
    try:
        signs = np.array([] if given is None else given, np.float64)
    except (TypeError, ValueError):
        signs = np.array(np.nan)
    if signs.ndim != 1 or len(signs) > len(schema.columns) or not np.isin(signs, (-1, 0, 1)).all():
        raise InputError(
            f"The monotone constraints are {given!r}. Give -1, 0 or 1 for each of the "
            f"{len(schema.columns)} columns."
        )
    return {at: int(sign) for at, sign in enumerate(signs) if sign}


def check_kept(asked: Signs, own: Signs, schema: Schema, *, can_add: bool) -> None:
    """Refuse `monotone` where it is at odds with the trees' `own` constraints."""
    at_odds = [at for at, sign in asked.items() if own.get(at, sign * can_add) != sign]
    if at_odds:
        names = listed([schema.names[at] for at in at_odds], repr)
        cause = "say the opposite" if can_add else "are frozen, and do not record it"
        raise InputError(f"`monotone` cannot hold on {names}: the trees {cause}.")


def check_signs(signs: Signs, schema: Schema, ids: set[int], classes: int, linear: Any) -> None:
    """Refuse constraints that the finished model could not keep. `ids` are numeric columns."""
    if not signs:
        return
    unordered = [at for at in signs if schema.columns[at].kind != "numeric" or at in ids]
    if unordered:
        cause = "categories have no order. Constrain only numeric columns"
    elif classes > 2:
        cause = f"the probabilities of {classes} classes cannot all rise together. Use two classes"
    elif linear is not None:
        cause = "your own `linear` would weigh the leaves in any order. Leave `linear` out"
    else:
        return
    names = listed([schema.names[at] for at in unordered or signs], repr)
    raise InputError(f"The monotone constraints on {names} cannot hold: {cause}, or drop them.")
