"""The digits of keys' parts. Each is found once for a row, however many keys have it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gbdtlr_export.jit.packing import F64, I64, U32, Packed
from gbdtlr_export.model import Part
from gbdtlr_export.model.arrays import joined
from gbdtlr_export.scoring.program.columns import Places
from gbdtlr_export.scoring.program.lookups import Lookups, build_lookups

_PLAIN, _COMPARED, _LOOKED_UP = range(3)


@dataclass(eq=False)
class Digits(Packed):
    """The digits of the values at `places`, of three kinds in turn.

    Attributes
    ----------
    sizes
        Those that are simply the slots of vocabularies of these sizes.
    lows, highs, by_slot
        Those that tell whether a number is in one interval: three each, for in, out and missing.
    others
        Those that must be looked up.
    """

    places: I64
    sizes: F64
    lows: F64
    highs: F64
    by_slot: U32
    others: Lookups


def distinct_parts(places: Places) -> list[Part]:
    """The parts of the tables in use, in the order of `Digits`."""
    parts = {part.reading: part for table in places.tables.values() for part in table.parts}
    return sorted(parts.values(), key=_kind_of)


def build_digits(parts: Sequence[Part], places: Places) -> Digits:
    plain, compared, others = (
        [part for part in parts if _kind_of(part) == kind]
        for kind in (_PLAIN, _COMPARED, _LOOKED_UP)
    )
    lows, highs = np.reshape([part.feature.intervals for part in compared], (-1, 2)).T
    return Digits(
        places=places.of_column[[part.feature.column for part in parts]],
        sizes=np.array([part.feature.size for part in plain]),
        lows=lows,
        highs=highs,
        by_slot=joined([part.slot_digits for part in compared]),
        others=build_lookups(
            [part.feature for part in others], [part.slot_digits for part in others], places
        ),
    )


def _kind_of(part: Part) -> int:
    feature = part.feature
    if feature.rule == "vocabulary" and part.groups is None:
        return _PLAIN
    return _COMPARED if len(feature.intervals) == 1 and not len(feature.missing) else _LOOKED_UP
