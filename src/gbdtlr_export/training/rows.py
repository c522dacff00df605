"""Labelled rows, and the ways in which training divides them."""

from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.measures.metrics import class_totals
from gbdtlr_export.model.arrays import Array

_FOLDS = 5
_ENOUGH_HELD_ROWS = 12_000
_MOST_HELD_ROWS = 100_000
_FEWEST_HELD_ROWS = 10
_CELLS_IN_A_BATCH = 2_000_000


@dataclass(frozen=True)
class Rows:
    """Encoded rows, each with a position among `classes` and perhaps a positive weight."""

    values: Array
    labels: Array
    classes: Array
    weights: Array | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def outputs(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    @property
    def shares(self) -> Array:
        """The weights, scaled to a mean of 1 so that their unit does not matter."""
        return np.ones(len(self)) if self.weights is None else self.weights / self.weights.mean()

    @property
    def targets(self) -> Array:
        """(outputs, rows): whether the row is of that output's class."""
        return np.equal.outer(np.arange(len(self.classes))[-self.outputs :], self.labels)

    @property
    def base_scores(self) -> Array:
        """(outputs,): the raw scores that predict the class rates."""
        logs = np.log(class_totals(self.labels, self.weights, len(self.classes)))
        return np.diff(logs) if self.outputs == 1 else logs - logs.mean()

    def take(self, chosen: Array) -> "Rows":
        """The rows where the mask `chosen` is true."""
        weights = None if self.weights is None else self.weights[chosen]
        # Training reads a column at a time, so each is kept contiguous.
        values = self.values.T.compress(chosen, axis=1).T
        return Rows(values, self.labels[chosen], self.classes, weights)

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
    parts = max(_FOLDS, len(rows) // _MOST_HELD_ROWS)
    part = np.empty(len(rows), np.int64)
    part[_shuffled_by_class(rows, random)] = np.arange(len(rows)) % parts
    part[np.bincount(rows.labels)[rows.labels] == 1] = -1  # every fold must see every class
    if (part >= 0).sum() < _FEWEST_HELD_ROWS:
        return [Fold(rows, rows)]
    wanted = min(parts, ceil(_ENOUGH_HELD_ROWS * parts / len(rows)))
    masks = [part == at for at in range(wanted)]
    return [Fold(rows.take(~held), rows.take(held)) for held in masks if held.any()]


def set_aside(rows: Rows, share: float, random: np.random.RandomState) -> Fold:
    """Hold out this share of each class, leaving at least one row of it on either side."""
    counts = np.bincount(rows.labels)
    if counts.min() < 2:
        raise InputError(
            f"The class {rows.classes.item(counts.argmin())!r} has one row, which `holdout` cannot "
            "give to both the trees and the regression. Add rows, or leave `holdout` out."
        )
    held = _draw(rows, np.clip(np.round(share * counts), 1, counts - 1), random)
    return Fold(rows.take(~held), rows.take(held))


def thin_negatives(rows: Rows, rate: float, random: np.random.RandomState) -> tuple[Rows, float]:
    """Keep about this share of the first class. Also returns the share of its weight kept."""
    if rate == 1:
        return rows, 1.0
    kept = rows.take(_draw(rows, np.ceil(np.bincount(rows.labels) * [rate, 1]), random))
    before, after = (class_totals(part.labels, part.weights)[0] for part in (rows, kept))
    return kept, float(after / before)


def _shuffled_by_class(rows: Rows, random: np.random.RandomState) -> Array:
    order = random.permutation(len(rows))
    return order[np.argsort(rows.labels[order], kind="stable")]


def _draw(rows: Rows, counts: Array, random: np.random.RandomState) -> Array:
    """A mask of so many random rows of each class."""
    order = _shuffled_by_class(rows, random)
    labels = rows.labels[order]
    drawn = np.empty(len(rows), bool)
    drawn[order] = np.arange(len(rows)) - np.searchsorted(labels, labels) < counts[labels]
    return drawn


def batches(rows: int, width: int) -> list[slice]:
    """Runs of rows for which a (rows, width) scratch array stays small."""
    step = max(1, _CELLS_IN_A_BATCH // width)
    return [slice(start, min(start + step, rows)) for start in range(0, max(rows, 1), step)]
