"""`drift` and its report."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from math import inf, nan
from numbers import Real
from statistics import median
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gbdtlr_export.errors import InputError, listed
from gbdtlr_export.insight.drift.distance import Distance
from gbdtlr_export.insight.explain.importance import feature_importance
from gbdtlr_export.insight.text import (
    Report,
    aligned,
    check_rows,
    counted,
    number,
    percent,
    sections,
    shortened,
)
from gbdtlr_export.measures.json_data import json_ready
from gbdtlr_export.model import Model, require_model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.checks import require
from gbdtlr_export.profiles.profile import FEWEST_ROWS, Profile, Spread

if TYPE_CHECKING:
    from gbdtlr_export.inputs.narrow_encoder import NarrowEncoder

Status = Literal["ok", "drifted", "too few rows", "unused", "ignored"]

_FALSE_ALARM_RATE = 1e-4
_FEWEST_LINES, _MOST_LINES, _BIN_WIDTH = 10, 30, 40


@dataclass(frozen=True)
class BinChange:
    """A bin's share in the profile, and in the new rows."""

    bin: str
    expected: float
    observed: float


@dataclass(frozen=True)
class Movement:
    """How far one column or one score moved.

    Attributes
    ----------
    psi
        The population stability index.
    effect
        The column's share of the model's effect on scores, as in `summarize`. NaN for a score.
    status
        Past the limit it is "drifted", unless the rows are too few to tell that from chance, the
        model does not use the column, or the caller has it ignored.
    largest
        The bin that gained most.
    """

    name: str
    psi: float
    effect: float
    status: Status
    largest: BinChange


@dataclass(frozen=True, repr=False)
class Drift(Report):
    """What `drift` found.

    Attributes
    ----------
    columns
        Those that drifted come first; then the order is that of `psi` times `effect`.
    scores
        The prediction, or that of each class.
    least_clear_psi
        About the smallest index that these rows and the profile's can tell from chance.
    """

    model_id: str
    rows: int
    max_psi: float
    least_clear_psi: float
    columns: list[Movement]
    scores: list[Movement]

    @property
    def ok(self) -> bool:
        return not self.drifted

    @property
    def drifted(self) -> list[str]:
        """The names of the columns and the scores that are past the limit."""
        return [each.name for each in self.columns + self.scores if each.status == "drifted"]

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, "drifted": self.drifted, **json_ready(self)}

    def __str__(self) -> str:
        count = sum(each.status == "drifted" for each in self.columns)
        shown = self.columns[: min(max(count, _FEWEST_LINES), _MOST_LINES)]
        header = ("Column", "PSI", "effect", "largest gain", "from", "to", "")
        table = aligned(header, map(_line, shown + self.scores), "<>><>><")
        if rest := len(self.columns) - len(shown):
            table += f"\n{counted(rest, 'column')} of lower rank not shown"
        weak = (
            "These rows, or the profile's, are so few that a PSI under about "
            f"{self.least_clear_psi:.2g} could be chance."
        )
        return sections(self._verdict(), table, weak if self.least_clear_psi > self.max_psi else "")

    def _verdict(self) -> str:
        where = f"in {counted(self.rows, 'row')} for model {self.model_id[:12]}"
        if self.ok:
            return f"OK: nothing clearly drifted past a PSI of {self.max_psi:g}, {where}."
        return f"FAILED: {listed(self.drifted)} drifted past a PSI of {self.max_psi:g}, {where}."


