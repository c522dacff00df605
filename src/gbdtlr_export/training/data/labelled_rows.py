"""Encoded rows with their labels and weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gbdtlr_export.measures.metrics import class_totals, entropy
from gbdtlr_export.measures.sampling import full_log_weights
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.sparse_values import Values, joined_values, rows_of

_CELLS_IN_A_BATCH = 2_000_000
_MOST_MAIN_OUTPUTS = 8


@dataclass(frozen=True)
class Rows:
    """Encoded rows, each with a position among `classes` and perhaps a positive weight.

    Attributes
    ----------
    groups
        A number for each row. Rows with the same one are dependent, and are never split up.
    counts
        In a rolled-up log, how many independent observations each row stands for.
    times
        Each row's place among the distinct times, from 0 up.
    """

    values: Values
    labels: Array
    classes: Array
    weights: Array | None = None
    groups: Array | None = None
    counts: Array | None = None
    times: Array | None = None

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """The parts end to end, without their groups and times."""

        def join(field: str) -> Any:
            arrays = [getattr(part, field) for part in parts]
            return None if arrays[0] is None else np.concatenate(arrays)

        values, classes = joined_values([part.values for part in parts]), parts[0].classes
        return cls(values, join("labels"), classes, join("weights"), None, join("counts"))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def outputs(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    @property
    def main_outputs(self) -> Array:
        """The ascending outputs of the few commonest classes, for what is too costly for all."""
        totals = class_totals(self.labels, self.weights, len(self.classes))[-self.outputs :]
        return np.sort(np.argsort(-totals, kind="stable")[:_MOST_MAIN_OUTPUTS])

    @property
    def sizes(self) -> Array:
        """How many observations each row stands for."""
        return np.ones(len(self), np.int64) if self.counts is None else self.counts

    @property
    def is_divisible(self) -> bool:
        """Whether a row's observations may go to different folds."""
        return self.counts is not None and self.groups is None

    @property
    def observations(self) -> int:
        return len(self) if self.counts is None else int(self.counts.sum())

    @property
    def scaled_weights(self) -> Array:
        """The weights, scaled to a mean of 1 an observation, so that their unit does not matter."""
        if self.weights is None:
            return np.ones(len(self))
        return np.asarray(self.weights / (self.weights.sum() / self.observations))

    @property
    def entropy(self) -> float:
        return entropy(self.labels, self.weights)

    @property
    def targets(self) -> Array:
        """(outputs, rows): whether the row is of that output's class."""
        return np.equal.outer(np.arange(len(self.classes))[-self.outputs :], self.labels)

    @property
    def base_scores(self) -> Array:
        """(outputs,): the raw scores that predict the class rates."""
        logs = np.log(class_totals(self.labels, self.weights, len(self.classes)))
        return np.diff(logs) if self.outputs == 1 else logs - logs.mean()

    def take(self, amounts: Array) -> "Rows":
        """So many of each row's observations. For rows without `counts`, a mask will do."""
        chosen = amounts > 0
        return Rows(
            rows_of(self.values, chosen),
            self.labels[chosen],
            self.classes,
            None if self.weights is None else (self.weights * (amounts / self.sizes))[chosen],
            None if self.groups is None else self.groups[chosen],
            None if self.counts is None else amounts[chosen],
            None if self.times is None else self.times[chosen],
        )

    def before_sampling(self, negative_rate: float) -> "Rows":
        """The rows, weighted as in a log of which they kept this share of the negatives."""
        if negative_rate == 1:
            return self
        return replace(self, weights=full_log_weights(self.labels, negative_rate, self.weights))


def batches(rows: int, width: int) -> list[slice]:
    """Runs of rows for which a (rows, width) scratch array stays small."""
    step = max(1, _CELLS_IN_A_BATCH // width)
    return [slice(start, min(start + step, rows)) for start in range(0, max(rows, 1), step)]
