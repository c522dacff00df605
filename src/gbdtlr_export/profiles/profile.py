"""The profile itself, and its place in a model's `sections`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array, are_offsets, offsets_of
from gbdtlr_export.model.checks import require
from gbdtlr_export.profiles.binnings import (
    Binning,
    Categories,
    Ranges,
    category_values,
    fullest_features,
)

FEWEST_ROWS = 100
"""From fewer, neither an example nor a refit starts a profile: they may be no sample at all."""

_PREFIX = "profile."
_TYPES = {
    "places": "<i8",
    "is_categorical": "bool",
    "rows": "<f8",
    "design_effects": "<f8",
    "mark_offsets": "<i8",
    "marks": "<f8",
    "shares": "<f4",
}


@dataclass(frozen=True, eq=False)
class Spread:
    """How one column, or one output's prediction, falls into bins.

    Attributes
    ----------
    shares : (2, bins)
        The least and the most of each bin, over the ways to read the rows: with and without their
        weights, as trained on and as held out, all and the latest. Any of those may be served.
    rows
        How many rows of equal weight would fix the shares as well.
    design_effect
        How many rows tell as much as one independent row, if those of a group are alike.
    """

    binning: Binning
    shares: Array
    rows: float
    design_effect: float


@dataclass(frozen=True, eq=False)
class Profile:
    """The spreads of a model's columns and of its outputs, each by position."""

    columns: Mapping[int, Spread]
    outputs: Mapping[int, Spread]

    @classmethod
    def of(cls, model: Model) -> Self | None:
        """The profile that the model holds, if any."""
        if not has_profile(model):
            return None
        fault, saved = "its profile does not fit it", {}
        for name, dtype in _TYPES.items():
            found = saved[name] = model.sections.get(_PREFIX + name, np.empty(0, "u1"))
            require(found.dtype == dtype and found.ndim == 1 + (name == "shares"), fault)
        places, is_categorical, rows, effects, offsets, marks, shares = saved.values()
        require(
            {len(is_categorical), len(rows), len(effects), len(offsets) - 1} == {len(places)}, fault
        )
        require(are_offsets(offsets, len(marks)) and not np.isnan(marks).any(), fault)
        require(
            len(rows) and ((rows > 0) & (effects >= 1) & np.isfinite(rows + effects)).all(), fault
        )
        require(len(shares) == 2 and ((shares >= 0) & (shares <= 1)).all(), fault)
        width, features, start = len(model.schema.columns), fullest_features(model), 0
        require(((places >= -model.outputs) & (places < width)).all(), fault)
        spreads = {}
        for at, place in enumerate(places.tolist()):
            own = marks[offsets[at] : offsets[at + 1]]
            binning: Binning = Ranges(own)
            if is_categorical[at]:
                require(place in features, fault)
                binning = Categories(features[place], category_values(model, features[place]), own)
            bins = slice(start, start := start + binning.size)
            spreads[place] = Spread(
                binning, shares[:, bins].astype(np.float64), rows.item(at), effects.item(at)
            )
        require(start == shares.shape[1], fault)
        return cls(
            {place: each for place, each in spreads.items() if place >= 0},
            {~place: each for place, each in spreads.items() if place < 0},
        )

    @property
    def spreads(self) -> list[Spread]:
        return [*self.columns.values(), *self.outputs.values()]

    def added_to(self, model: Model) -> Model:
        return replace(model, sections={**model.sections, **self.sections()})

    def sections(self) -> dict[str, Array]:
        spreads = self.spreads
        marks = [each.binning.marks for each in spreads]
        found = {
            "places": [*self.columns, *(~output for output in self.outputs)],
            "is_categorical": [isinstance(each.binning, Categories) for each in spreads],
            "rows": [each.rows for each in spreads],
            "design_effects": [each.design_effect for each in spreads],
            "mark_offsets": offsets_of(list(map(len, marks))),
            "marks": np.concatenate(marks),
            "shares": np.hstack([each.shares for each in spreads]),
        }
        return {_PREFIX + name: np.asarray(found[name], dtype) for name, dtype in _TYPES.items()}


def has_profile(model: Model) -> bool:
    return any(name.startswith(_PREFIX) for name in model.sections)
