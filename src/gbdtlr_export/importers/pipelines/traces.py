"""Traces: how each column that a step receives was made from one raw column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gbdtlr_export.lazy import lazy
from gbdtlr_export.model.arrays import Array


@dataclass(frozen=True, eq=False)
class Operation:
    """What a step does to one column's values, which are float64 or else Python objects.

    Attributes
    ----------
    exceptions
        The values that it singles out. Over all other numbers it never changes direction.
    outputs
        All that it can give, if that is only a few numbers.
    """

    apply: Callable[[Array], Array]
    exceptions: Sequence[Any] = ()
    outputs: Sequence[float] = ()


class Lookup(Operation):
    """Gives a value's position among the categories, or their count for any other value."""

    def __init__(self, categories: Sequence[Any]) -> None:
        super().__init__(self._find, categories)

    def _find(self, values: Array) -> Array:
        positions, unknown = self._positions, len(self.exceptions)
        found = [positions.get(v if v == v else np.nan, unknown) for v in values.tolist()]
        return np.array(found, np.int64)

    @lazy
    def _positions(self) -> dict[Any, int]:
        return {v if v == v else np.nan: at for at, v in enumerate(self.exceptions)}


class LastStepLookup(Lookup):
    """The last step's own. It lists NaN, whether or not any row had one."""


class OneHot(Operation):
    """Gives 1 for one code, and 0 for the others."""

    code: int

    def __init__(self, code: int) -> None:
        super().__init__(lambda codes: (codes == code) * 1.0)
        object.__setattr__(self, "code", code)


class Standardizing(Operation):
    """A `StandardScaler`'s arithmetic. Its columns all had one type, which it does not record."""

    scaler: Any

    def __init__(self, apply: Callable[[Array], Array], scaler: Any) -> None:
        super().__init__(apply)
        object.__setattr__(self, "scaler", scaler)


# Where a column enters a sparse matrix. Its zeros are left out, and stay so through later steps.
LEAVE_OUT_ZEROS = Operation(lambda values: values, (0.0,))


def rounding_to(dtype: Any) -> Operation:
    return Operation(lambda values: values.astype(dtype).astype(np.float64))


def applied(operations: Sequence[Operation], values: Array) -> Array:
    """The values after these operations. Those that a sparse matrix left out are NaN."""
    if not len(values):  # which scikit-learn's steps refuse
        return values
    left_out = None
    with np.errstate(all="ignore"):
        for operation in operations:
            values = operation.apply(values)
            if operation is LEAVE_OUT_ZEROS:
                left_out = values == 0
    return values if left_out is None else np.where(left_out, np.nan, values)


@dataclass(frozen=True)
class Trace:
    """The pipeline's input `column` after some operations, and the type that it then has."""

    column: int
    operations: tuple[Operation, ...]
    dtype: np.dtype[Any]

    def then(self, *operations: Operation, dtype: Any = None) -> "Trace":
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        return Trace(self.column, self.operations + operations, dtype)

    def stored_in_full(self) -> "Trace":
        """For a dense matrix, or a reader to whom an entry that is left out is zero."""
        kept = tuple(each for each in self.operations if each is not LEAVE_OUT_ZEROS)
        return replace(self, operations=kept)

    @property
    def up_to_lookup(self) -> tuple[Operation, ...]:
        """The operations as far as the first `Lookup`; none, if there is no such."""
        for at, operation in enumerate(self.operations):
            if isinstance(operation, Lookup):
                return self.operations[: at + 1]
        return ()