def drift(
    model: Model,
    X: Any,
    *,
    max_psi: float = 0.2,
    ignore: Collection[str] = (),
    optional: Collection[str] = (),
    threads: int | None = None,
) -> Drift:
    """Hold unlabelled rows against the profile that the model keeps of its training rows.

    Parameters
    ----------
    X
        Rows as they are served, in any accepted container, or an iterator of such batches.
    max_psi
        The limit on the population stability index of each column that the model uses, and of its
        score. One that is past it fails, unless chance could explain the difference.
    ignore
        Columns that are expected to move, such as a date. They are reported, and never fail.
    optional, threads
        As in `Scorer`.
    """
    from gbdtlr_export.inputs.narrow_encoder import NarrowEncoder

    require_model(model)
    if not (isinstance(max_psi, Real) and 0 <= float(max_psi) < inf):
        raise InputError(f"max_psi is {max_psi!r}. Give a number from 0 up, such as 0.2.")
    ignore = {ignore} if isinstance(ignore, str) else set(ignore)
    if unknown := sorted(ignore.difference(model.feature_names), key=str):
        raise InputError(f"Cannot ignore {listed(unknown)}: the model has no such column.")
    if (profile := Profile.of(model)) is None:
        raise InputError(
            f"Model {model.id[:12]} has no profile of its training rows, so there is nothing to "
            "compare these with. Train it again, refit it, or convert it with `example` "
            f"(--example): {FEWEST_ROWS} or more training rows, in a form that it can score."
        )
    narrow, spreads = NarrowEncoder(model, optional), profile.spreads
    counts = _count(narrow, profile, X if isinstance(X, Iterator) else [X], threads)
    check_rows(rows := int(counts[0].sum()))
    rate = _FALSE_ALARM_RATE / len(spreads)
    distances = [Distance.of(*pair, rate) for pair in zip(spreads, counts, strict=True)]

    def movement(name: str, effect: float, spread: Spread, distance: Distance) -> Movement:
        psi = float(distance.parts.sum())
        status: Status = "ok"
        if psi > max_psi:
            status = "drifted" if distance.is_clear else "too few rows"
            status = "unused" if effect == 0 else "ignored" if name in ignore else status
        at = int(np.argmax(distance.observed - distance.expected))
        shares = distance.expected.item(at), distance.observed.item(at)
        largest = BinChange(spread.binning.name(at), *shares)
        return Movement(name, psi, effect, status, largest)

    importance = feature_importance(narrow.model)
    effects = {each.column: np.nan_to_num(each.effect).item() for each in importance}
    names = [model.feature_names[at] for at in profile.columns]
    leanings = [*map(effects.__getitem__, names), *[nan] * len(profile.outputs)]
    names += [_score_name(model, output) for output in profile.outputs]
    found = list(map(movement, names, leanings, spreads, distances))
    columns, scores = found[: len(profile.columns)], found[len(profile.columns) :]
    columns.sort(key=lambda each: (each.status != "drifted", -each.psi * each.effect, -each.psi))
    least_clear = median(float(each.least_clear) for each in distances)
    return Drift(model.id, rows, float(max_psi), least_clear, columns, scores)


def _count(
    narrow: "NarrowEncoder", profile: Profile, batches: Any, threads: int | None
) -> list[Array]:
    """How many rows fall in each bin, for the profile's columns and then its outputs."""
    from gbdtlr_export.scoring import Scorer

    scorer, columns = Scorer(narrow.model, threads=threads), list(profile.columns)
    require(np.isin(columns, narrow.columns).all(), "its profile does not fit it")
    places = narrow.columns.searchsorted(columns)
    binnings = [each.binning for each in profile.spreads]
    counts = [np.zeros(each.size) for each in binnings]
    for rows in chain.from_iterable(map(narrow.batches, batches)):
        scores = scorer.predict_encoded(rows)
        values = [np.asarray(rows[:, at], np.float64) for at in places]
        values += [scores[:, at] for at in profile.outputs]
        for total, binning, each in zip(counts, binnings, values, strict=True):
            total += np.bincount(binning.bins(each), minlength=binning.size)
    return counts


def _score_name(model: Model, output: int) -> str:
    if model.outputs == 1:
        return "the score"
    return f"the score of {model.classes[output] if model.classes else f'output {output}'}"


def _line(each: Movement) -> tuple[str, ...]:
    change = each.largest
    gain = shortened(change.bin, _BIN_WIDTH), percent(change.expected), percent(change.observed)
    status = "DRIFTED" if each.status == "drifted" else each.status
    shown = gain if gain[1] != gain[2] else ("", "", "")
    return each.name, number(each.psi, ".3f"), percent(each.effect), *shown, status
