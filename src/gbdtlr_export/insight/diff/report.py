"""What `diff` found, as data and as text."""

from dataclasses import dataclass, field
from math import isnan, nan
from typing import TYPE_CHECKING, Any

from gbdtlr_export.errors import InputError, listed
from gbdtlr_export.files import StrPath
from gbdtlr_export.insight.diff.changes import Change
from gbdtlr_export.insight.diff.comparison import CONFIDENCE, Comparison, QualityChange, ScoreShift
from gbdtlr_export.insight.diff.limits import Check
from gbdtlr_export.insight.evaluate.plots import draw
from gbdtlr_export.insight.evaluate.quality import quality_text, sampling_note
from gbdtlr_export.insight.evaluate.slices import slice_name
from gbdtlr_export.insight.text import Report, aligned, counted, number, printable, sections
from gbdtlr_export.measures.json_data import json_ready
from gbdtlr_export.model import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SLICE_LINES = 20


@dataclass(frozen=True)
class Slice:
    """The comparison on the rows of one value of `by`, which is None for missing."""

    value: Any
    rows: int
    shift: ScoreShift | None
    quality: QualityChange | None
    checks: tuple[Check, ...]

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks)

    @property
    def is_excused(self) -> bool:
        return self.ok and any(check.is_excused for check in self.checks)


@dataclass(frozen=True, repr=False)
class Diff(Report):
    """What `diff` found.

    Attributes
    ----------
    a_id, trees_changed, weights_changed
        None if A is a column of scores, which `baseline` then names.
    is_child
        Whether `b` was refitted from `a`.
    shift, quality
        None without rows or labels, or if a breaking change keeps one model from scoring them.
    checks
        The limits on all the rows. Each of the `slices` has its own.
    """

    a_id: str | None
    b_id: str
    is_child: bool
    trees_changed: bool | None
    weights_changed: bool | None
    changes: list[Change]
    shift: ScoreShift | None = None
    quality: QualityChange | None = None
    checks: tuple[Check, ...] = ()
    upstream_negative_rate: float = 1.0
    baseline: str | None = None
    by: str | None = None
    slices: tuple[Slice, ...] = ()
    _plotted: tuple[Model, Comparison] | None = field(default=None, compare=False)

    @property
    def ok(self) -> bool:
        """Whether `b` can replace `a`: it breaks no caller, and is within every limit."""
        within = all(check.ok for check in self.checks) and all(each.ok for each in self.slices)
        return within and not self.is_breaking

    @property
    def is_breaking(self) -> bool:
        return any(change.breaking for change in self.changes)

    def plot(self, path: StrPath | None = None) -> "Figure":
        """Draw both models' ROC and calibration curves, and save them if asked."""
        if self._plotted is None or self.quality is None:
            raise InputError("A plot needs labelled rows that both models can score. Give some.")
        model, comparison = self._plotted
        title = f"A ({self.baseline or str(self.a_id)[:12]}) and B ({self.b_id[:12]})"
        return draw(title, model, dict(zip("AB", comparison.outcomes, strict=True)), path)

    def to_dict(self) -> dict[str, Any]:
        found = {name: value for name, value in vars(self).items() if name != "_plotted"}
        found["slices"] = [vars(s) | {"ok": s.ok, "is_excused": s.is_excused} for s in self.slices]
        return {"ok": self.ok, **json_ready(found)}

    def __str__(self) -> str:
        changes = [("BREAKING" if c.breaking else "harmless", c.text) for c in self.changes]
        checks = [
            (check.name, number(check.value), f"{check.limit:g}", "ok" if check.ok else "FAILED")
            for check in self.checks
        ]
        return sections(
            self._verdict(),
            aligned(("Check", "value", "limit", ""), checks, "<>><") if checks else "",
            self._slices(),
            self._identity(),
            aligned((), changes, "<<"),
            sampling_note(self.upstream_negative_rate),
            _shift_text(self.shift) if self.shift else "",
            _change_text(self.quality) if self.quality else "",
        )

    def _verdict(self) -> str:
        faults = ["would break callers of A"] * self.is_breaking
        faults += [f"fails the limit on {check.name}" for check in self.checks if not check.ok]
        if where := [slice_name(self.by, each.value) for each in self.slices if not each.ok]:
            faults.append(f"fails a limit where {listed(where, printable)}")
        if faults:
            return f"FAILED: B {' and '.join(faults)}."
        if not self.checks:
            return f"OK: {'B breaks no caller of A; ' if self.a_id else ''}no limits were set."
        verdict = f"OK: B {'breaks no caller of A and ' if self.a_id else ''}is within the limits"
        if excused := sum(each.is_excused for each in self.slices):
            verdict += (
                f"; too few rows to tell in {excused:,} of {counted(len(self.slices), 'slice')}"
            )
        return f"{verdict}."

    def _slices(self) -> str:
        if not self.slices:
            return ""
        ordered = sorted(self.slices, key=lambda each: (each.ok, not each.is_excused))
        shown = ordered[: max(_MOST_SLICE_LINES, sum(not each.ok for each in ordered))]
        names = list(_measures(self))
        lines = [
            (
                slice_name(self.by, each.value),
                f"{each.rows:,}",
                *(number(_measures(each).get(name, nan)) for name in names),
                _status(each),
            )
            for each in shown
        ]
        text = aligned(("Slice", "rows", *names, ""), lines, f"<{'>' * (len(names) + 1)}<")
        rest = len(ordered) - len(shown)
        return text + (f"\n{counted(rest, 'slice')} more, of which none failed" if rest else "")

    def _identity(self) -> str:
        if self.a_id is None:
            return f"A  {printable(self.baseline)}\nB  {self.b_id[:12]}"
        if self.a_id == self.b_id:
            changed = "They are the same model."
        elif self.trees_changed:
            changed = "The trees changed."
        elif self.weights_changed:
            changed = "The trees are the same; the weights changed."
        else:
            changed = "The trees and the weights are the same."
        origin = ", refitted from A" if self.is_child else ""
        return f"A  {self.a_id[:12]}\nB  {self.b_id[:12]}{origin}\n{changed}"


