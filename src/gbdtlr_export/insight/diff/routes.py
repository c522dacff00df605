"""Whether two models' trees route alike, though `refit` may have renumbered their categories."""

from functools import cache

import numpy as np

from gbdtlr_export.model import MISSING, UNSEEN, KeyedTable, Model, Part
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.bins import LeftSlots, category_bins


def trees_differ(a: Model, b: Model) -> bool:
    """Whether a row may reach other leaves in `b` than in `a`. Leaf weights do not count."""
    first, second = a.forest, b.forest
    if not np.array_equal(first.split_offsets, second.split_offsets):
        return True
    values_for = cache(lambda ours, theirs: _telling_values(a, b, ours, theirs))
    pending = list(zip(first.roots.tolist(), second.roots.tolist(), strict=True))
    while pending:
        ours, theirs = pending.pop()
        if ours < 0 or theirs < 0:
            if max(ours, theirs) >= 0 or first.leaf_ids[~ours] != second.leaf_ids[~theirs]:
                return True
            continue
        values = values_for(first.feature.item(ours), second.feature.item(theirs))
        if values is None or first.threshold[ours] != second.threshold[theirs]:
            return True
        agree = first.goes_left(ours, values[0]) == second.goes_left(theirs, values[1])
        sides = second.left.item(theirs), second.right.item(theirs)
        if not agree.all():
            if agree.any() or not first.feature_of(ours).is_categorical:
                return True
            sides = sides[::-1]  # the same set split, written the other way round
        pending += zip((first.left.item(ours), first.right.item(ours)), sides, strict=True)
    return False


def _telling_values(a: Model, b: Model, ours: int, theirs: int) -> Array | None:
    """(2, any): encoded values on which to compare two features' splits; None if they differ."""
    features = a.forest.features[ours], b.forest.features[theirs]
    first, second = features
    is_alike = first.reading == second.reading or first.rule == second.rule == "vocabulary"
    if first.column != second.column or not is_alike:
        return None
    if (values := _paired_values(a, b, first.column)) is None:
        return None
    if first.rule == "number":
        is_same = np.array_equal(values[0], values[1], equal_nan=True)
        return np.full((2, 1), MISSING) if is_same else None
    if first.rule == "intervals":
        with np.errstate(over="ignore"):
            ends = np.append(first.intervals, first.missing)
            beside = np.nextafter(ends, [[-np.inf], [np.inf]])
        values = np.tile(np.concatenate((ends, *beside, [0, MISSING])), (2, 1))
    bins = []
    for model, at, feature, own in zip((a, b), (ours, theirs), features, values, strict=True):
        left = LeftSlots.of(model.forest, feature, np.flatnonzero(model.forest.feature == at))
        bins.append(category_bins(feature, left)[feature.slots(own)])
    return values[:, np.unique(bins, axis=1, return_index=True)[1]]


def _paired_values(a: Model, b: Model, column: int) -> Array | None:
    """(2, any): what a column holds in each model for the same row. None if that is not known."""
    widths = len(a.schema.columns), len(b.schema.columns)
    if column < min(widths):
        known = [model.schema.columns[column].vocabulary for model in (a, b)]
        every = dict.fromkeys((*known[0], *known[1]))
        codes = ({value: at for at, value in enumerate(each)} for each in known)
        return np.array([[*(own.get(v, UNSEEN) for v in every), UNSEEN, MISSING] for own in codes])
    if column < max(widths) or a.derivation(column) != b.derivation(column):
        return None
    at, number = a.derivation(column)
    ours, theirs = a.tables[at], b.tables[at]
    if list(map(_reading, ours.parts)) != list(map(_reading, theirs.parts)):
        return None
    digits = [_paired_digits(a, b, *parts) for parts in zip(ours.parts, theirs.parts, strict=True)]
    forward = _translated(ours, theirs, digits)
    backward = _translated(theirs, ours, [pairs[::-1] for pairs in digits])
    found = np.hstack(([np.arange(ours.size), forward], [backward, np.arange(theirs.size)]))
    found = np.append(found, [[-1], [-1]], axis=1)
    if number is None:
        return found.astype(np.float64)
    return np.array([ours.numbers[found[0], number], theirs.numbers[found[1], number]])


def _reading(part: Part) -> object:
    return part.feature.column if part.feature.rule == "vocabulary" else part.reading


def _paired_digits(a: Model, b: Model, ours: Part, theirs: Part) -> Array:
    """(2, any): the digits of two parts that stand for just the same values."""
    if ours.feature.rule != "vocabulary":
        return np.tile(np.arange(ours.size), (2, 1))
    values = np.asarray(_paired_values(a, b, ours.feature.column))
    pairs = np.unique([ours.digits(values[0]), theirs.digits(values[1])], axis=1)
    return pairs[:, np.all([np.bincount(side)[side] == 1 for side in pairs], axis=0)]


def _translated(table: KeyedTable, other: KeyedTable, digits: list[Array]) -> Array:
    """For each of a table's keys, the position of the same key in the other table, or -1."""
    keys = np.empty(table.keys.T.shape, np.int64)
    for at, (own, theirs) in enumerate(digits):
        translation = np.full(table.parts[at].size, -1)
        translation[own] = theirs
        keys[at] = translation[table.keys[:, at]]
    return np.where((keys >= 0).all(axis=0), other.find(list(keys.clip(0))), -1)
