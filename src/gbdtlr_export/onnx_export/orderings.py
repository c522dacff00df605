"""Turning category sets into a few thresholds.

The tree operator can only compare numbers. So a feature's categories are put in several orders,
each chosen so that a few of its sets become a few runs of neighbours, and a table gives each
category its rank in each order. A split then compares one rank with the ends of its set's runs.

An order for every set would leave one comparison a split, but a batch needs 16 bytes a row for each
order, and filling them takes time. Their number is therefore capped, and shared out by traffic. A
*lane* is a part of one feature's sets, whose orders are fetched together as one row of the table.
"""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.model.arrays import Array
from gbdtlr_export.onnx_export.categories import Reading
from gbdtlr_export.onnx_export.graph import Graph
from gbdtlr_export.onnx_export.lookup import Groups

MOST_ORDERS = 128
_LANE_ORDERS = 8
_SORTED_SETS = 62  # sets that an order can take into account: the bits of a sort key


@dataclass(frozen=True)
class Ranks:
    """A float64 (rows, width) tensor of ranks.

    Attributes
    ----------
    runs
        For each split, a column and the cuts at which ranks enter or leave its set. Ranks past the
        last cut are outside.
    """

    tensor: str
    width: int
    runs: dict[int, tuple[int, list[float]]]


def plan_lanes(readings: list[Reading], splits: range, traffic: Array) -> dict[Reading, Reading]:
    """Divide these splits' sets into lanes, the busiest first. Maps each lane to its reading.

    `traffic` says how often each of the forest's splits is reached, in any unit.
    """
    busiest = {
        reading: sorted(own, key=lambda split: -traffic[split])
        for reading in readings
        if (own := [split for split in reading.sets if split in splits])
    }
    sizes = np.array([len(own) for own in busiest.values()])
    loads = np.array([np.sqrt(traffic[own]).sum() for own in busiest.values()])
    counts = np.ones(len(busiest), np.int64)
    # Wide lanes are quicker to fetch, but busy features must be able to have several. All stages
    # get the same width, since ONNX Runtime keeps a buffer of each shape that comes up again.
    features = sum(bool(reading.sets) for reading in readings)
    width = max(1, min(_LANE_ORDERS, MOST_ORDERS // (1 + features * 6 // 5)))
    for _ in range(MOST_ORDERS // width - len(busiest)):
        is_crowded = sizes > counts * width
        if is_crowded.any():
            counts[np.where(is_crowded, loads / counts, -1).argmax()] += 1
    return {
        Reading(reading.feature, {split: reading.sets[split] for split in own[at::count]}): reading
        for (reading, own), count in zip(busiest.items(), counts, strict=True)
        for at in range(count)
    }


def rank_categories(graph: Graph, lanes: Groups) -> Ranks:
    """Give each lane its orders, and add the operators that fetch a row's ranks."""
    most_sets = max(len(lane.sets) for lane in lanes.readings)
    orders = max(1, min(_LANE_ORDERS, most_sets, MOST_ORDERS // len(lanes.readings)))
    runs, tables = {}, []
    for at, lane in enumerate(lanes.readings):
        splits, groups = list(lane.sets), lane.groups.max() + 1
        ranks = np.zeros((groups, orders), np.int64)
        for order in range(min(orders, len(splits))):
            # Dealt out like cards, each of the busiest splits is the first set of an order.
            sets = {s: np.unique(lane.groups[lane.sets[s]]) for s in splits[order::orders]}
            ranks[:, order] = _rank(list(sets.values()), groups)
            for split, members in sets.items():
                runs[split] = at * orders + order, _ends_of_runs(ranks[members, order])
        tables.append(ranks[lane.groups[lane.examples]])
    rows = graph.apply("Gather", graph.table(np.vstack(tables), np.float64), lanes.tensor)
    return Ranks(graph.apply("Flatten", rows), len(tables) * orders, runs)


def _rank(sets: list[Array], groups: int) -> Array:
    """Order by membership as a Gray code: the first two sets are one run each, then two, four.

    Groups in no set come last. Most rows are such, and ONNX Runtime follows a false edge faster
    than a true one.
    """
    keys = np.zeros(groups, np.int64)
    for place, members in enumerate(sets[:_SORTED_SETS]):
        keys[members] ^= (1 << (_SORTED_SETS - place)) - 1
    return np.argsort(keys, kind="stable")[::-1].argsort()


def _ends_of_runs(ranks: Array) -> list[float]:
    ends = np.setxor1d(ranks - 1, ranks, assume_unique=True)
    return [float(end) for end in ends.tolist() if end >= 0]
