"""Each value becomes a *class*, once per row; every split is then a test on a small integer.

A number's class is how many of its feature's thresholds it exceeds, and missing is one more class.
Categories that no split tells apart share a class. Features that splits use are renumbered here:
numbers first, then categorical ones.
"""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.jit.packing import F64, I64, Packed
from gbdtlr_export.jit.permutes import SMALLEST_TABLE
from gbdtlr_export.model import Feature, Forest
from gbdtlr_export.model.arrays import Array, grouped, joined, offsets_of
from gbdtlr_export.model.checks import require_within_limit
from gbdtlr_export.scoring.tables.columns import Places
from gbdtlr_export.scoring.tables.lookups import Lookups, build_lookups


@dataclass(eq=False)
class Numbers(Packed):
    """For each numeric feature, a complete binary search tree of its thresholds.

    Level `d` of the tree is the `2**d` entries from `starts + 2**d` on, padded with infinity.
    Bit `i` of a node's place in its level says whether the way there went right at level `i`.
    `missing` holds the ends of the intervals that count as missing.
    """

    places: I64
    counts: I64
    levels: I64
    starts: I64
    thresholds: F64
    missing_starts: I64
    missing: F64


@dataclass(frozen=True)
class Classes:
    """How values become classes, and the splits as tests on them.

    Attributes
    ----------
    counts : (features,)
        How many classes each feature has.
    feature, cut : (splits,)
        A number goes right if its class exceeds `cut`. For a category, `cut` picks a row of `sets`.
    sets
        For each categorical feature, a row of bits per split: the classes that go left.
    """

    numbers: Numbers
    categories: Lookups
    counts: Array
    feature: Array
    cut: Array
    sets: list[Array]

    @property
    def number_count(self) -> int:
        return len(self.counts) - len(self.sets)


def build_classes(forest: Forest, places: Places) -> Classes:
    used = sorted(
        np.unique(forest.feature).tolist(), key=lambda f: forest.features[f].is_categorical
    )
    renumbered = np.zeros(len(forest.features), np.int64)
    renumbered[used] = np.arange(len(used))
    feature_of = renumbered[forest.feature]

    features = [forest.features[index] for index in used]
    cut = np.empty(forest.split_count, np.int64)
    thresholds, by_slot, sets, counts = [], [], [], []
    for feature, splits in zip(features, grouped(feature_of, len(used)), strict=True):
        if feature.is_categorical:
            class_of, left_sets = _merge_categories(forest, feature, splits)
            cut[splits] = np.arange(len(splits))
            by_slot.append(class_of)
            sets.append(left_sets)
            counts.append(class_of.max() + 1)
        else:
            distinct, cut[splits] = np.unique(forest.threshold[splits], return_inverse=True)
            thresholds.append(distinct)
            counts.append(len(distinct) + 2)
    numbers = _build_numbers(features[: len(thresholds)], thresholds, places)
    categories = build_lookups(features[len(thresholds) :], by_slot, places)
    return Classes(numbers, categories, np.array(counts, np.int64), feature_of, cut, sets)


def search_tree(levels: int) -> tuple[Array, Array]:
    """For nodes 1 to `2**levels - 1`: the lowest class on its right, and how many lie each side."""
    firsts, middles, halves = np.zeros(1, np.int64), [], []
    for half in 2 ** np.arange(levels)[::-1]:
        middles.append(firsts + half)
        halves.append(np.full_like(firsts, half))
        firsts = np.append(firsts, firsts + half)
    return joined(middles), joined(halves)


def _build_numbers(features: list[Feature], thresholds: list[Array], places: Places) -> Numbers:
    levels = [len(distinct).bit_length() for distinct in thresholds]
    middles = {depth: np.append(0, search_tree(depth)[0]) for depth in set(levels)}
    trees = [
        np.append(distinct, np.inf).take(middles[depth] - 1, mode="clip")
        for distinct, depth in zip(thresholds, levels, strict=True)
    ]
    return Numbers(
        places=places.of_column[[feature.column for feature in features]],
        counts=np.array(list(map(len, thresholds))),
        levels=np.array(levels),
        starts=offsets_of(list(map(len, trees))),
        thresholds=joined([*trees, np.zeros(SMALLEST_TABLE)]),
        missing_starts=offsets_of([feature.missing.size for feature in features]),
        missing=joined([feature.missing.ravel() for feature in features]),
    )


def _merge_categories(forest: Forest, feature: Feature, splits: Array) -> tuple[Array, Array]:
    """The class of each slot, and each split's classes that go left."""
    starts, sizes = forest.member_offsets[splits], np.diff(forest.member_offsets)[splits]
    members = forest.members[
        np.repeat(starts - offsets_of(sizes)[:-1], sizes) + np.arange(sizes.sum())
    ]
    unseen, missing = (np.flatnonzero(s[splits]) for s in (forest.unseen_left, forest.missing_left))
    # A pair (split, slot) for each slot that goes left.
    split = np.concatenate((np.repeat(np.arange(len(splits)), sizes), unseen, missing))
    slot = np.append(
        members, np.repeat([feature.size, feature.size + 1], [len(unseen), len(missing)])
    )

    # Slots that never go left share row 0, which stays empty.
    goes_left = np.zeros(feature.size + 2, bool)
    goes_left[slot] = True
    row_of = np.cumsum(goes_left) * goes_left
    signatures = _bit_rows(row_of[slot], split, row_of.max() + 1, len(splits))
    _, class_of_row = np.unique(signatures.view(f"V{signatures.shape[1]}"), return_inverse=True)
    class_of = class_of_row.ravel()[row_of]
    return class_of, _bit_rows(split, class_of[slot], len(splits), class_of.max() + 1)


def _bit_rows(rows: Array, bits: Array, height: int, width: int) -> Array:
    """A (height, bytes) matrix with these bits set, lowest bit first."""
    require_within_limit("splits times categories on one feature", height * width)
    matrix = np.zeros((height, (width + 7) // 8), np.uint8)
    places = rows * matrix.shape[1] + (bits >> 3)
    np.bitwise_or.at(matrix.ravel(), places, (1 << (bits & 7)).astype(np.uint8))
    return matrix
