"""The rows from which a profile is made, and what held-out rows would have looked like."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf

import numpy as np

from gbdtlr_export.model import Feature, Model
from gbdtlr_export.model.arrays import Array

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 50_000, 200, 4_000_000
_USES_THAT_EARN_A_CODE = 20  # LightGBM puts no rarer code in a split's set


@dataclass(frozen=True, eq=False)
class Sample:
    """Some of the rows that a model learned from.

    Attributes
    ----------
    chosen, take
        The rows' numbers, and a function from some of those to an array of encoded rows.
    weightings
        Weights for the rows, in each way that served traffic might follow. The first is positive.
    new
        By column, the rows whose category the model would not know had they been held out.
    groups
        A number for each row. Rows with the same one are not independent.
    """

    chosen: Array
    take: Callable[[Array], Array]
    weightings: Sequence[Array]
    new: Mapping[int, Array] = field(default_factory=dict)
    groups: Array | None = None


def chosen_rows(model: Model, counts: Array) -> Array:
    """The ascending rows of a random sample of observations. A row stands for `counts` of them."""
    most = np.clip(_MOST_CELLS // len(model.schema.columns), _FEWEST_ROWS, _MOST_ROWS)
    ends = np.cumsum(counts)
    drawn = np.random.default_rng(0).choice(ends[-1], min(most, ends[-1]), replace=False)
    return np.asarray(ends.searchsorted(np.sort(drawn), "right"))


def new_if_held_out(
    feature: Feature,
    values: Array,
    counts: Array,
    *,
    groups: Array | None = None,
    is_latest: Array | None = None,
    most_categories: float = inf,
) -> Array:
    """Which rows have a category that the other rows use too seldom for a model to know it.

    This is leave-one-out, so unlike a fold it loses no rows. A row is left out with its group, or
    the latest rows are left out together.
    """
    slots = feature.slots(values)
    uses, is_known = np.bincount(slots, counts), slots < feature.size
    if not is_known.any():
        return is_known
    rarest = uses[slots[is_known]].min()
    if feature.size >= most_categories:  # Only some of those that tie for the last place are kept.
        needed = rarest + 1
    else:
        needed = min(rarest, 2 if feature.rule == "vocabulary" else _USES_THAT_EARN_A_CODE)
    left_out: Array = np.ones(len(slots))
    if is_latest is not None:
        left_out[is_latest] = np.bincount(slots, counts * is_latest)[slots[is_latest]]
    elif groups is not None:
        pairs = np.unique(groups * len(uses) + slots, return_inverse=True)[1]
        left_out = np.bincount(pairs, counts)[pairs]
    return np.asarray(is_known & (uses[slots] - left_out < needed))