def _measures(found: Diff | Slice) -> dict[str, float]:
    """The values that limits were set on or, if there are none, those that there are."""
    if found.checks:
        return {check.name: check.value for check in found.checks}
    measures = {"score shift": found.shift.mean} if found.shift else {}
    if quality := found.quality:
        measures["entropy increase"] = quality.entropy_change
        measures["calibration error"] = abs(quality.b.calibration - 1)
        if quality.grouped_auc_change is not None:
            measures["grouped AUC decrease"] = 0 - quality.grouped_auc_change
    return measures


def _status(part: Slice) -> str:
    if not part.ok:
        return f"FAILED: {', '.join(check.name for check in part.checks if not check.ok)}"
    return "too few rows to tell" if part.is_excused else "ok" if part.checks else ""


def _shift_text(shift: ScoreShift) -> str:
    return (
        f"On {counted(shift.rows, 'row')}, predictions move by {shift.mean:.3g} on average "
        f"(median {shift.median:.3g}, 99th percentile {shift.p99:.3g}, most {shift.max:.3g})."
    )


def _change_text(quality: QualityChange) -> str:
    lines = [quality_text("Model", [("A", quality.a), ("B", quality.b)])]
    for name, change, interval, words in (
        ("Normalized entropy", quality.entropy_change, quality.interval, ("better", "worse")),
        (
            "Grouped AUC",
            quality.grouped_auc_change,
            quality.grouped_auc_interval,
            ("worse", "better"),
        ),
    ):
        if change is None or interval is None or isnan(change):
            continue
        low, high = interval
        verdict = f"B is {words[low > 0]}" if low > 0 or high < 0 else "no clear difference"
        span = f"{CONFIDENCE:.0%} interval {number(low, '+.4f')} to {number(high, '+.4f')}"
        lines.append(f"{name} changes by {change:+.4f} ({span}): {verdict}.")
    return "\n".join(lines)
