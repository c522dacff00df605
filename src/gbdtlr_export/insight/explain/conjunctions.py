"""When a weight applies, as one condition per column: a leaf's merges the tests on its path."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gbdtlr_export.insight.explain.conditions import Condition, Members, Ranges
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Column, Feature, Forest, Model, Part
from gbdtlr_export.model.arrays import Array

_Turn = tuple[int, bool]
"""A split, and whether the path goes left there."""


@dataclass(frozen=True)
class Conjunction:
    """Conditions that all hold."""

    conditions: tuple[Condition, ...]

    @lazy
    def exact(self) -> str:
        """The conjunction in full."""
        return self._unconditional() or " and ".join(each.exact() for each in self.conditions)

    def brief(self, row: Array | None = None) -> str:
        """With rounded bounds and shortened sets, still true of an extended `row`."""
        return self._unconditional() or " and ".join(
            each.brief() if row is None else each.brief(float(row[each.position]))
            for each in self.conditions
        )

    def _unconditional(self) -> str | None:
        if any(each.is_impossible for each in self.conditions):
            return "never"
        return None if self.conditions else "always"


def leaf_conjunction(model: Model, leaf: int) -> Conjunction:
    """The conjunction that is true of exactly the rows that reach this leaf of the forest."""
    forest = model.forest
    by_column: dict[tuple[int, Feature | None], list[_Turn]] = defaultdict(list)
    for split, left in _path(forest, leaf):
        feature = forest.feature_of(split)
        # Tests of one column merge, unless their features turn numbers into different categories.
        own = feature if feature.rule == "intervals" and not feature.are_ranges else None
        by_column[feature.column, own].append((split, left))
    conditions = [_merge(model, turns) for turns in by_column.values()]
    return Conjunction(tuple(each for each in conditions if not each.is_certain))


def slot_conjunction(model: Model, feature: Feature, slot: int) -> Conjunction:
    """The conjunction that is true of exactly the rows in this slot of a categorical feature."""
    if feature.column >= len(model.schema.columns) and slot < feature.size:
        table = model.tables[model.derivation(feature.column)[0]]
        digits = {
            part.reading: (part, d) for part, d in zip(table.parts, table.keys[slot], strict=True)
        }
        conditions = [_has_digit(model, *pair) for pair in digits.values()]
        return Conjunction(tuple(each for each in conditions if not each.is_certain))
    if feature.are_ranges:
        return Conjunction((_has_digit(model, Part(feature), slot),))
    passes = np.arange(feature.size + 2) == slot
    return Conjunction((Members(extended_column(model, feature.column), feature, passes),))


def extended_column(model: Model, position: int) -> Column:
    """A column of the schema, or a derived one under its name."""
    columns = model.schema.columns
    return columns[position] if position < len(columns) else Column(model.extended_names[position])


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
    feature, column = features[0], extended_column(model, features[0].column)
    if feature.is_categorical and not feature.are_ranges:
        taken = [forest.left_slots(split) == left for split, left in turns]
        return Members(column, feature, np.all(taken, axis=0))

    def takes_path(values: Array) -> Any:
        return np.all([forest.goes_left(split, values) == left for split, left in turns], axis=0)

    below = [(-np.inf, forest.threshold[split]) for split, _ in turns]
    intervals = np.vstack(
        [below, *(each.missing for each in features), *(each.intervals for each in features)]
    )
    found = _ranges(column, feature.column, intervals, takes_path)
    if found.is_certain or _can_be_missing(model, feature.column):
        return found
    return replace(found, missing=False)


def _can_be_missing(model: Model, column: int) -> bool:
    if column < len(model.schema.columns):
        return True
    table, number = model.derivation(column)
    return number in model.tables[table].numbers_with_missing


def _has_digit(model: Model, part: Part, digit: int) -> Condition:
    feature, column = part.feature, model.schema.columns[part.feature.column]
    if feature.rounding or np.array_equal(*feature.intervals.T):  # codes, points or a vocabulary
        return Members(column, feature, part.slot_digits == digit)
    intervals = np.vstack((feature.intervals, feature.missing))
    return _ranges(column, feature.column, intervals, lambda values: part.digits(values) == digit)


def _ranges(
    column: Column, position: int, intervals: Array, test: Callable[[Array], Array]
) -> Ranges:
    """The numbers that pass a test whose outcome changes only at the ends of these intervals."""
    with np.errstate(over="ignore"):
        starts = np.unique([-np.inf, *intervals[:, 0], *np.nextafter(intervals[:, 1], np.inf)])
        ends = np.append(np.nextafter(starts[1:], -np.inf), np.inf)
    passes = test(np.append(starts, np.nan))
    steps = np.flatnonzero(np.diff(passes[:-1], prepend=False, append=False))
    spans = zip(starts[steps[::2]].tolist(), ends[steps[1::2] - 1].tolist(), strict=True)
    return Ranges(column, position, list(spans), bool(passes[-1]))
