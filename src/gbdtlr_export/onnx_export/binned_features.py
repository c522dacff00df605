"""Each categorical feature with all the splits and weights on it, and the bins that they make."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Feature, Forest, Model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.bins import LeftSlots, category_bins


@dataclass(eq=False)
class BinnedFeature:
    """A categorical feature, which the graph looks up once for all its splits and weights.

    Attributes
    ----------
    sets
        For each split, the slots that go the opposite way from an unseen value.
    weights : (slots, outputs)
        What the regression adds for each slot, if anything.
    digits
        For each way in which keys read it, the slots' digits as far as those keys tell them apart.
    """

    forest: Forest
    feature: Feature
    sets: dict[int, Array] = field(default_factory=dict)
    weights: Array | None = None
    digits: dict[Any, Array] = field(default_factory=dict)

    @lazy
    def bins(self) -> Array:
        """The bin of each slot. An unseen value's is 0."""
        left = LeftSlots.of(self.forest, self.feature, np.array(list(self.sets), np.int64))
        marks = [*([] if self.weights is None else [self.weights]), *self.digits.values()]
        return category_bins(self.feature, left, np.column_stack(marks) if marks else None)

    @lazy
    def examples(self) -> Array:
        """One slot from each bin, and then the unseen slot again.

        The graph numbers bins through all features. With unseen at both ends of this feature's
        range, clipping to that range turns any other feature's bin into unseen.
        """
        return np.append(np.unique(self.bins, return_index=True)[1], self.feature.size)


def bin_features(model: Model) -> list[BinnedFeature]:
    """One for each distinct categorical feature in the model, and for each string or id column."""
    forest = model.forest
    distinct: dict[Any, BinnedFeature] = {}

    def binned_for(feature: Feature) -> BinnedFeature:
        return distinct.setdefault(feature.reading, BinnedFeature(forest, feature))

    for position, column in enumerate(model.schema.columns):
        if column.kind != "numeric":
            binned_for(Feature.of_vocabulary(position, len(column.vocabulary)))

    by_feature = {}
    for split, index in enumerate(forest.feature.tolist()):
        if not forest.features[index].is_categorical:
            continue
        if index not in by_feature:
            by_feature[index] = binned_for(forest.features[index])
        binned, slots = by_feature[index], opposite_to_unseen(forest, split)
        if forest.missing_left[split] != forest.unseen_left[split]:
            slots = np.append(slots, binned.feature.size + 1)
        binned.sets[split] = slots

    regression = model.regression
    for term, weights in zip(regression.category_terms, regression.category_weights, strict=True):
        binned = binned_for(term)
        binned.weights = weights if binned.weights is None else binned.weights + weights

    for table in model.tables_in_use.values():
        for at, part in enumerate(table.parts):
            digits = binned_for(part.feature).digits
            digits[part.reading] = np.maximum(digits.get(part.reading, -1), table.distinctions(at))
    return list(distinct.values())


def opposite_to_unseen(forest: Forest, split: int) -> Array:
    """The categories that a split sends the opposite way from an unseen one."""
    members, size = forest.members_of(split), forest.feature_of(split).size
    return np.setdiff1d(np.arange(size), members) if forest.unseen_left[split] else members
