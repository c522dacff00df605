"""Estimating what a cross would gain on held-out rows, without fitting anything.

Each key takes one shrunken Newton step from the regression, on the training rows that have it:

    s = sum(r) / (sum(h) + prior)           r = weight * (y - p)        h = weight * p * (1 - p)

Scaled as suits them best, those steps lower the held-out rows' loss by about

    gain = sum(r s)^2 / (2 sum(h s^2))      and      z = sum(r s) / sqrt(sum((r s)^2))

says how many standard errors that is from none.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_export.model import Feature
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.crosses import Cross, are_known, key_codes, slots_of
from gbdtlr_export.training.data.folds import Fold
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.linear.column_blocks import code_type
from gbdtlr_export.training.linear.ridge import probabilities
from gbdtlr_export.training.linear.stacking import HeldOut

_PRIOR = 2.0


class Gain(NamedTuple):
    """`share` is of the held-out loss, once the steps are multiplied by `scale`."""

    share: float
    z: float
    scale: float


class CrossGains:
    """Measures crosses of these features against the scores given to `start_from`."""

    def __init__(self, features: Sequence[Feature], folds: Sequence[Fold]) -> None:
        self._folds, self._held = folds, HeldOut(folds)
        self._outputs = folds[0].train.main_outputs
        self._slots = [_stored_slots(features, fold) for fold in folds]
        # Rows that are held out in one fold train in another, so some pairs of them count twice.
        twice = 1 - len(folds[0].held) / len(self._held.rows)
        self._variance_factor = 1 + min(twice * len(self._held.rows) / len(folds[0].train), 1)
        self._units = _independent_units(folds)

    def start_from(self, train_scores: Sequence[Array], held_scores: Array) -> None:
        """The regression's raw scores for each fold's training rows, and for all held-out rows."""
        pairs = zip(self._folds, train_scores, strict=True)
        self._train = [self._slopes(fold.train, scores) for fold, scores in pairs]
        self._scores = held_scores.copy()
        self._loss = self._held.loss(held_scores) * self._held.rows.observations
        self._residual, self._curvature = self._slopes(self._held.rows, self._scores)

    def take(self, cross: Cross, scale: float) -> None:
        """Take the cross's steps, so that another that says the same gains little."""
        held_steps = []
        for at, (residual, curvature) in enumerate(self._train):
            steps = scale * self._steps(cross, at, first=0)
            own, held = np.split(steps, [residual.shape[1]], axis=1)
            residual -= curvature * own
            held_steps.append(held)
        self._scores[self._outputs] += np.hstack(held_steps)
        self._residual, self._curvature = self._slopes(self._held.rows, self._scores)

    def of(self, cross: Cross) -> Gain:
        firsts = enumerate(len(fold.train) for fold in self._folds)
        steps = np.hstack([self._steps(cross, at, first) for at, first in firsts])
        each = (steps * self._residual).sum(axis=0)
        if (slope := each.sum()) <= 0:
            return Gain(0.0, 0.0, 0.0)
        scale = slope / (steps**2 * self._curvature).sum()
        if self._units is None:  # A counted row's observations are independent.
            variance = each**2 @ (1 / self._held.rows.sizes)
        else:
            variance = (np.bincount(self._units, each) ** 2).sum()
        z = slope / np.sqrt(self._variance_factor * variance)
        return Gain(float(scale * slope / 2 / self._loss), float(z), float(scale))

    def _steps(self, cross: Cross, at: int, first: int) -> Array:
        """(outputs, rows) for a fold's training rows and then its held-out ones, from `first`."""
        train = self._folds[at].train
        digits = [self._slots[at][column] for column in cross.columns]
        codes = key_codes(cross.features, digits)
        # Only those rows' keys matter, and a table of the held-out ones stays in the cache.
        wanted = pc.unique(pa.array(codes[first:]))
        keys = pc.index_in(codes, wanted).fill_null(len(wanted)).to_numpy().astype(np.intp)

        def total(amounts: Array) -> Array:
            return np.bincount(keys[: len(train)], amounts, len(wanted))

        pairs = zip(*self._train[at], strict=True)
        steps = np.array([total(r) / (total(h) + _PRIOR) for r, h in pairs])
        if cross.fewest_uses > 1:
            steps *= total(train.sizes) >= cross.fewest_uses
        is_known = are_known(cross.features, [column[first:] for column in digits])
        return np.asarray(steps[:, keys[first:]] * is_known)

    def _slopes(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        """r and h, each (outputs, rows)."""
        chances, weights = probabilities(scores)[self._outputs], rows.scaled_weights
        errors = rows.targets[self._outputs] - chances
        return weights * errors, weights * np.maximum(chances * (1 - chances), 1e-6)


def _stored_slots(features: Sequence[Feature], fold: Fold) -> dict[int, Array]:
    """By column, the slots of the training rows and then of the held-out rows."""
    return {
        feature.column: np.concatenate(
            [slots_of([feature], rows.values)[0] for rows in fold]
        ).astype(code_type(feature.size + 2))
        for feature in features
    }


def _independent_units(folds: Sequence[Fold]) -> Array | None:
    groups = [fold.held.groups for fold in folds if fold.held.groups is not None]
    return np.concatenate(groups) if groups else None
