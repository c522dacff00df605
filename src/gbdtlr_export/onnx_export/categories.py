"""Sorting each categorical feature's slots into the groups that a model can tell apart."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gbdtlr_export.model import Feature, Model
from gbdtlr_export.model.arrays import Array


@dataclass(eq=False)
class Reading:
    """One categorical feature, with all that splits and weights ask of it.

    Attributes
    ----------
    sets
        For each split, the slots that part ways with an unseen value.
    weights : (slots, outputs)
        What the regression adds for each slot, if anything.
    """

    feature: Feature
    sets: dict[int, Array] = field(default_factory=dict)
    weights: Array | None = None

    @cached_property
    def routes(self) -> Array:
        """For each slot, a number that it shares with those that every split sends its way."""
        labels, used = np.zeros(self.feature.size + 2, np.int64), 1
        for slots in self.sets.values():
            distinct, renumbered = np.unique(labels[slots], return_inverse=True)
            labels[slots] = used + renumbered
            used += len(distinct)
        return self._number_from_unseen(labels)

    @cached_property
    def groups(self) -> Array:
        """For each slot, a number that it shares with those of the same route and weights."""
        if self.weights is None:
            return self.routes
        traits = np.column_stack((self.routes, self.weights))
        return self._number_from_unseen(np.unique(traits, axis=0, return_inverse=True)[1].ravel())

    @cached_property
    def examples(self) -> Array:
        """A slot of each group, and the unseen slot once more at the end.

        With unseen at both ends, clipping makes any other feature's group an unseen value.
        """
        return np.append(np.unique(self.groups, return_index=True)[1], self.feature.size)

    def _number_from_unseen(self, labels: Array) -> Array:
        is_unseen = labels == labels[self.feature.size]
        return np.unique(np.where(is_unseen, -1, labels), return_inverse=True)[1]


def gather_readings(model: Model, splits: Iterable[int]) -> list[Reading]:
    """The readings behind these splits and the regression, and one for each column of ids."""
    readings: dict[tuple[int, bytes, bytes], Reading] = {}

    def reading_of(feature: Feature) -> Reading:
        key = (feature.column, feature.intervals.tobytes(), feature.missing.tobytes())
        return readings.setdefault(key, Reading(feature))

    for position, column in enumerate(model.schema.columns):
        if column.kind != "numeric":
            reading_of(Feature.of_vocabulary(position, len(column.vocabulary)))

    forest, by_feature = model.forest, {}
    for split in splits:
        index = forest.feature[split]
        if index not in by_feature:
            by_feature[index] = reading_of(forest.features[index])
        reading, slots = by_feature[index], forest.members_of(split)
        size = reading.feature.size
        if forest.unseen_left[split]:
            slots = np.setdiff1d(np.arange(size), slots, assume_unique=True)
        if forest.missing_left[split] != forest.unseen_left[split]:
            slots = np.append(slots, size + 1)
        reading.sets[split] = slots

    regression = model.regression
    for term, weights in zip(regression.category_terms, regression.category_weights, strict=True):
        if weights.any():
            reading = reading_of(term)
            reading.weights = weights if reading.weights is None else reading.weights + weights
    return list(readings.values())
