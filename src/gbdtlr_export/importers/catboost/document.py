"""What a CatBoost model holds, whichever of the two formats it came in."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from gbdtlr_export.errors import listed
from gbdtlr_export.importers.refusals import refusal
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.checks import require, require_within_limit

COUNTER_KINDS = (
    "Borders",
    "Buckets",
    "BinarizedTargetMeanValue",
    "FloatTargetMeanValue",
    "Counter",
    "FeatureFreq",
)
NAN_TREATMENTS = ("AsIs", "AsFalse", "AsTrue")
MOST_DEPTH = 16
NO_KEY = 2**64 - 1  # marks an empty cell of a table


class NumberColumn(NamedTuple):
    """A float feature. `position` is its place among all the columns."""

    position: int
    name: str
    borders: Array
    nan_is_above: bool


class CategoryColumn(NamedTuple):
    """A categorical feature, with the hashes that its one-hot tests ask for."""

    position: int
    name: str
    one_hot: list[int]


class Reading(NamedTuple):
    """What a split, or an element of a combination, takes from a row.

    A "number" or a "counter" gives 1 if it is above `value`, and a "one_hot" if that is its hash.
    A "category" gives its hash. `source` is a column's position, or a counter's.
    """

    kind: Literal["number", "one_hot", "category", "counter"]
    source: int
    value: float = 0


Combination = tuple[Reading, ...]


class Tally(NamedTuple):
    """What training counted for each key of a combination.

    Attributes
    ----------
    counts : (keys, any)
        By the counter's kind: the rows of each class, a sum and the rows, or just the rows.
    """

    keys: Array
    counts: Array
    denominator: int


@dataclass(frozen=True, eq=False)
class Counter:
    """A statistic of a combination's key (a CTR, to CatBoost), and the borders that splits use."""

    combination: Combination
    kind: str
    tally: Tally
    target_border: int
    prior: tuple[float, float]
    shift: float
    scale: float
    borders: Array

    def __post_init__(self) -> None:
        width = self.tally.counts.shape[1]
        fits = width > self.target_border >= 0
        if not self.counts_classes:
            fits = width == 1 + self.reads_labels
        require(fits, "a counter's table does not suit its kind")

    @property
    def counts_classes(self) -> bool:
        return self.kind in ("Borders", "Buckets")

    @property
    def reads_labels(self) -> bool:
        return self.kind not in ("Counter", "FeatureFreq")

    @property
    def name(self) -> str:
        border = f":TargetBorder={self.target_border}" if self.target_border else ""
        return f"{self.kind}{border}:Prior={self.prior[0]:g}/{self.prior[1]:g}"

    def values(self, counts: Array) -> Array:
        """The statistic, in float32, for rows of counts. A key that was never seen has zeros."""
        if self.kind == "Borders":
            good, total = counts[:, self.target_border + 1 :].sum(axis=1), counts.sum(axis=1)
        elif self.kind == "Buckets":
            good, total = counts[:, self.target_border], counts.sum(axis=1)
        elif self.reads_labels:
            good, total = counts.T
        else:
            good, total = counts[:, 0], np.array([self.tally.denominator])
        above, below, shift, scale = np.array([*self.prior, self.shift, self.scale], np.float32)
        with np.errstate(all="ignore"):
            rates = (good.astype(np.float32) + above) / (total.astype(np.float32) + below)
            return np.asarray((rates + shift) * scale)


class DocumentTree(NamedTuple):
    """Arrays by node, with the root first. A node whose `left` is negative is a leaf.

    A row goes right if `Document.tests[test]` gives 1. `values` and `weights` are by leaf id.
    """

    left: Array
    right: Array
    test: Array
    leaf_ids: Array
    values: Array
    weights: Array


@dataclass(frozen=True)
class Document:
    """`info` is CatBoost's metadata, in which some values are JSON text."""

    numbers: list[NumberColumn]
    categories: list[CategoryColumn]
    counters: list[Counter]
    trees: list[DocumentTree]
    scale: float
    bias: Array
    info: dict[str, Any]

    def __post_init__(self) -> None:
        positions = sorted(column.position for column in self._columns)
        if positions != list(range(self.width)):
            raise refusal(
                "a CatBoost model that does not list all of its columns",
                "Save it without `drop_unused_features`.",
            )
        require(self.trees, "it has no trees")
        require(len(self.bias) in (1, self.outputs), "its bias is not one per output")

    @property
    def width(self) -> int:
        return len(self._columns)

    @property
    def outputs(self) -> int:
        return int(self.trees[0].values.shape[1])

    @property
    def names(self) -> list[str] | None:
        names = [column.name for column in sorted(self._columns, key=lambda c: c.position)]
        return names if all(names) else None

    @property
    def tests(self) -> list[Reading]:
        """Every test that the trees can make, in the order by which they refer to them."""
        return [
            *(Reading("number", c.position, t) for c in self.numbers for t in c.borders.tolist()),
            *(Reading("one_hot", c.position, h) for c in self.categories for h in c.one_hot),
            *(
                Reading("counter", at, border)
                for at, counter in enumerate(self.counters)
                for border in counter.borders.tolist()
            ),
        ]

    @property
    def _columns(self) -> list[NumberColumn | CategoryColumn]:
        return [*self.numbers, *self.categories]


def refuse_text(names: Iterable[object], kind: str) -> None:
    """CatBoost derives features from these with dictionaries and models of their own."""
    if names := list(names):
        raise refusal(
            f"CatBoost's {kind} features ({listed(names)})",
            f"Train without `{kind}_features`, on numbers or categories made from them.",
        )


def check_depths(depths: Any) -> None:
    """Refuse symmetric trees that are too large, before any is written out."""
    require(all(0 <= depth <= MOST_DEPTH for depth in depths), "a tree's depth is out of range")
    require_within_limit("trees", len(depths))
    require_within_limit("splits", sum(2**depth - 1 for depth in depths))


def symmetric_tree(tests: Any, values: Array, weights: Array) -> DocumentTree:
    """Test `d` sets bit `d` of the leaf's id. The last is the root, as for CatBoost's SHAP."""
    splits = 2 ** len(tests) - 1
    nodes = np.arange(2 * splits + 1)
    left = np.where(nodes < splits, 2 * nodes + 1, -1)
    by_level = np.append(tests[::-1], 0).astype(np.int64)
    test = by_level.repeat(2 ** np.arange(len(by_level)))
    return DocumentTree(left, left + 1, test, nodes - splits, values, weights)
