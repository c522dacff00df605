"""The regression and the link, laid out for adding up one output at a time."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from gbdtlr_export.jit.packing import F64, I64, U32, Packed
from gbdtlr_export.jit.permutes import SMALLEST_TABLE
from gbdtlr_export.model import Link, Model
from gbdtlr_export.model.arrays import Array, offsets_of, owners_of
from gbdtlr_export.scoring.tables.columns import Places
from gbdtlr_export.scoring.tables.lookups import Lookups, build_lookups

IDENTITY, SIGMOID, SOFTMAX, EXP = range(len(get_args(Link)))


@dataclass(eq=False)
class Weights(Packed):
    """What each output adds up, in order.

    Output `o` has the addends `addend_starts[o]:addend_starts[o + 1]`, one for each tree that gives
    it any weight: `leaf_weights[table_starts[addend] + leaf]`, the leaf counted within its tree.
    `term_weights` is (outputs, rows of terms); `terms` gives a category's row there, and the
    numeric terms' pairs start at `numeric_row`. `ranges` is (low, high, center, scale) for each.
    """

    bias: F64
    addend_starts: I64
    addend_trees: U32
    table_starts: U32
    leaf_weights: F64
    terms: Lookups
    term_weights: F64
    term_rows: int
    numeric_row: int
    numeric_places: I64
    ranges: F64
    link: int
    link_scale: float


def bits_per_leaf(leaves: Array) -> Array:
    """How many bits number the leaves of trees of these sizes."""
    return np.asarray(np.frexp(leaves - 1)[1], np.int64)


def build_weights(model: Model, places: Places) -> Weights:
    forest, regression = model.forest, model.regression
    firsts, sizes = forest.leaf_offsets[:-1], np.diff(forest.leaf_offsets)
    outputs, trees = np.nonzero(np.logical_or.reduceat(regression.leaf_weights != 0, firsts).T)
    table_starts = offsets_of(np.maximum(2 ** bits_per_leaf(sizes[trees]), SMALLEST_TABLE))
    filled = offsets_of(sizes[trees])
    addend = owners_of(filled)
    leaf = np.arange(filled[-1]) - filled[addend]
    leaf_weights = np.zeros(table_starts[-1])
    leaf_weights[table_starts[addend] + leaf] = regression.leaf_weights[
        firsts[trees[addend]] + leaf, outputs[addend]
    ]

    rows = regression.term_rows - regression.term_rows[0]
    categories, numbers = regression.category_terms, regression.numeric_terms
    rows_by_slot = [np.arange(rows[at], rows[at + 1]) for at in range(len(categories))]
    return Weights(
        bias=regression.bias,
        addend_starts=offsets_of(np.bincount(outputs, minlength=model.outputs)),
        addend_trees=trees,
        table_starts=table_starts,
        leaf_weights=leaf_weights,
        terms=build_lookups(categories, rows_by_slot, places),
        term_weights=regression.weights[regression.term_rows[0] :].T,
        term_rows=rows[-1],
        numeric_row=rows[len(categories)],
        numeric_places=places.of_column[[term.column for term in numbers]],
        ranges=np.array([(term.low, term.high, term.center, term.scale) for term in numbers]),
        link=get_args(Link).index(model.link),
        link_scale=model.link_scale,
    )
