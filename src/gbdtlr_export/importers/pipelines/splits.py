"""The last step's splits, restated on raw columns."""

from dataclasses import replace
from typing import Any

import numpy as np

from gbdtlr_export.importers.pipelines.cells import are_exceptions, around, cells_of, intervals_of
from gbdtlr_export.importers.pipelines.raw_columns import RawColumn
from gbdtlr_export.importers.pipelines.slots import Shown
from gbdtlr_export.importers.pipelines.traces import Trace, applied
from gbdtlr_export.model import Feature, Forest
from gbdtlr_export.model.arrays import Array, joined, offsets_of
from gbdtlr_export.model.recoding import mirrored


def levels_of(feature: Feature, thresholds: Any = ()) -> Array:
    """The values just above which a feature's reading, or a split's side, can change."""
    spans = np.vstack((feature.intervals, feature.missing))
    return np.append(around(*spans.T), () if feature.is_categorical else thresholds)


class Splits:
    """A forest whose splits are given new features, a group of one old feature's at a time."""

    def __init__(self, forest: Forest) -> None:
        self._old = forest
        self._features: dict[Feature, int] = {}
        self._numbers: dict[Any, Feature] = {}
        self._feature, self._threshold = forest.feature.copy(), forest.threshold.copy()
        self._missing_left, self._unseen_left = (
            forest.missing_left.copy(),
            forest.unseen_left.copy(),
        )
        self._sets = list(map(forest.members_of, range(forest.split_count)))
        self._is_mirrored = np.zeros(forest.split_count, bool)

    def move(self, splits: Array, feature: Feature) -> None:
        """Read this feature in place of the old one."""
        if not feature.is_categorical:
            feature = self._numbers.setdefault(feature.reading, feature)
        self._feature[splits] = self._features.setdefault(feature, len(self._features))

    def as_sets(self, splits: Array, shown: Shown) -> None:
        """Each set is the side that the unlisted slots do not take, which keeps it small."""
        self.move(splits, shown.feature)
        old, size = self._old.feature_of(splits[0]), shown.feature.size
        old_slots = old.slots(shown.values) if old.is_categorical else None
        for split in splits.tolist():
            if old_slots is None:
                left = self._old.goes_left(split, shown.values)
            else:
                left = self._old.left_slots(split)[old_slots]
            slots = shown.slots[left[:-1] != left[-1]]
            self._sets[split], self._is_mirrored[split] = slots[slots < size], left[-1]
            self._unseen_left[split], self._missing_left[split] = size in slots, size + 1 in slots

    def as_thresholds(self, splits: Array, trace: Trace, raw: RawColumn) -> Array:
        """Move numeric splits to the exact raw float. Returns those that no threshold can state.

        A few *special* cells are out of order, such as the number that an imputer replaces. Each
        must take the side that the threshold gives it, or count as missing.
        """
        old, forest, operations = self._old.feature_of(splits[0]), self._old, trace.operations
        cuts, missing_left = forest.threshold[splits], forest.missing_left[splits]
        ends = cells_of(operations, levels_of(old, cuts))
        values = applied(operations, ends)
        is_special = are_exceptions(operations, ends) | old.is_missing(values)
        specials = np.append(values[is_special], applied(operations, raw.missing)).astype(
            np.float64
        )
        left = np.where(old.is_missing(specials), missing_left[:, None], specials <= cuts[:, None])

        # The low raw values must go left, so a split that sends them right is mirrored.
        values, is_mirrored = values[~is_special], ~left[:, 0]
        lows = np.zeros(len(splits), np.int64)
        if len(values):
            below = np.sort(values).searchsorted(cuts, "right")
            is_mirrored = values[0] > cuts
            lows = np.where(is_mirrored, len(values) - below, below)
        threshold = np.append(ends[~is_special][:-1], np.inf)[lows - 1]
        left ^= is_mirrored[:, None]

        as_missing = left[:, :-1] == left[:, -1:]
        in_order = left[:, :-1] == (ends[is_special] <= threshold[:, None])
        fits = (as_missing | in_order).all(axis=1)
        as_missing &= ~in_order[fits].all(axis=0)
        for pattern in sorted(set(map(tuple, as_missing[fits].tolist()))):
            spans = intervals_of(ends)[is_special][list(pattern)]
            alike = fits & (as_missing == pattern).all(axis=1)
            self.move(splits[alike], Feature.number(raw.place, spans))
        self._threshold[splits], self._missing_left[splits] = threshold, left[:, -1]
        self._is_mirrored[splits] = is_mirrored
        return np.asarray(splits[~fits])

    def build(self) -> tuple[Forest, Array]:
        """The new forest, and the old number of each of its leaves."""
        forest = replace(
            self._old,
            features=tuple(self._features),
            feature=self._feature,
            threshold=self._threshold,
            missing_left=self._missing_left,
            unseen_left=self._unseen_left,
            member_offsets=offsets_of(list(map(len, self._sets))),
            members=joined(self._sets),
        )
        return mirrored(forest, self._is_mirrored)
