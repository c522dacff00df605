"""Monotone constraints, restated as an order among a model's weights.

If raising a constrained column can move a row from one leaf of a tree to another, the two leaves'
weights must stay in order. A column's bins are a tree like any other, and its slope keeps its sign.
Each term of the score is then monotone, and so is their sum, rounding included.
"""

import re
from collections.abc import Iterator
from itertools import product

import numpy as np

from gbdtlr_export.model import Forest, Model
from gbdtlr_export.model.arrays import Array, joined, offsets_of
from gbdtlr_export.model.checks import require
from gbdtlr_export.model.landmarks import landmarks

_Box = dict[tuple[str, int], int]
"""The values that reach a node, as a bit set for each column that a split above it reads."""

_PARAMETER = re.compile(r"(trees__)?(monotone_constraints?|monotonic_cst|mc)")


class WeightOrder:
    """What a model's weights must obey. Each output's weights obey it separately.

    Attributes
    ----------
    directions
        +1 or -1, by the name of each constrained column.
    signs : (weights,)
        The sign that a slope must keep, or 0.
    offsets, bounds
        Run `2 * w` of `bounds` lists every weight that `w` may not rise above, and run `2 * w + 1`
        every one that it may not fall below.
    """

    def __init__(self, model: Model) -> None:
        self.directions = _directions(model)
        by_column = [self.directions.get(name, 0) for name in model.feature_names]
        regression = model.regression
        self.signs = np.zeros(len(regression.weights), np.int8)
        slopes = regression.term_rows[len(regression.category_terms) : -1]
        self.signs[slopes] = [by_column[term.column] for term in regression.numeric_terms]

        pairs = list(_ordered_leaves(model, by_column)) if self.directions else []
        self._lower, self._upper = (1 + joined([pair[at] for pair in pairs]) for at in (0, 1))
        runs = np.concatenate((2 * self._lower, 2 * self._upper + 1))
        self.offsets = offsets_of(np.bincount(runs, minlength=2 * len(self.signs)))
        self.bounds = np.concatenate((self._upper, self._lower))[np.argsort(runs, kind="stable")]

    def imposed(self, weights: Array) -> Array:
        """A copy in which weights that are out of order meet halfway; the others are unchanged."""
        highest_below, lowest_above = weights.copy(), weights.copy()
        np.maximum.at(highest_below, self._upper, weights[self._lower])
        np.minimum.at(lowest_above, self._lower, weights[self._upper])
        return np.where(weights * self.signs[:, None] < 0, 0.0, (highest_below + lowest_above) / 2)


def _directions(model: Model) -> dict[str, int]:
    names, found = model.feature_names, model.metadata.get("monotone")
    if found is None:
        # An older file has only the library's own parameter, and only if that was given as text.
        parameters = model.metadata.get("parameters", {})
        texts = [str(value) for key, value in parameters.items() if _PARAMETER.fullmatch(key)]
        signs = map(int, re.findall(r"-?\d+", texts[0] if texts else ""))
        found = {name: sign for name, sign in zip(names, signs, strict=False) if sign}
    require(
        isinstance(found, dict) and all(n in names and s in (1, -1) for n, s in found.items()),
        "its monotone constraints are not +1 or -1 by column name",
    )
    return dict(found)


def _ordered_leaves(model: Model, directions: list[int]) -> Iterator[tuple[Array, Array]]:
    """For each tree, the lower and the upper leaf of every ordered pair, implied ones included."""
    forest = model.forest
    probes = [np.append([-np.inf, np.inf], values) for values in landmarks(model)]
    signs = np.array([0 if f.is_categorical else directions[f.column] for f in forest.features])
    for tree in range(forest.tree_count):
        splits = np.arange(*forest.split_offsets[tree : tree + 2])
        if not len(constrained := splits[signs[forest.feature[splits]] != 0]):
            continue
        first, end = forest.leaf_offsets[tree : tree + 2].tolist()
        boxes, below = _boxes(forest, splits, probes), np.zeros((end - first,) * 2, bool)
        for split in constrained.tolist():
            for pair in _facing_leaves(forest, split, boxes, probes):
                lower, upper = pair[:: signs[forest.feature[split]]]
                below[lower - first, upper - first] = True
        for leaf in range(len(below)):  # Warshall's transitive closure
            below[below[:, leaf]] |= below[leaf]
        lowers, uppers = np.nonzero(below)
        yield first + lowers, first + uppers


def _boxes(forest: Forest, splits: Array, probes: list[Array]) -> dict[int, _Box]:
    """The box of each node of a tree, numbered like a child."""
    boxes: dict[int, _Box] = {splits.item(0): {}}
    for split in splits.tolist():
        feature, box = forest.feature_of(split), boxes[split]
        if feature.is_categorical:
            key, left = ("slots", forest.feature.item(split)), forest.left_slots(split)
        else:
            key, left = ("probes", feature.column), forest.goes_left(split, probes[feature.column])
        for child, side in ((forest.left.item(split), left), (forest.right.item(split), ~left)):
            boxes[child] = box | {key: box.get(key, -1) & _bit_set(side)}
    return boxes


def _facing_leaves(
    forest: Forest, split: int, boxes: dict[int, _Box], probes: list[Array]
) -> Iterator[tuple[int, int]]:
    """The left and right leaves between which a row moves when only this split's number changes."""
    feature = forest.feature_of(split)
    own, numbers = ("probes", feature.column), _bit_set(~feature.is_missing(probes[feature.column]))

    def children(node: int) -> tuple[int, ...]:
        return (node,) if node < 0 else (forest.left.item(node), forest.right.item(node))

    pending = [children(split)]
    while pending:
        left, right = pending.pop()
        a, b = boxes[left], boxes[right]
        others_meet = all(a[key] & b.get(key, -1) for key in a if key != own)
        if not (others_meet and a[own] & numbers and b[own] & numbers):
            continue
        if left < 0 and right < 0:
            yield ~left, ~right
        else:
            pending += product(children(left), children(right))


def _bit_set(flags: Array) -> int:
    return int.from_bytes(np.packbits(flags).tobytes(), "little")
