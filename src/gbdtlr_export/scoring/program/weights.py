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
from gbdtlr_export.scoring.program.curves import Curves, build_curves
from gbdtlr_export.scoring.program.lookups import ZERO_ENTRY, Lookups, build_lookups

IDENTITY, SIGMOID, SOFTMAX, EXP, CALIBRATED = range(len(_LINKS := (*get_args(Link), "calibrated")))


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
    """What each output adds up, in order. `term_picks` gives a row's pick among `categories`.

    If calibrators do not read the raw scores, `apart` has the leaves of each one's outputs.
    """

    bias: F64
    leaves: Addends
    term_picks: Lookups
    categories: Addends
    numbers: NumericTerms
    link: int
    link_scale: float
    curves: Curves
    apart_bias: F64
    apart: Addends


def build_weights(model: Model, places: Places) -> Weights:
    regression = model.regression
    terms, numbers = regression.category_terms, regression.numeric_terms
    # Weights are put in the order of a look-up's entries, so that a vocabulary needs no look-up.
    slots = [np.r_[t.size + 1, t.size, t.size, : t.size, t.size] for t in terms]
    picks = [np.r_[ZERO_ENTRY : ZERO_ENTRY + t.size, ZERO_ENTRY - 1, 0] for t in terms]
    by_entry = [
        weights[order] for weights, order in zip(regression.category_weights, slots, strict=True)
    ]
    apart_bias, apart = _sums_apart(model)
    return Weights(
        bias=regression.bias,
        leaves=_leaf_addends(model, model.outputs),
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
        link=_LINKS.index(model.link),
        link_scale=model.link_scale,
        curves=build_curves(model.calibration),
        apart_bias=apart_bias,
        apart=apart,
    )


def no_weights(places: Places) -> Weights:
    """For a forest that only routes rows: no outputs."""
    bias, nothing = _no_sums()
    picks, numbers = build_lookups([], [], places), NumericTerms(*np.empty((7, 0)))
    curves = build_curves(None)
    return Weights(bias, nothing, picks, nothing, numbers, IDENTITY, 1.0, curves, bias, nothing)


def _no_sums() -> tuple[Array, Addends]:
    return np.empty(0), _addends(np.empty((0, 0)), np.zeros(1, int), 0)


def _sums_apart(model: Model) -> tuple[Array, Addends]:
    calibration = model.calibration
    if calibration is None or calibration.reads_raw:
        return _no_sums()
    firsts = owners_of(calibration.tree_offsets) * model.outputs
    return calibration.biases, _leaf_addends(model, len(calibration.curves), firsts)


def _leaf_addends(model: Model, count: int, firsts: Array | int = 0) -> Addends:
    """Of `count` sums, each tree serves those from its entry in `firsts` on."""
    regression, offsets = model.regression, model.forest.leaf_offsets
    served = regression.boosted.outputs[offsets[:-1]] if regression.boosted else 0
    return _addends(regression.stored_leaves, offsets, count, firsts + served)


def _addends(weights: Array, offsets: Array, count: int, firsts: Array | int = 0) -> Addends:
    """`offsets` divides the rows of `weights` into groups.

    A group's columns serve as many of the `count` outputs, from its entry in `firsts` on.
    """
    sizes = np.diff(offsets)
    columns, groups = np.nonzero(np.logical_or.reduceat(weights != 0, offsets[:-1]).T)
    outputs = columns + np.broadcast_to(firsts, sizes.shape)[groups]
    order = outputs.argsort(kind="stable")
    columns, groups = columns[order], groups[order]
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
