"""Dividing rows: cross-validation, the latest rows, a holdout set, and down-sampling.

Every division keeps a group whole. One at random is stratified by class, and cuts a counted row's
observations apart as if they were rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.measures.metrics import class_totals
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.labelled_rows import Rows

_FOLDS = 5
_ENOUGH_HELD_ROWS = 12_000
_MOST_HELD_ROWS = 100_000
_FEWEST_HELD_ROWS = 10
_LATEST_FOLDS, LATEST_SHARE = 4, 0.1


class Fold(NamedTuple):
    """Rows to train on, and held-out rows on which to measure the result."""

    train: Rows
    held: Rows

    @classmethod
    def holding_out(cls, rows: Rows, amounts: Array) -> "Fold":
        return cls(rows.take(rows.sizes - amounts), rows.take(amounts))

    @property
    def is_in_sample(self) -> bool:
        """Whether the table was too small to hold any rows out."""
        return self.held is self.train


def make_folds(rows: Rows, random: np.random.RandomState) -> list[Fold]:
    """As many stratified folds as it takes to hold out enough rows: five if small, one if large.

    A table too small to divide gets one fold, with all its rows on both sides. Rows that
    have times are held out from the latest back, unless too few would be left before those.
    """
    if rows.times is not None and (latest := _latest_folds(rows)):
        return latest
    folds: list[Fold] = []
    total = 0
    for held in deal(rows, max(_FOLDS, len(rows) // _MOST_HELD_ROWS), random):
        is_lacking = np.bincount(rows.labels, rows.sizes - held) == 0
        held[is_lacking[rows.labels]] = 0  # every fold must be trained on every class
        if held.any():
            folds.append(Fold.holding_out(rows, held))
        if (total := total + held.sum()) >= _ENOUGH_HELD_ROWS:
            break
    return folds if total >= _FEWEST_HELD_ROWS else [Fold(rows, rows)]


def start_times(rows: Rows) -> Array:
    """Each row's time or, in a group, that of the group's first row."""
    assert rows.times is not None
    if rows.groups is None:
        return rows.times
    firsts = np.full(rows.groups.max() + 1, rows.times.max())
    np.minimum.at(firsts, rows.groups, rows.times)
    return np.asarray(firsts[rows.groups])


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
    return Fold.holding_out(rows, held)


def thin_negatives(rows: Rows, rate: float, random: np.random.RandomState) -> tuple[Rows, float]:
    """Keep about this share of the first class. Also returns the share of its weight kept."""
    if rate == 1:
        return rows, 1.0
    ungrouped = replace(rows, groups=None)
    kept = rows.take(_draw(ungrouped, lambda units: np.ceil(units * [rate, 1]), random))
    before, after = (class_totals(part.labels, part.weights)[0] for part in (rows, kept))
    return kept, float(after / before)


def _latest_folds(rows: Rows) -> list[Fold]:
    """Stretches of time, latest first, each with the rows before it to train on."""
    times = start_times(rows)
    before = np.append(0, np.bincount(times, rows.sizes).cumsum())  # observations, by time
    wanted = LATEST_SHARE * rows.observations * min(1, _MOST_HELD_ROWS / LATEST_SHARE / len(rows))
    folds: list[Fold] = []
    end = len(before) - 1
    while len(folds) < _LATEST_FOLDS and before[-1] - before[end] < _ENOUGH_HELD_ROWS:
        start = int(np.searchsorted(before, before[end] - wanted, "right")) - 1
        if start < 0 or before[start] < before[-1] / (2 if folds else 3):
            break
        # Every fold must be trained on every class, even one that only comes later.
        is_lacking = np.bincount(rows.labels, times < start)[rows.labels] == 0
        parts = (times < start) | is_lacking, (start <= times) & (times < end) & ~is_lacking
        if not parts[1].any():
            break
        folds.append(Fold(*(rows.take(rows.sizes * part) for part in parts)))
        end = start
    labels = np.concatenate([rows.labels[:0], *(fold.held.labels for fold in folds)])
    is_enough = sum(fold.held.observations for fold in folds) >= _FEWEST_HELD_ROWS
    return folds if is_enough and np.ptp(labels) else []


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
