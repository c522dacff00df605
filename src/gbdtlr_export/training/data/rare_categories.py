"""Pooling the categories that are too rare for weights of their own."""

from dataclasses import replace

import numpy as np

from gbdtlr_export.model import MISSING, UNSEEN, Feature, Schema
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.labelled_rows import Rows

MOST_CATEGORIES = 50_000
_FEWEST_USES = 2


def pool_rare_categories(schema: Schema, rows: Rows) -> Schema:
    """Leave rare categories out of the vocabularies, and mark them unseen in `rows`.

    They then train the weight that a category never seen will get.
    """
    columns, values = list(schema.columns), rows.values
    for at, column in enumerate(columns):
        if column.kind != "numeric":
            size = len(column.vocabulary)
            slots = Feature.of_vocabulary(at, size).slots(values[:, at])
            uses = np.bincount(slots, rows.sizes, size)[:size]
            # Commonest first again, now that copies are gone and `counts` are known.
            kept = sorted(common_categories(uses), key=lambda k: (-uses[k], column.vocabulary[k]))
            codes = np.append(np.full(size + 1, UNSEEN), MISSING)
            codes[kept] = np.arange(len(kept))
            values[:, at] = codes[slots]
            columns[at] = replace(column, vocabulary=tuple(column.vocabulary[k] for k in kept))
    return replace(schema, columns=tuple(columns))


def common_categories(uses: Array) -> Array:
    """The ascending positions of the categories that get weights of their own."""
    commonest = np.argsort(-uses, kind="stable")[:MOST_CATEGORIES]
    return np.sort(commonest[uses[commonest] >= _FEWEST_USES])
