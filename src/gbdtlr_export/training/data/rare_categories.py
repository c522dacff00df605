"""Pooling the categories that are too rare for weights of their own."""

from dataclasses import replace

import numpy as np

from gbdtlr_export.model import MISSING, UNSEEN, Column, Feature, Schema
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.data.patterns import firsts_of

MOST_CATEGORIES = 50_000
_FEWEST_USES = 2
_FEW_USES, _LEAST_Z, _LEAST_GAIN = 5, 3.0, 0.0025


def pool_rare_categories(schema: Schema, rows: Rows, *, is_tuned: bool = False) -> Schema:
    """Leave rare categories out of the vocabularies, and mark them unseen in `rows`.

    They then train the weight that a category never seen will get. A fit that `is_tuned`
    keeps the categories that were seen once in a column where one sighting tells a good deal.
    """
    columns, values = list(schema.columns), rows.values
    for at, column in enumerate(columns):
        if column.kind != "numeric":
            size = len(column.vocabulary)
            slots = Feature.of_vocabulary(at, size).slots(values[:, at])
            uses = np.bincount(slots, rows.sizes, size)[:size]
            fewest = 1 if is_tuned and _one_sighting_tells(slots, size, rows) else _FEWEST_USES
            # Commonest first again, now that copies are gone and `counts` are known.
            common = {*common_categories(uses, fewest).tolist(), *not_text(column)}
            kept = sorted(common, key=lambda k: (-uses[k], column.vocabulary[k]))
            codes = np.append(np.full(size + 1, UNSEEN), MISSING)
            codes[kept] = np.arange(len(kept))
            values[:, at] = codes[slots]
            columns[at] = replace(column, vocabulary=tuple(column.vocabulary[k] for k in kept))
    return replace(schema, columns=tuple(columns))


def common_categories(uses: Array, fewest: int = _FEWEST_USES) -> Array:
    """The ascending positions of the categories that get weights of their own."""
    commonest = np.argsort(-uses, kind="stable")[:MOST_CATEGORIES]
    return np.sort(commonest[uses[commonest] >= fewest])


def not_text(column: Column) -> list[int]:
    """One number and one interval stay, however rare, or the column would refuse such values."""
    if column.kind != "string":
        return []
    texts = [*column.number_categories[:1], *list(column.interval_categories.values())[:1]]
    return list(map(column.vocabulary.index, texts))


def _one_sighting_tells(slots: Array, size: int, rows: Rows) -> bool:
    """Whether the labels of a rare category agree enough for a single one to be worth keeping.

    If they correlate by rho, one label lowers the next one's loss by about rho^2 / 2. By Good and
    Turing's estimate, 2 f2 of n new rows meet a category seen once, where f2 were seen twice.
    """
    sizes = rows.sizes * (slots < size)
    if rows.groups is not None:  # whose rows would agree for another reason
        sizes = sizes * np.isin(np.arange(len(rows)), firsts_of(rows.groups))
    uses = np.bincount(slots, sizes)
    sizes = sizes * ((uses > 1) & (uses <= _FEW_USES))[slots]
    if not sizes.any():
        return False
    products, squares = np.zeros(len(uses)), 0.0
    for targets in rows.targets[rows.main_outputs]:
        errors = targets - np.average(targets, weights=sizes)
        own = np.bincount(slots, sizes * errors**2)
        products += (np.bincount(slots, sizes * errors) ** 2 - own) / (uses - 1).clip(1)
        squares += own.sum()
    if products.sum() <= _LEAST_Z * np.linalg.norm(products):
        return False
    gain = (products.sum() / squares) ** 2 * (uses == 2).sum() / rows.observations
    return bool(gain >= _LEAST_GAIN * rows.entropy)
