"""Probe rows for a model with very many columns, most of which it never reads."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.narrowing import is_wide, narrowed
from gbdtlr_export.parity.probes import Probes


def probes_for(model: Model, dtype: Any = np.float64) -> Probes:
    return (_WideProbes if is_wide(model) else Probes)(model, dtype)


class _WideProbes(Probes):
    def __init__(self, model: Model, dtype: Any) -> None:
        self._narrow = narrowed(model)
        super().__init__(self._narrow.model, dtype)

    def batches(self, size: int) -> Iterator[Array]:
        return map(self._narrow.spread, super().batches(size))
