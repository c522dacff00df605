"""The caller's limits, held on all the rows and in each slice."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import inf, nan
from statistics import NormalDist

from gbdtlr_export.insight.diff.comparison import CONFIDENCE, Comparison, Estimate

MEASURES: dict[str, Callable[[Comparison], Estimate]] = {
    "entropy increase": Comparison.entropy_increase,
    "calibration error": Comparison.calibration_error,
    "score shift": Comparison.score_shift,
    "grouped AUC decrease": Comparison.grouped_auc_decrease,
}


@dataclass(frozen=True)
class Check:
    """One of the caller's limits. A value that could not be measured is NaN."""

    name: str
    value: float
    limit: float
    ok: bool

    @property
    def is_excused(self) -> bool:
        """Whether it passes only because its slice has too few rows to tell."""
        return self.ok and not self.value <= self.limit


def overall_checks(comparison: Comparison | None, limits: Mapping[str, float]) -> Iterator[Check]:
    """On all the rows the value itself must hold, so one that cannot be measured fails."""
    for name, limit in limits.items():
        value = MEASURES[name](comparison).value if comparison else nan
        yield _check(name, value, limit, value <= limit)


def slice_checks(part: Comparison, overall: tuple[Check, ...], slices: int) -> Iterator[Check]:
    """A slice fails if it is past a limit, and worse than the whole by more than chance.

    Among many small slices some would be past any useful limit by chance alone.
    """
    errors = -NormalDist().inv_cdf((1 - CONFIDENCE) / (2 * slices * max(len(overall), 1)))
    for whole in overall:
        found, usual = MEASURES[whole.name](part), min(whole.limit, max(0, whole.value))
        fails = found.value > whole.limit and found.is_clearly_above(usual, errors)
        yield _check(whole.name, found.value, whole.limit, not fails)


def _check(name: str, value: float, limit: float, ok: bool) -> Check:
    return Check(name, nan if value == inf else value, limit, bool(ok))
