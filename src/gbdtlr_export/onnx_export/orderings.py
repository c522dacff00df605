"""Turning category sets into a few thresholds.

The tree operator can only compare numbers. So a feature's categories are put in several orders,
each chosen so that a few of its sets become a few runs of neighbours, and a table gives each
category its rank in each order. A split then compares one rank with the ends of its set's runs.

An order for every set would leave one comparison a split, but a batch needs 8 bytes a row for each
order, and filling them takes time. Their number is therefore capped, and shared out by traffic.
"""

from typing import NamedTuple

import numpy as np

from gbdtlr_export.model.arrays import Array, offsets_of
from gbdtlr_export.onnx_export.categories import Reading
from gbdtlr_export.onnx_export.graph import Graph
from gbdtlr_export.onnx_export.lookup import Groups

_MOST_ORDERS = 208
_BLOCK = 8  # orders that one table row holds
_SORTED_SETS = 62  # sets that an order can take into account: the bits of a sort key


class Runs(NamedTuple):
    """Where a set lies: ranks in `column` up to the first cut are outside it, and sides alternate."""

    column: int
    cuts: list[float]


def rank_categories(graph: Graph, groups: Groups, traffic: Array) -> tuple[str, dict[int, Runs]]:
    """Returns a float64 matrix of ranks, and where each split's set lies in it.

    `traffic` says how often each of the forest's splits is reached, in any unit.
    """
    readings = groups.readings
    block, counts = _share_out(readings, traffic)
    runs: dict[int, Runs] = {}
    tables: list[Array] = []
    for reading, count in zip(readings, counts, strict=True):
        # Dealing the splits out like cards makes each of the busiest the first set of an order.
        splits = sorted(reading.sets, key=lambda split: -traffic[split])
        routes, orders = reading.routes.max() + 1, count * block
        ranks = np.zeros((routes, orders), np.min_scalar_type(routes))
        for order in range(min(orders, len(splits))):
            own = splits[order::orders]
            sets = [np.unique(reading.routes[reading.sets[split]]) for split in own]
            ranks[:, order] = _rank(sets, routes)
            for split, members in zip(own, sets, strict=True):
                cuts = _ends_of_runs(ranks[members, order], routes)
                runs[split] = Runs(len(tables) * block + order, cuts)
        tables += np.hsplit(ranks, count) if count else []

    owners = np.repeat(np.arange(len(readings)), counts)
    routes_of = [reading.routes[reading.examples] for reading in readings]
    rows = groups.tensor
    if (counts == 1).all() and all(reading.weights is None for reading in readings):
        tables = [table[routes] for table, routes in zip(tables, routes_of, strict=True)]
    else:
        rows = graph.apply("Gather", np.concatenate(routes_of, dtype=np.int32), rows)
        starts = offsets_of([len(table) for table in tables])[:-1].astype(np.int32)
        rows = graph.apply("Add", graph.columns(rows, owners), starts)
    # The file holds small integers; a runtime widens them once, as it loads.
    table = graph.cast(np.vstack(tables), np.float64)
    return graph.apply("Flatten", graph.apply("Gather", table, rows)), runs


def _share_out(readings: list[Reading], traffic: Array) -> tuple[int, Array]:
    """How many orders make a block, and how many blocks each reading gets."""
    splits = np.array([len(reading.sets) for reading in readings])
    load = np.array([np.sqrt(traffic[list(reading.sets)]).sum() for reading in readings])
    block = int(np.clip(_MOST_ORDERS // np.count_nonzero(splits), 1, min(_BLOCK, splits.max())))
    counts = np.minimum(splits, 1)
    while (counts.sum() + 1) * block <= _MOST_ORDERS:
        crowding = np.where(splits > counts * block, load / np.maximum(counts, 1), -1)
        if crowding.max() < 0:
            break
        counts[crowding.argmax()] += 1
    return block, counts


def _rank(sets: list[Array], routes: int) -> Array:
    """Order by membership as a Gray code: the first set is one run, the next one, then two, four.

    Route 0, an unseen value's, is in no set and so comes first.
    """
    keys = np.zeros(routes, np.int64)
    for place, members in enumerate(sets[:_SORTED_SETS]):
        keys[members] ^= (1 << (_SORTED_SETS - place)) - 1
    ranks = np.empty(routes, np.int64)
    ranks[np.argsort(keys, kind="stable")] = np.arange(routes)
    return ranks


def _ends_of_runs(ranks: Array, routes: int) -> list[float]:
    ranks = ranks.astype(np.int64)
    ends = np.setxor1d(ranks - 1, ranks, assume_unique=True)
    return ends[ends < routes - 1].astype(np.float64).tolist()  # type: ignore[no-any-return]
