"""Probe rows for trees that read the input's own columns, as `trial_packing` packs them."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from gbdtlr_export.model import Feature, Forest, Model
from gbdtlr_export.model.arrays import Array, grouped, offsets_of
from gbdtlr_export.parity import trial_packing as k

# A categorical split is tried with all of its members, and with about this many other values.
OTHER_CATEGORIES = 128


class PackedTrials:
    """Rows of the columns' `candidates` that try every split.

    Each split that a row can reach is tried, by a row that does reach it, with the nearest value on
    either side of its threshold, with a missing value, and with categories and an unseen one.

    Attributes
    ----------
    reachable : (leaves,)
        Whether any row can reach each leaf.
    """

    def __init__(self, model: Model, candidates: list[Array], random: np.random.Generator) -> None:
        forest, self._random = model.forest, random
        splits_of = grouped(forest.feature, len(forest.features))
        features_of = defaultdict(list)
        for index in np.unique(forest.feature).tolist():
            features_of[forest.features[index].column].append(index)
        self._read = sorted(features_of)

        self._splits = splits = _split_records(forest)
        self._columns = columns = np.zeros((len(self._read), k.COLUMN_FIELDS), np.int64)
        self._choices, every, left, wanted = [], [], [], []
        words = 0
        for at, column in enumerate(self._read):
            groups = {index: splits_of[index] for index in features_of[column]}
            plain, special = _plain_and_special(forest, groups, candidates[column])
            self._choices.append(np.append(plain, special))
            values = candidates[column]
            every.append(_packed(np.ones(len(special), bool)))
            columns[at, k.PLAIN], columns[at, k.WORDS] = len(plain), len(every[-1])
            stands_for = _representatives([forest.features[i] for i in groups], values[special])
            for group in groups.values():
                splits[group, k.COLUMN] = at
                splits[group, k.CUT] = values[plain].searchsorted(forest.threshold[group], "right")
                splits[group, k.BITS] = words + np.arange(len(group)) * len(every[-1])
                words += len(group) * len(every[-1])
                for bits in self._bits(forest, group, values[special], stands_for):
                    left.append(bits[0])
                    wanted.append(bits[1])
        columns[:, k.START] = offsets_of(columns[:, k.WORDS])[:-1]
        self._every, self._left, self._wanted = (
            np.concatenate([np.empty(0, np.uint64), *parts]) for parts in (every, left, wanted)
        )

        is_reached = np.zeros(forest.split_count + forest.leaf_count, bool)
        is_reached[forest.roots] = True
        reach = np.zeros_like(self._left)
        k.plan_trials(splits, columns, self._every, self._left, reach, self._wanted, is_reached)
        self.reachable = is_reached[::-1][: forest.leaf_count]
        self._roots = forest.roots[forest.roots >= 0]

    def batches(self, size: int) -> Iterator[dict[int, Array]]:
        """For each column that splits read, the index of each row's value."""
        allowed = np.empty_like(self._every)
        while len(roots := self._roots[self._splits[self._roots, k.OPEN] > 0]):
            chosen = self._random.integers(2**40, size=(size, len(self._read)))
            state = self._splits, self._columns, self._every, self._left, self._wanted
            chosen = chosen[: k.pack_rows(*state, allowed, roots, chosen)]
            assert len(chosen), "every planned trial can be reached"
            pairs = zip(self._read, self._choices, chosen.T, strict=True)
            yield {column: choices[picked] for column, choices, picked in pairs}

    def _bits(
        self, forest: Forest, splits: Array, values: Array, stands_for: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Split by split, which special values go left, and which are to be tried."""
        feature = forest.feature_of(splits[0])
        if not feature.is_categorical:
            below = values <= forest.threshold[splits, None]
            left = np.where(feature.is_missing(values), forest.missing_left[splits, None], below)
            yield _packed(left), _packed(np.ones_like(left))
            return
        slots = feature.slots(values)
        # A category that is an interval has its edges tried once, and one value after that.
        is_new, always = np.ones(len(values), bool), np.isnan(values)
        always[np.flatnonzero(slots == feature.size)[:1]] = True
        chance = OTHER_CATEGORIES / stands_for.sum()
        for split in splits.tolist():
            left = forest.left_slots(split)[slots]
            is_member = left & (slots < feature.size)
            is_drawn = self._random.random(len(values)) < chance
            wanted = always | (is_member & is_new) | (stands_for & (is_member | is_drawn))
            is_new &= ~is_member
            yield _packed(left), _packed(wanted)


def _split_records(forest: Forest) -> Array:
    splits = np.zeros((forest.split_count, k.SPLIT_FIELDS), np.int64)
    splits[:, [k.PARENT, k.ON, k.ABOVE]] = -1
    for field, children in ((k.LEFT, forest.left), (k.RIGHT, forest.right)):
        splits[:, field] = children
        splits[children[children >= 0], k.PARENT] = np.flatnonzero(children >= 0)
    return splits


def _plain_and_special(
    forest: Forest, groups: dict[int, Array], values: Array
) -> tuple[Array, Array]:
    """Which of a column's landmarks are plain and which special, given its splits by feature."""
    features = [forest.features[index] for index in groups]
    if not any(feature.is_categorical for feature in features):
        is_special = np.any([feature.is_missing(values) for feature in features], axis=0)
        return np.flatnonzero(~is_special), np.flatnonzero(is_special)
    matters = np.ones(len(values), bool)
    if features[0].rule == "vocabulary":
        # All the categories that no split lists go the same way, so that one can stand for them.
        listed = [forest.members_of(split) for group in groups.values() for split in group]
        matters[1:-1] = np.isin(values[1:-1], np.concatenate(listed))
        matters[matters.argmin()] = True
    return np.empty(0, np.int64), np.flatnonzero(matters)


def _representatives(features: list[Feature], values: Array) -> Array:
    """Flags the first of each group of values that no categorical feature tells apart.

    This is not taken from `model.bins` on purpose: probes that shared a fault there would miss it.
    """
    slots = [feature.slots(values) for feature in features if feature.is_categorical]
    firsts = np.unique([np.isnan(values), *slots], axis=1, return_index=True)[1]
    return np.isin(np.arange(len(values)), firsts)


def _packed(flags: Array) -> Array:
    """Each row of flags as whole 64-bit words, the rows one after another."""
    padded = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64) * 64), bool)
    padded[..., : flags.shape[-1]] = flags
    return np.packbits(padded, bitorder="little").view("<u8")
