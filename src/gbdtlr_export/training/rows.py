"""Labelled rows, and the ways in which training divides them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.measures.metrics import class_totals, entropy
from gbdtlr_export.model.arrays import Array

_FOLDS = 5
_ENOUGH_HELD_ROWS = 12_000
_MOST_HELD_ROWS = 100_000
_FEWEST_HELD_ROWS = 10
_CELLS_IN_A_BATCH = 2_000_000


@dataclass(frozen=True)
class Rows:
    """Encoded rows, each with a position among `classes` and perhaps a positive weight.

    Attributes
    ----------
    groups
        A number for each row. Rows with the same one are dependent, and are never split up.
    counts
        In a rolled-up log, how many independent observations each row stands for.
    """

    values: Array
    labels: Array
    classes: Array
    weights: Array | None = None
    groups: Array | None = None
    counts: Array | None = None

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """The parts' labels, weights and counts, end to end, without their values."""

        def join(field: str) -> Any:
            arrays = [getattr(part, field) for part in parts]
            return None if arrays[0] is None else np.concatenate(arrays)

        values = np.empty((sum(map(len, parts)), 0))
        return cls(values, join("labels"), parts[0].classes, join("weights"), None, join("counts"))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def outputs(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    @property
    def sizes(self) -> Array:
        """How many observations each row stands for."""
        return np.ones(len(self), np.int64) if self.counts is None else self.counts

    @property
    def is_divisible(self) -> bool:
        """Whether a row's observations may go to different folds."""
        return self.counts is not None and self.groups is None

    @property
    def observations(self) -> int:
        return len(self) if self.counts is None else int(self.counts.sum())

    @property
    def shares(self) -> Array:
        """The weights, scaled to a mean of 1 an observation, so that their unit does not matter."""
        if self.weights is None:
            return np.ones(len(self))
        return np.asarray(self.weights / (self.weights.sum() / self.observations))

    @property
    def entropy(self) -> float:
        return entropy(self.labels, self.weights)

    @property
    def targets(self) -> Array:
        """(outputs, rows): whether the row is of that output's class."""
        return np.equal.outer(np.arange(len(self.classes))[-self.outputs :], self.labels)

    @property
    def base_scores(self) -> Array:
        """(outputs,): the raw scores that predict the class rates."""
        logs = np.log(class_totals(self.labels, self.weights, len(self.classes)))
        return np.diff(logs) if self.outputs == 1 else logs - logs.mean()

    def take(self, amounts: Array) -> "Rows":
        """So many of each row's observations. For rows without `counts`, a mask will do."""
        chosen = amounts > 0
        # Training reads a column at a time, so each is kept contiguous.
        values = self.values.T.compress(chosen, axis=1).T
        return Rows(
            values,
            self.labels[chosen],
            self.classes,
            None if self.weights is None else (self.weights * (amounts / self.sizes))[chosen],
            None if self.groups is None else self.groups[chosen],
            None if self.counts is None else amounts[chosen],
        )

    def with_negatives_weighed(self, factor: float) -> "Rows":
        if factor == 1:
            return self
        return replace(self, weights=self.shares * np.where(self.labels == 0, factor, 1))


class Fold(NamedTuple):
    """Rows to fit on, and rows on which to judge that fit."""

    seen: Rows
    held: Rows


def make_folds(rows: Rows, random: np.random.RandomState) -> list[Fold]:
    """As many stratified folds as it takes to hold out enough rows: five if small, one if large.

    A table too small to divide is judged on itself.
    """
    folds: list[Fold] = []
    total = 0
    for held in deal(rows, max(_FOLDS, len(rows) // _MOST_HELD_ROWS), random):
        unseen = np.bincount(rows.labels, rows.sizes - held) == 0
        held[unseen[rows.labels]] = 0  # every fold must be trained on every class
        if held.any():
            folds.append(Fold(rows.take(rows.sizes - held), rows.take(held)))
        if (total := total + held.sum()) >= _ENOUGH_HELD_ROWS:
            break
    return folds if total >= _FEWEST_HELD_ROWS else [Fold(rows, rows)]


def deal(rows: Rows, parts: int, random: np.random.RandomState) -> Iterator[Array]:
    """For each of so many equal parts, how many of each row's observations it gets."""
    if rows.is_divisible:
        left = rows.sizes
        for remaining in range(parts, 0, -1):
            drawn = random.binomial(left, 1 / remaining)
            left = left - drawn
            yield drawn
        return
    units, strata = _units(rows)
    part = np.empty(len(strata), np.int64)
    part[_shuffled(strata, random)] = np.arange(len(strata)) % parts
    for at in range(parts):
        yield rows.sizes * (part == at)[units]


def set_aside(rows: Rows, share: float, random: np.random.RandomState) -> Fold:
    """Hold out this share of each class, leaving some of it on either side if that can be done."""
    held = _draw(rows, lambda units: np.clip(np.round(share * units), 1, units - 1), random)
    for side in (held, rows.sizes - held):
        if not (found := np.bincount(rows.labels, side)).all():
            raise InputError(
                f"The class {rows.classes.item(found.argmin())!r} has one "
                f"{'row' if rows.groups is None else 'group'}, so it cannot be both trained on and "
                "held out. Add rows, or do without `holdout` and the trees' own early stopping."
            )
    return Fold(rows.take(rows.sizes - held), rows.take(held))


def thin_negatives(rows: Rows, rate: float, random: np.random.RandomState) -> tuple[Rows, float]:
    """Keep about this share of the first class. Also returns the share of its weight kept."""
    if rate == 1:
        return rows, 1.0
    ungrouped = replace(rows, groups=None)
    kept = rows.take(_draw(ungrouped, lambda units: np.ceil(units * [rate, 1]), random))
    before, after = (class_totals(part.labels, part.weights)[0] for part in (rows, kept))
    return kept, float(after / before)


def _units(rows: Rows) -> tuple[Array, Array]:
    """The unit (a row or a group) that each row is dealt with, and each unit's rarest class."""
    if rows.groups is None:
        return np.arange(len(rows)), rows.labels
    units = np.unique(rows.groups, return_inverse=True)[1]
    by_rarity = np.argsort(np.bincount(rows.labels), kind="stable")
    rarest = np.full(units.max() + 1, len(by_rarity))
    np.minimum.at(rarest, units, np.argsort(by_rarity)[rows.labels])
    return units, by_rarity[rarest]


def _shuffled(strata: Array, random: np.random.RandomState) -> Array:
    order = random.permutation(len(strata))
    return order[np.argsort(strata[order], kind="stable")]


def _draw(rows: Rows, quota: Callable[[Array], Array], random: np.random.RandomState) -> Array:
    """How many of each row's observations are drawn. `quota` maps class sizes to numbers wanted."""
    if rows.is_divisible:
        drawn = np.zeros(len(rows), np.int64)
        totals = np.bincount(rows.labels, rows.sizes)
        for label, rate in enumerate(quota(totals) / totals):
            chosen = rows.labels == label
            drawn[chosen] = random.binomial(rows.sizes[chosen], rate)
            if not drawn[chosen].any():
                drawn[chosen.argmax()] = 1
        return drawn
    units, strata = _units(rows)
    order, wanted = _shuffled(strata, random), quota(np.bincount(strata))
    ranks = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
    is_drawn = np.empty(len(order), bool)
    is_drawn[order] = ranks < wanted[strata[order]]
    return np.asarray(rows.sizes * is_drawn[units])


def batches(rows: int, width: int) -> list[slice]:
    """Runs of rows for which a (rows, width) scratch array stays small."""
    step = max(1, _CELLS_IN_A_BATCH // width)
    return [slice(start, min(start + step, rows)) for start in range(0, max(rows, 1), step)]
