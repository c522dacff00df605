"""What CatBoost's counters ask of training, since they hold the labels of its training rows."""

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.importers.catboost.catboost_source import CatBoostSource
from gbdtlr_export.importers.catboost.document import Counter
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.keyed_tables import extend
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.trees.target_statistics import FOLDS, folds_of

_MOST_OBSERVATIONS = 50_000_000
_FEWEST_NEW_KEYS = 50  # that must be expected, before their absence tells anything


def one_by_one(rows: Rows) -> Rows:
    """A row for each observation. Counters count rows, whatever their weights."""
    if rows.counts is None:
        return rows
    if rows.observations > _MOST_OBSERVATIONS:
        raise InputError(
            f"CatBoost needs a row for each of the {rows.observations:,} observations; the limit "
            f"is {_MOST_OBSERVATIONS:,}. Use LightGBM's trees."
        )
    each = np.arange(len(rows)).repeat(rows.counts)
    weights = None if rows.weights is None else rows.weights / rows.counts
    weights, groups, times = (
        None if own is None else own[each] for own in (weights, rows.groups, rows.times)
    )
    return Rows(rows.values[each], rows.labels[each], rows.classes, weights, groups, None, times)


def out_of_fold(source: CatBoostSource, rows: Rows, values: Array, seed: int) -> Array:
    """The training rows, extended by counters that leave out the labels of each row's fold."""
    extended, tables = extend(values, source.tables), source.counter_tables
    keys, folds = tables.keys_of(values), folds_of(rows, np.random.RandomState(seed))
    for at, counter in enumerate(source.document.counters):
        if counter.reads_labels:
            key = np.unique(keys[counter.combination], return_inverse=True)[1]
            cell, amounts = key * FOLDS + folds, _amounts(counter, rows)
            others = [np.bincount(key, own)[key] - np.bincount(cell, own)[cell] for own in amounts]
            extended[:, tables.counter_columns[at]] = counter.values(np.column_stack(others))
    return extended


def _amounts(counter: Counter, rows: Rows) -> Array:
    """(counts, rows): what each row added to its key's counts."""
    if not counter.counts_classes:
        return np.array([rows.labels / (len(rows.classes) - 1), np.ones(len(rows))])
    # A counter's classes are runs of the labels, which their totals tell.
    ends = np.cumsum(counter.tally.counts.sum(axis=0))
    classes = ends.searchsorted(np.cumsum(np.bincount(rows.labels))).clip(max=len(ends) - 1)
    return np.asarray(np.equal.outer(np.arange(len(ends)), classes[rows.labels]), np.float64)


def has_counted(source: CatBoostSource, values: Array) -> bool:
    """Whether these encoded rows bring far fewer new keys than rows that it has not seen would.

    That share is about the share of training rows whose key came only once (Good and Turing).
    """
    counters = [counter for counter in source.document.counters if counter.counts_classes]
    if not counters:
        return False
    uses = [counter.tally.counts.sum(axis=1) for counter in counters]
    shares = [np.count_nonzero(own == 1) / own.sum() for own in uses]
    counter, expected = counters[int(np.argmax(shares))], max(shares) * len(values)
    keys = source.counter_tables.keys_of(values)[counter.combination]
    new = np.count_nonzero(~np.isin(keys, counter.tally.keys))
    return bool(expected >= _FEWEST_NEW_KEYS and new < expected / 2)
