"""Turning splits on category sets into splits on a few thresholds.

The tree operator can only compare numbers. So a feature's bins are put in several orders, each
chosen so that a few of its sets become a few runs of neighbours, and the graph looks up each
value's rank in each order. A split then compares one rank with the ends of its set's runs.

An order for every set would leave one comparison a split, but a batch needs 16 bytes a row for each
order, and filling them takes time. Their number is therefore capped, and the features whose splits
most rows reach get the most. A *bundle* is some of one feature's sets: all its ranks for a value
are fetched at once, as one row of a matrix.
"""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.model.arrays import Array
from gbdtlr_export.onnx_export.bin_lookup import Bins
from gbdtlr_export.onnx_export.binned_features import BinnedFeature
from gbdtlr_export.onnx_export.graph import Graph

MOST_ORDERS = 128
_BUNDLE_ORDERS = 8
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


def plan_bundles(
    features: list[BinnedFeature], splits: range, traffic: Array
) -> dict[BinnedFeature, BinnedFeature]:
    """Divide these splits' sets into bundles, busiest set first. Maps each bundle to its feature.

    `traffic` says how often each of the forest's splits is reached, in any unit.
    """
    busiest = {
        binned: sorted(own, key=lambda split: -traffic[split])
        for binned in features
        if (own := [split for split in binned.sets if split in splits])
    }
    sizes = np.array([len(own) for own in busiest.values()])
    loads = np.array([np.sqrt(traffic[own]).sum() for own in busiest.values()])
    counts = np.ones(len(busiest), np.int64)
    # Wide bundles are quicker to fetch, but a fifth is left over so that busy features can have
    # several. All stages get the same width, so that ONNX Runtime can reuse its buffers.
    with_sets = sum(bool(binned.sets) for binned in features)
    width = max(1, min(_BUNDLE_ORDERS, MOST_ORDERS // (1 + with_sets * 6 // 5)))
    for _ in range(MOST_ORDERS // width - len(busiest)):
        is_crowded = sizes > counts * width
        if is_crowded.any():
            counts[np.where(is_crowded, loads / counts, -1).argmax()] += 1
    return {
        BinnedFeature(
            binned.forest, binned.feature, {s: binned.sets[s] for s in own[at::count]}
        ): binned
        for (binned, own), count in zip(busiest.items(), counts, strict=True)
        for at in range(count)
    }


def rank_bins(graph: Graph, bundles: Bins) -> Ranks:
    """Give each bundle its orders, and add the operators that fetch a row's ranks."""
    most_sets = max(len(bundle.sets) for bundle in bundles.features)
    orders = max(1, min(_BUNDLE_ORDERS, most_sets, MOST_ORDERS // len(bundles.features)))
    runs, matrices = {}, []
    for at, bundle in enumerate(bundles.features):
        splits, bin_count = list(bundle.sets), bundle.bins.max() + 1
        ranks = np.zeros((bin_count, orders), np.int64)
        for order in range(min(orders, len(splits))):
            # Sets go round-robin, so that each of the busiest is an order's first, and one run.
            sets = {s: np.unique(bundle.bins[bundle.sets[s]]) for s in splits[order::orders]}
            ranks[:, order] = _rank(list(sets.values()), bin_count)
            for split, members in sets.items():
                runs[split] = at * orders + order, _ends_of_runs(ranks[members, order])
        matrices.append(ranks[bundle.bins[bundle.examples]])
    lookup = graph.compact_constant(np.vstack(matrices), np.float64)
    rows = graph.apply("Gather", lookup, bundles.tensor)
    return Ranks(graph.apply("Flatten", rows), len(matrices) * orders, runs)


def _rank(sets: list[Array], bin_count: int) -> Array:
    """Order bins by membership as a Gray code: the first two sets are one run each, then two, four.

    Bins in no set come last. Most rows fall in those, and ONNX Runtime follows a false edge faster
    than a true one.
    """
    keys = np.zeros(bin_count, np.int64)
    for place, members in enumerate(sets[:_SORTED_SETS]):
        keys[members] ^= (1 << (_SORTED_SETS - place)) - 1
    return np.argsort(keys, kind="stable")[::-1].argsort()


def _ends_of_runs(ranks: Array) -> list[float]:
    ends = np.setxor1d(ranks - 1, ranks, assume_unique=True)
    return [float(end) for end in ends.tolist() if end >= 0]
