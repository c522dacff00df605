"""What a comparison found."""

from dataclasses import asdict, dataclass
from math import inf
from typing import Any

from gbdtlr_export.measures.json_data import json_ready


@dataclass(frozen=True)
class EngineResult:
    """One back end's results. `leaf_mismatches` is None if its leaves could not be compared."""

    name: str
    rows: int
    leaf_mismatches: int | None
    max_error: float
    tolerance: float

    @property
    def ok(self) -> bool:
        return not self.leaf_mismatches and self.max_error <= self.tolerance


@dataclass(frozen=True)
class Mismatch:
    """A row that reached another leaf than in the source, and the split at which the two parted.

    `feature` is None if the source's leaf is not in our tree, and `value` if it was missing.
    """

    engine: str
    tree: int
    leaf: int
    expected_leaf: int
    feature: str | None = None
    value: Any = None
    threshold: float | None = None

    def __str__(self) -> str:
        where = f"{self.engine}, tree {self.tree}: leaf {self.leaf} instead of {self.expected_leaf}"
        if self.feature is None:
            return f"{where}, which the model's tree does not have"
        value = "missing" if self.value is None else repr(self.value)
        test = "" if self.threshold is None else f" (threshold {self.threshold!r})"
        return f"{where}, where {self.feature!r} is {value}{test}"


@dataclass(frozen=True)
class ParityReport:
    """How closely each back end agreed with a source.

    Attributes
    ----------
    leaves_reached, leaves_reachable
        Of the source's trees: how many leaves the rows reached, and how many any row could.
    mismatches
        The first few, each at another split.
    problems
        Differences other than in a back end's leaves and scores, such as in the columns.
    notes
        What was left out, and what explains a result.
    unchecked
        What could not be compared with the source, and why. Such a report is not `ok`.
    """

    against: str
    engines: tuple[EngineResult, ...] = ()
    probe_rows: int = 0
    data_rows: int = 0
    leaves_reached: int = 0
    leaves_reachable: int = 0
    mismatches: tuple[Mismatch, ...] = ()
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether everything was checked, and every back end was exact."""
        return bool(self.engines) and not self.unchecked and not self._differs

    @property
    def _differs(self) -> bool:
        return bool(self.problems) or not all(engine.ok for engine in self.engines)

    @property
    def max_error(self) -> float:
        """The largest `|a - b| / max(1, |b|)`; infinite if no scores could be compared."""
        return max((engine.max_error for engine in self.engines), default=inf)

    @property
    def leaf_mismatches(self) -> int:
        """How many (row, tree) pairs reached another leaf, in the back end with the most."""
        return max((engine.leaf_mismatches or 0 for engine in self.engines), default=0)

    @property
    def leaf_coverage(self) -> float:
        """The share of the reachable leaves that were reached."""
        return self.leaves_reached / max(1, self.leaves_reachable)

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, with infinities as text."""
        names = ("ok", "max_error", "leaf_mismatches", "leaf_coverage")
        found = {name: getattr(self, name) for name in names} | asdict(self)
        for engine, entry in zip(self.engines, found["engines"], strict=True):
            entry["ok"] = engine.ok
        return dict(json_ready(found))

    def __str__(self) -> str:
        verdict = "exact" if self.ok else "FAILED" if self._differs else "could not be checked"
        lines = [f"Parity with {self.against}: {verdict}"]
        if self.engines:
            given = f" and {self.data_rows:,} given rows" if self.data_rows else ""
            lines += [
                f"{self.probe_rows:,} probe rows{given} reached {self.leaves_reached:,} of "
                f"{self.leaves_reachable:,} reachable leaves.",
                f"  {'':<14}{'rows':>11}{'wrong leaves':>14}{'max error':>11}{'allowed':>9}",
            ]
        for engine in self.engines:
            wrong = "-" if engine.leaf_mismatches is None else f"{engine.leaf_mismatches:,}"
            lines.append(
                f"  {engine.name:<14}{engine.rows:>11,}{wrong:>14}{engine.max_error:>11.1e}"
                f"{engine.tolerance:>9.0e}  {'ok' if engine.ok else 'FAILED'}"
            )
        lines += [*self.problems, *map(str, self.mismatches), *self.unchecked, *self.notes]
        return "\n".join(lines)

    __repr__ = __str__
