"""Trees and tables for vocabularies that gained and lost ids, with every route kept.

The *sources* of a changed vocabulary give, for each of its slots, the old slot that it is to be
treated as. Those that stayed come first and in order; a new id has the old "unseen".
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gbdtlr_export.model import Feature, Forest, KeyedTable, Part
from gbdtlr_export.model.arrays import Array, joined, offsets_of
from gbdtlr_export.model.recoding import mirrored
from gbdtlr_export.training.online.id_terms import has_plain_digits

Sources = Mapping[int, Array]
"""By column, raw or derived. Each ends with the slots for unseen and missing."""

_MOST_ADDED_MEMBERS = 2**22


def resized(feature: Feature, sources: Sources) -> Feature:
    if feature.rule != "vocabulary" or feature.column not in sources:
        return feature
    return Feature.of_vocabulary(feature.column, len(sources[feature.column]) - 2)


def renumbered_forest(forest: Forest, sources: Sources) -> tuple[Forest, Array]:
    """The forest for the new vocabularies, and the old number of each of its leaves."""
    changed = {
        at: sources[feature.column]
        for at, feature in enumerate(forest.features)
        if feature.rule == "vocabulary" and feature.column in sources
    }
    leaves = np.arange(forest.leaf_count)
    if not changed:
        return forest, leaves
    new = {at: np.flatnonzero(found[:-2] == found[-2]) for at, found in changed.items()}
    gained = np.array([len(new.get(at, ())) for at in range(len(forest.features))])
    added = gained[forest.feature] * forest.unseen_left
    if added.sum() > _MOST_ADDED_MEMBERS:  # A split need not list new ids if they go right.
        forest, leaves = _mirrored(forest, added > 0)
    places = {at: _new_slots(found) for at, found in changed.items()}
    sets = [forest.members_of(split) for split in range(forest.split_count)]
    for split in np.flatnonzero(np.isin(forest.feature, list(changed))).tolist():
        at = forest.feature.item(split)
        moved = places[at][sets[split]]
        sets[split] = np.append(
            moved[moved >= 0], new[at][: None if forest.unseen_left[split] else 0]
        )
    features = tuple(resized(feature, sources) for feature in forest.features)
    offsets = offsets_of(list(map(len, sets)))
    return replace(forest, features=features, member_offsets=offsets, members=joined(sets)), leaves


def renumbered_table(table: KeyedTable, sources: Sources) -> KeyedTable:
    """The table with the same keys and numbers, in the digits of the new vocabularies."""
    parts, keys = list(table.parts), table.keys.copy()
    for at, part in enumerate(table.parts):
        if (feature := resized(part.feature, sources)) is part.feature:
            continue
        found = sources[feature.column]
        if has_plain_digits(table, at):
            parts[at], keys[:, at] = Part(feature), _new_slots(found)[keys[:, at]]
        else:
            digits = np.concatenate((part.slot_digits[found], keys[:, at]))
            groups, keys[:, at] = np.split(np.unique(digits, return_inverse=True)[1], [len(found)])
            parts[at] = Part(feature, groups)
    return replace(table, parts=tuple(parts), keys=keys)


def _new_slots(sources: Array) -> Array:
    """For each old slot, its new one, or -1 if its id left."""
    slots = np.full(sources[-1] + 1, -1)
    slots[sources] = np.arange(len(sources))
    slots[-2] = len(sources) - 2
    return slots


def _mirrored(forest: Forest, chosen: Array) -> tuple[Forest, Array]:
    """The forest with the sides of these set splits exchanged, and its leaves' old numbers."""
    sets = [
        np.flatnonzero(~forest.left_slots(split)[:-2]) if is_chosen else forest.members_of(split)
        for split, is_chosen in enumerate(chosen.tolist())
    ]
    negated = replace(
        forest,
        missing_left=forest.missing_left ^ chosen,
        unseen_left=forest.unseen_left ^ chosen,
        member_offsets=offsets_of(list(map(len, sets))),
        members=joined(sets),
    )
    return mirrored(negated, chosen)
