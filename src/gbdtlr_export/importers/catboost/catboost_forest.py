"""CatBoost's trees as a `Forest`: its rules for float32, NaN and one-hot categories."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from gbdtlr_export.importers.catboost.document import Document
from gbdtlr_export.importers.catboost.hashed_columns import HashedColumns
from gbdtlr_export.model import Feature, Forest, ForestBuilder, Tree, float32
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.checks import require

_TEST = np.dtype(
    [("feature", "i8"), ("threshold", "f8"), ("missing", "?"), ("unseen", "?"), ("is_set", "?")]
)


def read_forest(
    document: Document, columns: HashedColumns, counter_columns: Mapping[int, int]
) -> tuple[Forest, list[Array]]:
    """The forest, and each tree's (leaves, outputs) values."""
    builder, values = ForestBuilder(), []
    tests, members = _tests(document, columns, counter_columns, builder)
    for tree in document.trees:
        is_split = tree.left >= 0
        asked = tree.test[is_split]
        require(((asked >= 0) & (asked < len(tests) - 1)).all(), "a split's test is not there")
        own = tests[np.where(is_split, tree.test, -1)]
        # A set's members go left, and CatBoost sends the category that it asks for right.
        leaves = builder.add_tree(
            Tree(
                left=np.where(own["is_set"], tree.right, tree.left),
                right=np.where(own["is_set"], tree.left, tree.right),
                feature=own["feature"],
                threshold=own["threshold"],
                missing_left=own["missing"],
                unseen_left=own["unseen"],
                members={
                    at: members[tree.test[at]] for at in np.flatnonzero(own["is_set"]).tolist()
                },
                leaf_ids=tree.leaf_ids,
                leaf_counts=tree.weights[np.where(is_split, 0, tree.leaf_ids)],
            )
        )
        values.append(tree.values[tree.leaf_ids[leaves]])
    return builder.build(), values


def _tests(
    document: Document,
    columns: HashedColumns,
    counter_columns: Mapping[int, int],
    builder: ForestBuilder,
) -> tuple[Array, dict[int, Array]]:
    """A record for each of the document's tests, and a blank one for leaves; and the sets."""

    @cache
    def feature_of(at: int) -> int:
        return builder.add_feature(
            columns.feature(at) if at in columns.texts else Feature.number(at)
        )

    readings, members = document.tests, {}
    nan_is_above = {column.position: column.nan_is_above for column in document.numbers}
    rounded = float32.last_rounding_to([reading.value for reading in readings])
    tests = np.zeros(len(readings) + 1, _TEST)
    for at, (kind, source, value) in enumerate(readings):
        if kind == "number":
            tests[at] = feature_of(source), rounded[at], not nan_is_above[source], False, False
        elif kind == "counter":
            tests[at] = feature_of(counter_columns[source]), value, True, False, False
        else:
            is_asked = columns.hashes[source] == value
            members[at] = np.flatnonzero(is_asked[:-2])
            tests[at] = feature_of(source), 0, is_asked[-1], is_asked[-2], True
    return tests, members
