"""What one refit passes on to the next about ids, in a model's `sections`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.checks import require
from gbdtlr_export.training.online.roster import WAITING_ROOM

_FIRST_VARIANCE = 0.02
# An id's rows agree more within one visit than from day to day, which would inflate its variance.
_USUAL_CEILING, _HIGHEST_CEILING = 0.5, 2.0
_EVIDENCE_UPDATES = 30
_ROOMS = ("waiting", "errors", "outputs")


@dataclass
class Memory:
    """A model's sightings, and how fast its ids learn.

    Attributes
    ----------
    uses : (weights,)
        How often each id was seen, as a `Roster` counts.
    waiting, errors, outputs : (terms, WAITING_ROOM)
        The hash of each id that was seen once, that row's gradient, and the output that it is for.
    variances : (terms, 3)
        The log of the prior variance of a term's weights, that log's summed squared gradients, and
        its ceiling.
    traces : (weights, outputs)
        The derivative of each id's weight by that log.
    """

    uses: Array
    waiting: Array
    errors: Array
    outputs: Array
    variances: Array
    traces: Array

    @classmethod
    def of(cls, model: Model, learning: list[int]) -> Self:
        """What the model holds for these terms, or a fresh start."""
        shape, squares = model.regression.weights.shape, model.regression.gradient_squares
        room = len(learning), WAITING_ROOM
        waiting, errors, outputs = (np.zeros(room, kind) for kind in ("<u8", "<f4", "<i4"))
        # A row adds about a quarter to the squares, or less.
        uses = 2 + 4 * (np.zeros(shape[0]) if squares is None else squares.max(axis=1))
        first = np.array([_trained_variance(model, term) for term in learning])
        variances = np.log([first, np.ones(len(first)), first.clip(_USUAL_CEILING)]).T.copy()
        memory = cls(uses, waiting, errors, outputs, variances, np.zeros(shape, "<f4"))
        if learning and "refit.entries" in model.sections:
            memory._read(model.sections)
        return memory

    def sections(self, order: Array, uses: Array) -> dict[str, Array]:
        """For a model whose weights are those at the places `order`."""
        if not len(self.waiting):
            return {}
        entries = np.flatnonzero(self.waiting)
        found = {name: getattr(self, name).ravel()[entries] for name in _ROOMS}
        found |= {"entries": entries, "variances": self.variances}
        found |= {"uses": uses[order], "traces": self.traces[order]}
        return {f"refit.{name}": values for name, values in found.items()}

    def _read(self, sections: Any) -> None:
        fault = "what it keeps from its last refit does not fit it"

        def saved(name: str, like: Array) -> Array:
            found = sections.get(f"refit.{name}", np.empty(0, bool))
            fits = (found.shape, found.dtype) == (like.shape, like.dtype)
            require(fits and np.isfinite(found).all(), fault)
            return np.array(found)

        entries = saved("entries", np.empty(sections["refit.entries"].size, "<i8"))
        require(((entries >= 0) & (entries < self.waiting.size)).all(), fault)
        for name in _ROOMS:
            room = getattr(self, name).ravel()
            room[entries] = saved(name, room[entries])
        require(((self.outputs >= 0) & (self.outputs < self.traces.shape[1])).all(), fault)
        for name in ("uses", "variances", "traces"):
            setattr(self, name, saved(name, getattr(self, name)))


def _trained_variance(model: Model, term: int) -> float:
    """The prior variance that a term's weights suggest, by MacKay's evidence update."""
    regression, variance = model.regression, _FIRST_VARIANCE
    ids = slice(regression.term_rows[term], regression.term_rows[term + 1] - 2)
    norm = np.square(model.link_scale * regression.weights[ids]).sum()
    if regression.gradient_squares is None or norm == 0:
        return variance
    squares = regression.gradient_squares[ids]
    for _ in range(_EVIDENCE_UPDATES):
        freedom = (squares / (squares + 1 / variance)).sum()
        variance = np.clip(norm / (freedom + 1e-9), _FIRST_VARIANCE / 2, _HIGHEST_CEILING)
    return float(variance)
