"""Look-ups from a categorical feature's value to an *answer*: its bin, or which weight it picks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gbdtlr_export.jit.packing import F64, I64, U8, U32, Packed
from gbdtlr_export.model import Feature
from gbdtlr_export.model.arrays import Array, joined, offsets_of
from gbdtlr_export.scoring.program.columns import Places

SEARCH = 2**32 - 1
# Places in `Lookups.direct`. The whole number `n`, from -1 up, has `ZERO_ENTRY + n`.
MISSING_ENTRY, OTHER_ENTRY, ZERO_ENTRY = 0, 1, 3

_SPARE_ENTRIES = 2**21  # shared among the features, for codes that lie far apart


@dataclass(eq=False)
class Lookups(Packed):
    """For each feature, a direct look-up for the usual values and a search for the rest.

    The entries of `direct` are: missing; any other value; the whole numbers from -1 up to
    `spans`; and everything above those. An entry of `SEARCH` sends the value on to `edges`, where
    it gets the answer beside the first edge that it does not exceed.
    """

    places: I64
    has_vocabulary: U8
    spans: F64
    direct_starts: I64
    direct: U32
    edge_starts: I64
    edges: F64
    answers: U32


def build_lookups(features: Sequence[Feature], by_slot: Sequence[Array], places: Places) -> Lookups:
    spans, direct, edges, answers = [], [], [], []
    for feature, answer in zip(features, by_slot, strict=True):
        low, high = np.vstack((feature.intervals, feature.missing)).T
        with np.errstate(over="ignore"):
            ends = np.unique(np.concatenate((np.nextafter(low, -np.inf), high, [np.inf])))
        slots, is_complete = feature.code_slots(
            4 * feature.size + _SPARE_ENTRIES // max(len(features), 32)
        )
        below = answer[feature.slots(np.array([-1.0]))[0]]
        above = answer[feature.size] if is_complete else SEARCH
        entries = ([answer[-1], SEARCH, below], answer[slots], [above])
        direct.append(np.concatenate(entries).astype(np.uint32))
        spans.append(len(slots))
        edges.append(ends)
        answers.append(answer[np.append(feature.slots(ends[:-1]), _slot_of_infinity(feature))])
    return Lookups(
        places=places.of_column[[feature.column for feature in features]],
        has_vocabulary=np.array([feature.rule == "vocabulary" for feature in features]),
        spans=np.array(spans),
        direct_starts=offsets_of(list(map(len, direct))),
        direct=joined(direct),
        edge_starts=offsets_of(list(map(len, edges))),
        edges=joined(edges),
        answers=joined(answers),
    )


def _slot_of_infinity(feature: Feature) -> int:
    is_possible = feature.rule != "vocabulary"
    return int(feature.slots(np.array([np.inf]))[0]) if is_possible else feature.size
