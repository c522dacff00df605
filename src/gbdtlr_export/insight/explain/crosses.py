"""A leaf as a feature cross: the tests on its path, merged into one condition per column."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from gbdtlr_export.insight.explain.conditions import Condition, Members, Ranges
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Feature, Forest, Model
from gbdtlr_export.model.arrays import Array

_Turn = tuple[int, bool]
"""A split, and whether the path goes left there."""


@dataclass(frozen=True)
class Cross:
    """Conditions that all hold."""

    conditions: tuple[Condition, ...]

    @lazy
    def exact(self) -> str:
        """The cross in full."""
        return self._unconditional() or " and ".join(each.exact() for each in self.conditions)

    def brief(self, row: Array | None = None) -> str:
        """The cross with rounded bounds and shortened sets, still true of an encoded `row`."""
        return self._unconditional() or " and ".join(
            each.brief() if row is None else each.brief(float(row[each.position]))
            for each in self.conditions
        )

    def _unconditional(self) -> str | None:
        if any(each.is_impossible for each in self.conditions):
            return "never"
        return None if self.conditions else "always"


def leaf_cross(model: Model, leaf: int) -> Cross:
    """The cross that is true of exactly the rows that reach this leaf of the forest."""
    forest = model.forest
    by_column: dict[tuple[int, Feature | None], list[_Turn]] = defaultdict(list)
    for split, left in _path(forest, leaf):
        feature = forest.feature_of(split)
        # Tests of one column merge, unless their features turn numbers into different categories.
        own = feature if feature.rule == "intervals" else None
        by_column[feature.column, own].append((split, left))
    conditions = [_merge(model, turns) for turns in by_column.values()]
    return Cross(tuple(each for each in conditions if not each.is_certain))


def slot_cross(model: Model, feature: Feature, slot: int) -> Cross:
    """The cross that is true of exactly the rows in this slot of a categorical feature."""
    passes = np.arange(feature.size + 2) == slot
    return Cross((Members(model.schema.columns[feature.column], feature, passes),))


def tree_of(forest: Forest, leaf: int) -> int:
    return int(np.searchsorted(forest.leaf_offsets, leaf, side="right")) - 1


def _path(forest: Forest, leaf: int) -> list[_Turn]:
    turns, node = [], int(forest.roots[tree_of(forest, leaf)])
    while node >= 0:
        left = bool(leaf < forest.spans.middle[node])
        turns.append((node, left))
        node = int(forest.left[node] if left else forest.right[node])
    return turns


def _merge(model: Model, turns: list[_Turn]) -> Condition:
    forest = model.forest
    features = [forest.feature_of(split) for split, _ in turns]
    feature, column = features[0], model.schema.columns[features[0].column]
    if feature.is_categorical:
        taken = [forest.left_slots(split) == left for split, left in turns]
        return Members(column, feature, np.all(taken, axis=0))

    # Between these starts every number takes the same path, so testing each start is enough.
    missing = np.vstack([each.missing for each in features])
    lasts = np.append(forest.threshold[[split for split, _ in turns]], missing[:, 1])
    with np.errstate(over="ignore"):
        starts = np.unique([-np.inf, *missing[:, 0], *np.nextafter(lasts, np.inf)])
        ends = np.append(np.nextafter(starts[1:], -np.inf), np.inf)
    probes = np.append(starts, np.nan)
    passes = np.all([forest.goes_left(split, probes) == left for split, left in turns], axis=0)
    steps = np.flatnonzero(np.diff(passes[:-1], prepend=False, append=False))
    spans = zip(starts[steps[::2]].tolist(), ends[steps[1::2] - 1].tolist(), strict=True)
    return Ranges(column, feature.column, list(spans), bool(passes[-1]))
