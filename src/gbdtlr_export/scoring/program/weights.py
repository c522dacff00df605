"""The regression and the link, laid out for adding up one output at a time."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from gbdtlr_export.jit.packing import F64, I64, U32, Packed
from gbdtlr_export.jit.registers import ENTRY_RUN, as_byte_planes
from gbdtlr_export.jit.targets import AVX2, AVX512
from gbdtlr_export.model import Link, Model
from gbdtlr_export.model.arrays import Array, offsets_of, owners_of
from gbdtlr_export.scoring.program.columns import Places
from gbdtlr_export.scoring.program.lookups import ZERO_ENTRY, Lookups, build_lookups

IDENTITY, SIGMOID, SOFTMAX, EXP = range(len(get_args(Link)))


@dataclass(eq=False)
class Addends(Packed):
    """Weights of which a row picks one from each group: a tree's leaves, or a term's categories.

    Output `o` adds the addends `starts[o]:starts[o + 1]`, one for each group that gives it any
    weight: `weights[weight_starts[addend] + the row's pick in groups[addend]]`. If the groups are
    small, `byte_planes` has the same weights as a look-up by shuffles reads them.
    """

    starts: I64
    groups: U32
    weight_starts: U32
    weights: F64
    byte_planes: F64
    largest_group: int


@dataclass(eq=False)
class NumericTerms(Packed):
    """The fields of each `NumericTerm`, and its two weights as (outputs, terms)."""

    places: I64
    lows: F64
    highs: F64
    centers: F64
    scales: F64
    slopes: F64
    where_missing: F64


@dataclass(eq=False)
class Weights(Packed):
    """What each output adds up, in order. `term_picks` gives a row's pick among `categories`."""

    bias: F64
    leaves: Addends
    term_picks: Lookups
    categories: Addends
    numbers: NumericTerms
    link: int
    link_scale: float


def build_weights(model: Model, places: Places) -> Weights:
    regression = model.regression
    terms, numbers = regression.category_terms, regression.numeric_terms
    # Weights are put in the order of a look-up's entries, so that a vocabulary needs no look-up.
    slots = [np.r_[t.size + 1, t.size, t.size, : t.size, t.size] for t in terms]
    picks = [np.r_[ZERO_ENTRY : ZERO_ENTRY + t.size, ZERO_ENTRY - 1, 0] for t in terms]
    by_entry = [
        weights[order] for weights, order in zip(regression.category_weights, slots, strict=True)
    ]
    return Weights(
        bias=regression.bias,
        leaves=_leaf_addends(model),
        term_picks=build_lookups(terms, picks, places),
        categories=_addends(
            np.vstack([np.empty((0, regression.outputs)), *by_entry]),
            offsets_of(list(map(len, slots))),
            regression.outputs,
        ),
        numbers=NumericTerms(
            places.of_column[[term.column for term in numbers]],
            *np.reshape([(t.low, t.high, t.center, t.scale) for t in numbers], (-1, 4)).T,
            *regression.numeric_weights.transpose(1, 2, 0),
        ),
        link=get_args(Link).index(model.link),
        link_scale=model.link_scale,
    )


def no_weights(places: Places) -> Weights:
    """For a forest that only routes rows: no outputs."""
    nothing = _addends(np.empty((0, 0)), np.zeros(1, int), 0)
    numbers = NumericTerms(*np.empty((7, 0)))
    return Weights(
        np.empty(0), nothing, build_lookups([], [], places), nothing, numbers, IDENTITY, 1.0
    )


def _leaf_addends(model: Model) -> Addends:
    regression, offsets = model.regression, model.forest.leaf_offsets
    served = regression.boosted.outputs[offsets[:-1]] if regression.boosted else None
    return _addends(regression.stored_leaves, offsets, model.outputs, served)


def _addends(weights: Array, offsets: Array, count: int, served: Array | None = None) -> Addends:
    """`offsets` divides the rows of `weights` into groups.

    It has a column for each of `count` outputs, or just one if each group `served` one.
    """
    sizes = np.diff(offsets)
    columns, groups = np.nonzero(np.logical_or.reduceat(weights != 0, offsets[:-1]).T)
    if served is not None:
        groups = groups[served[groups].argsort(kind="stable")]
    outputs = columns if served is None else served[groups]
    starts = offsets_of(sizes[groups] + -sizes[groups] % ENTRY_RUN)
    filled = offsets_of(sizes[groups])
    addend = owners_of(filled)
    pick = np.arange(filled[-1]) - filled[addend]
    laid_out = np.zeros(starts[-1] + AVX512.most_in_registers)  # a look-up may read past the end
    laid_out[starts[addend] + pick] = weights[offsets[groups[addend]] + pick, columns[addend]]
    addend_starts = offsets_of(np.bincount(outputs, minlength=count))
    largest = sizes.max(initial=0)
    byte_planes = as_byte_planes(laid_out) if largest <= AVX2.most_in_registers else np.empty(0)
    return Addends(addend_starts, groups, starts, laid_out, byte_planes, largest)
