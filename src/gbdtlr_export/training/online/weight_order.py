"""A model's monotone constraints, in the form in which the AdaGrad kernel reads them."""

import re

import numpy as np

from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array, offsets_of
from gbdtlr_export.model.checks import require
from gbdtlr_export.training.linear.leaf_order import leaf_orders

_PARAMETER = re.compile(r"(trees__)?(monotone_constraints?|monotonic_cst|mc)")


class WeightOrder:
    """What a model's weights must obey. Each output's weights obey it separately.

    Attributes
    ----------
    signs : (weights,)
        The sign that a slope must keep, or 0.
    offsets, bounds
        Run `2 * w` of `bounds` lists every weight that `w` may not rise above, and run `2 * w + 1`
        every one that it may not fall below.
    """

    def __init__(self, model: Model) -> None:
        by_column = {model.feature_names.index(name): s for name, s in directions(model).items()}
        regression = model.regression
        self.signs = np.zeros(len(regression.weights), np.int8)
        slopes = regression.term_rows[len(regression.category_terms) : -1]
        self.signs[slopes] = [by_column.get(term.column, 0) for term in regression.numeric_terms]

        orders = leaf_orders(model.forest, by_column)
        firsts = 1 + model.forest.leaf_offsets[:-1]  # the bias is weight 0
        self._lower, self._upper = np.vstack(list(map(np.add, firsts, orders))).T
        runs = np.concatenate((2 * self._lower, 2 * self._upper + 1))
        self.offsets = offsets_of(np.bincount(runs, minlength=2 * len(self.signs)))
        self.bounds = np.concatenate((self._upper, self._lower))[np.argsort(runs, kind="stable")]

    def imposed(self, weights: Array) -> Array:
        """A copy in which weights that are out of order meet halfway; the others are unchanged."""
        highest_below, lowest_above = weights.copy(), weights.copy()
        np.maximum.at(highest_below, self._upper, weights[self._lower])
        np.minimum.at(lowest_above, self._lower, weights[self._upper])
        return np.where(weights * self.signs[:, None] < 0, 0.0, (highest_below + lowest_above) / 2)


def directions(model: Model) -> dict[str, int]:
    """+1 or -1, by the name of each constrained column."""
    names, found = model.feature_names, model.metadata.get("monotone")
    if found is None:
        # Only the library's own parameter is there if the library broke its constraints. So it is
        # in an older file, but only if it was given as text.
        parameters = model.metadata.get("parameters", {})
        texts = [str(value) for key, value in parameters.items() if _PARAMETER.fullmatch(key)]
        signs = map(int, re.findall(r"-?\d+", texts[0] if texts else ""))
        found = {name: sign for name, sign in zip(names, signs, strict=False) if sign}
    require(
        isinstance(found, dict) and all(n in names and s in (1, -1) for n, s in found.items()),
        "its monotone constraints are not +1 or -1 by column name",
    )
    return dict(found)
