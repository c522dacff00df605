"""Making one forest of several that were trained apart on the same columns."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from gbdtlr_export.model.arrays import offsets_of
from gbdtlr_export.model.features import Feature
from gbdtlr_export.model.forest import LEAF_VALUES, SPLIT_VALUES, Forest
from gbdtlr_export.model.keyed_tables import KeyedTable, Part, table_columns
from gbdtlr_export.model.recoding import Recoding, recode
from gbdtlr_export.model.regression import BoostedLeaves, Regression
from gbdtlr_export.model.schema import MISSING, UNSEEN, Schema


def merged_schema(schemas: Sequence[Schema]) -> Schema:
    """The first schema, with the categories of the others added to its vocabularies."""
    columns = [
        replace(same[0], vocabulary=tuple(dict.fromkeys(chain(*(c.vocabulary for c in same)))))
        for same in zip(*(schema.columns for schema in schemas), strict=True)
    ]
    return replace(schemas[0], columns=tuple(columns))


def widened(
    forest: Forest, tables: Sequence[KeyedTable], own: Schema, merged: Schema, start: int
) -> tuple[Forest, list[KeyedTable]]:
    """The same trees and tables on a merged schema, with their derived columns from `start` on.

    To them, the others' categories are still unseen.
    """
    derived = int(table_columns(0, tables)[-1])
    sources: list[int | Recoding] = [*range(len(own.columns)), *range(start, start + derived)]
    for at, (narrow, wide) in enumerate(zip(own.columns, merged.columns, strict=True)):
        if narrow != wide:
            positions = {value: place for place, value in enumerate(narrow.vocabulary)}
            shown = [*(positions.get(value, UNSEEN) for value in wide.vocabulary), UNSEEN, MISSING]
            sources[at] = Recoding(Feature.of_vocabulary(at, len(wide.vocabulary)), np.array(shown))

    def moved(part: Part) -> Part:
        if isinstance(source := sources[part.feature.column], Recoding):
            return Part(source.feature, part.digits(source.shown))
        return part

    return recode(forest, sources), [replace(t, parts=tuple(map(moved, t.parts))) for t in tables]


def merged_forest(forests: Sequence[Forest]) -> Forest:
    """The trees of each in turn. Features that read a column in the same way become one."""
    features = {feature.reading: feature for forest in forests for feature in forest.features}
    places = {reading: at for at, reading in enumerate(features)}
    parts, splits, leaves = [], 0, 0
    for forest in forests:
        part = {name: getattr(forest, name) for name in (*SPLIT_VALUES, *LEAF_VALUES, "members")}
        part["feature"] = np.array([places[f.reading] for f in forest.features], int)[
            forest.feature
        ]
        for name, child in (("left", forest.left), ("right", forest.right)):
            part[name] = child + np.where(child < 0, -leaves, splits)
        parts.append(part)
        splits, leaves = splits + forest.split_count, leaves + forest.leaf_count
    return Forest(
        features=tuple(features.values()),
        split_offsets=offsets_of(np.concatenate([np.diff(f.split_offsets) for f in forests])),
        member_offsets=offsets_of(np.concatenate([np.diff(f.member_offsets) for f in forests])),
        **{name: np.concatenate([part[name] for part in parts]) for name in parts[0]},
    )


def merged_regression(regressions: Sequence[Regression]) -> Regression:
    """The sum of regressions that weigh only leaves, for their merged forest."""
    bias = np.cumsum([regression.bias for regression in regressions], axis=0)[-1]
    boosted = [regression.boosted for regression in regressions if regression.boosted]
    if len(boosted) < len(regressions):
        return Regression.of_leaves(np.vstack([each.leaf_weights for each in regressions]), bias)
    values = np.concatenate([each.values for each in boosted])
    outputs = np.concatenate([each.outputs for each in boosted])
    return Regression(bias[None], boosted=BoostedLeaves(values, outputs))
