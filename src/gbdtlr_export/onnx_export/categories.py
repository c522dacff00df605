"""Sorting each categorical feature's slots into the groups that a model can tell apart."""

from dataclasses import dataclass, field

import numpy as np

from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Feature, Forest, Model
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

    @lazy
    def groups(self) -> Array:
        """For each slot, a number shared by those in the same sets and of the same weights.

        An unseen value's is 0.
        """
        labels = np.zeros(self.feature.size + 2, np.int64)
        if self.weights is not None:
            labels = np.unique(self.weights, axis=0, return_inverse=True)[1].ravel()
        used = len(labels)
        for slots in self.sets.values():
            distinct, renumbered = np.unique(labels[slots], return_inverse=True)
            labels[slots] = used + renumbered
            used += len(distinct)
        labels[labels == labels[self.feature.size]] = -1
        return np.unique(labels, return_inverse=True)[1]

    @lazy
    def examples(self) -> Array:
        """A slot of each group, and the unseen slot once more at the end.

        With unseen at both ends, clipping makes any other feature's group an unseen value.
        """
        return np.append(np.unique(self.groups, return_index=True)[1], self.feature.size)


def gather_readings(model: Model) -> list[Reading]:
    """The readings behind the splits and the regression, and one for each column of ids."""
    readings: dict[tuple[int, bytes, bytes], Reading] = {}

    def reading_of(feature: Feature) -> Reading:
        key = (feature.column, feature.intervals.tobytes(), feature.missing.tobytes())
        return readings.setdefault(key, Reading(feature))

    for position, column in enumerate(model.schema.columns):
        if column.kind != "numeric":
            reading_of(Feature.of_vocabulary(position, len(column.vocabulary)))

    forest, by_feature = model.forest, {}
    for split, index in enumerate(forest.feature.tolist()):
        if not forest.features[index].is_categorical:
            continue
        if index not in by_feature:
            by_feature[index] = reading_of(forest.features[index])
        reading, slots = by_feature[index], parting_categories(forest, split)
        if forest.missing_left[split] != forest.unseen_left[split]:
            slots = np.append(slots, reading.feature.size + 1)
        reading.sets[split] = slots

    regression = model.regression
    for term, weights in zip(regression.category_terms, regression.category_weights, strict=True):
        reading = reading_of(term)
        reading.weights = weights if reading.weights is None else reading.weights + weights
    return list(readings.values())


def parting_categories(forest: Forest, split: int) -> Array:
    """The categories that a split does not send the way of an unseen one."""
    members, size = forest.members_of(split), forest.feature_of(split).size
    return np.setdiff1d(np.arange(size), members) if forest.unseen_left[split] else members
