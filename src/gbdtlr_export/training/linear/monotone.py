"""Monotone constraints: keeping every part of the score rising, or falling, in a column.

A sum of monotone parts with coefficients of zero or more is monotone. So it is enough to keep each
tree's leaf weights in order, and each constrained column's bins and slope.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gbdtlr_export.errors import InputError, listed
from gbdtlr_export.model import Forest, Schema
from gbdtlr_export.model.arrays import Array, owners_of

Signs = Mapping[int, int]
"""+1 (rising) or -1 (falling), by column position."""


class Order(NamedTuple):
    """`sign` times a weight in `first:middle` may not exceed `sign` times one in `middle:end`."""

    first: int
    middle: int
    end: int
    sign: int


def leaf_orders(forest: Forest, signs: Signs) -> list[list[Order]]:
    """For each tree, the order that each split on a constrained column asks for, deepest first."""
    by_feature = np.array([signs.get(feature.column, 0) for feature in forest.features], int)
    by_split, owners = by_feature[forest.feature], owners_of(forest.split_offsets)
    orders: list[list[Order]] = [[] for _ in range(forest.tree_count)]
    for split in np.flatnonzero(by_split)[::-1]:
        start = forest.leaf_offsets[owners[split]]
        first, middle, end = (int(bound[split] - start) for bound in forest.spans)
        orders[owners[split]].append(Order(first, middle, end, int(by_split[split])))
    return orders


def bin_orders(bins: int, sign: int) -> list[Order]:
    """Each bin against all before it."""
    return [Order(0, at, at + 1, sign) for at in range(1, bins)] if sign else []


def put_in_order(weights: Array, precisions: Array, orders: list[Order]) -> Array:
    """The nearest weights that obey the orders, the innermost first: isotonic regression.

    Where two runs overlap, both are clipped at the level with the least weighted squared change.
    """
    weights = weights.copy()
    for first, middle, end, sign in orders:
        run, cut = sign * weights[first:end], middle - first
        low, high = run[:cut], run[cut:]
        if low.max() > high.min():
            levels = np.sort(run)[:, None]
            pulls = np.hstack(((levels - low).clip(max=0), (levels - high).clip(min=0)))
            level = np.interp(0, pulls @ precisions[first:end], levels[:, 0])
            weights[first:end] = sign * np.append(low.clip(max=level), high.clip(min=level))
    return weights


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
