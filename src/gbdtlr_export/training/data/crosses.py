"""Crosses: combinations of a few columns' categories, such as user x item."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gbdtlr_export.model import Feature, KeyedTable, Part
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.keyed_tables import INT64_CODES
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.data.patterns import renumbered
from gbdtlr_export.training.data.sparse_values import Values

MOST_KEYS = 1_000_000
"""In all the crosses of a model of two classes. More classes have as many weights, not keys."""
_CROSSES_AT_FULL_SIZE = 5


@dataclass(frozen=True)
class Cross:
    """Some categorical features, whose combinations of slots are its keys.

    A key is pooled if it has under `fewest_uses` observations, or a category that is pooled itself.
    """

    features: tuple[Feature, ...]
    fewest_uses: int = 2

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(feature.column for feature in self.features)

    def table(self, rows: Rows) -> KeyedTable:
        """The keys that these rows use often enough, commonest first, with no numbers."""
        digits = slots_of(self.features, rows.values)
        firsts, uses = _tally(self.features, digits, rows.sizes)
        kept = firsts[np.argsort(-uses, kind="stable")[: (uses >= self.fewest_uses).sum()]]
        keys = np.column_stack([column[kept] for column in digits])
        return KeyedTable(tuple(map(Part, self.features)), keys, np.empty((len(keys) + 1, 0)))


class KeyBudget:
    """Shares out `MOST_KEYS` among crosses, by pooling the rarest keys of each."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._uses = rows, dict[tuple[int, ...], tuple[Array, Array]]()
        self._most = MOST_KEYS // rows.outputs

    def key_count(self, cross: Cross) -> int:
        uses, keys = self._uses_of(cross)
        return int(keys[uses >= cross.fewest_uses].sum())

    def fitted(self, cross: Cross, others: Sequence[Cross]) -> Cross:
        """The cross, pooled further if need be, to fit its share of the room that is left."""
        left = self._most - sum(map(self.key_count, others))
        room = min(left, self._most // _CROSSES_AT_FULL_SIZE)
        if self.key_count(cross) <= room:
            return cross
        return Cross(cross.features, int(np.repeat(*self._uses_of(cross))[-room - 1]) + 1)

    def _uses_of(self, cross: Cross) -> tuple[Array, Array]:
        """The distinct numbers of uses, ascending, and how many keys have each."""
        if cross.columns not in self._uses:
            digits = slots_of(cross.features, self._rows.values)
            _, uses = _tally(cross.features, digits, self._rows.sizes)
            self._uses[cross.columns] = np.unique(uses, return_counts=True)
        return self._uses[cross.columns]


def slots_of(features: Sequence[Feature], values: Values) -> list[Array]:
    return [feature.slots(values[:, feature.column]) for feature in features]


def key_codes(features: Sequence[Feature], digits: Sequence[Array]) -> Array:
    """A number for each row, equal where the rows have the same slot of every feature."""
    codes, span = np.zeros(len(digits[0]), np.int64), 1
    for feature, column in zip(features, digits, strict=True):
        if span * (feature.size + 2) > INT64_CODES:
            codes, span = renumbered(codes), len(codes)
        codes, span = codes * (feature.size + 2) + column, span * (feature.size + 2)
    return codes


def are_known(features: Sequence[Feature], digits: Sequence[Array]) -> Array:
    """Whether each row is free of unseen categories."""
    pairs = zip(features, digits, strict=True)
    return np.asarray(np.all([column != feature.size for feature, column in pairs], axis=0))


def _tally(features: Sequence[Feature], digits: list[Array], sizes: Array) -> tuple[Array, Array]:
    """For each distinct key, a row that has it, and how many observations count toward it."""
    keys = renumbered(key_codes(features, digits))
    examples = np.empty(keys.max() + 1, np.int64)
    examples[keys] = np.arange(len(keys))
    return examples, np.bincount(keys, sizes * are_known(features, digits))
