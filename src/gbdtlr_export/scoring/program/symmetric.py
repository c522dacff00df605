"""Symmetric trees for a row at a time: the outcomes of a tree's tests are the bits of its leaf.

A feature's *outcomes* are a byte for each of its distinct tests, 1 if the row goes right. Its bin
decides them all, so they are copied from a pattern. For a number, whose tests ascend, that is a
window on a run of ones followed by a run of zeros.
"""

from dataclasses import dataclass, fields

import numpy as np

from gbdtlr_export.jit.packing import F64, I64, U8, U32, Packed
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array, grouped, joined, offsets_of
from gbdtlr_export.scoring.program.splits import BinnedForest
from gbdtlr_export.scoring.program.weights import Weights

OUTCOME_CHUNK = 32  # the bytes that are copied at once
TREES_ABREAST = 8
OUTPUT_LANES = 8

_FEWEST_FOR_LANES = 3


@dataclass(eq=False)
class SymmetricTrees(Packed):
    """The first `count` trees, if those are symmetric. Outcome 0 is of no test, and stays 0.

    Attributes
    ----------
    outcome_starts, first_bins, pattern_starts, patterns
        A feature's outcomes start at `patterns[pattern_starts[first_bins[feature] + bin]]`.
    tests
        The outcomes that make the leaves, by group of `TREES_ABREAST` trees, then by level from the
        root, then by tree. A tree of less than `depth` levels starts with outcome 0.
    summed
        So many trees add their weights as they are routed, which hides the additions' latency and
        their cache misses. They are the first addends of the only output.
    leaf_lanes
        If the trees are the whole model, and each adds to several outputs: the weights by group of
        `OUTPUT_LANES` outputs, for the bias and then each leaf. One vector adds to a whole group.
    """

    count: int
    depth: int
    summed: int
    outcome_starts: I64
    first_bins: I64
    pattern_starts: U32
    patterns: U8
    tests: U32
    leaf_lanes: F64


def no_symmetric_trees() -> SymmetricTrees:
    return SymmetricTrees(0, 0, 0, *np.empty((len(fields(SymmetricTrees)) - 3, 0)))


def build_symmetric_trees(
    binned: BinnedForest, weights: Weights, model: Model | None
) -> SymmetricTrees:
    forest, count = binned.forest, binned.leading_symmetric
    depths = binned.symmetric_depths[:count]
    depth = int(depths.max())
    levels = np.arange(depth) - (depth - depths[:, None])
    splits = (forest.split_offsets[:count, None] + levels)[levels >= 0]

    longest = 2 * int(binned.bin_counts[: binned.number_count].max(initial=0))
    patterns, starts, sizes = [np.repeat([1, 0], longest)], [], []
    outcomes, filled = np.empty(len(splits), np.int64), 2 * longest
    for feature, own in enumerate(grouped(binned.feature[splits], len(binned.bin_counts))):
        asked = 2 * binned.cut[splits[own]] + binned.zero_goes_right[splits[own]]
        tests, outcomes[own] = np.unique(asked, return_inverse=True)
        bins = np.arange(binned.bin_counts[feature])
        if feature < binned.number_count:
            patterns.append(tests & 1)  # for bin 0
            starts.append(np.where(bins, longest - (tests >> 1).searchsorted(bins), filled))
        else:
            left = binned.sets[feature - binned.number_count][tests >> 1]
            patterns.append(np.unpackbits(~left, 1, len(bins), "little").T.ravel())
            starts.append(filled + bins * len(tests))
        filled += len(patterns[-1])
        sizes.append(len(tests))

    outcome_starts = 1 + offsets_of(sizes)
    by_tree = np.zeros((count + -count % TREES_ABREAST, depth), np.int64)
    by_tree[:count][levels >= 0] = outcome_starts[binned.feature[splits]] + outcomes
    return SymmetricTrees(
        count,
        depth,
        _summed_trees(weights, count),
        outcome_starts,
        offsets_of(binned.bin_counts),
        joined(starts),
        np.concatenate([*patterns, np.zeros(OUTCOME_CHUNK)], dtype=np.uint8, casting="unsafe"),
        by_tree.reshape(-1, TREES_ABREAST, depth).transpose(0, 2, 1),
        _leaf_lanes(model) if model and count == forest.tree_count else np.empty(0),
    )


def _summed_trees(weights: Weights, count: int) -> int:
    """A tree whose weights are all zero has no addend, and so ends the run."""
    trees = weights.leaves.groups[: count if len(weights.bias) == 1 else 0]
    in_order = int((trees == np.arange(len(trees))).sum())
    return in_order - in_order % TREES_ABREAST


def _leaf_lanes(model: Model) -> Array:
    regression = model.regression
    is_plain = not (regression.boosted or regression.term_columns or model.calibration)
    if not is_plain or model.outputs < _FEWEST_FOR_LANES:
        return np.empty(0)
    padded = np.pad(regression.weights, ((0, 0), (0, -model.outputs % OUTPUT_LANES)))
    return padded.reshape(len(padded), -1, OUTPUT_LANES).transpose(1, 0, 2)
