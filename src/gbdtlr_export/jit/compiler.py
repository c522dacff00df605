"""Decorators for compiled functions.

Compiled code has no reference counting (`_nrt=False`), so it cannot allocate, and it never uses
fast-math, so it gives the same bits on every processor.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import DTypeLike

from gbdtlr_export.jit.cache import attach_cache, sources_digest
from gbdtlr_export.lazy import lazy

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def reads(dtype: DTypeLike, dimensions: int = 1, layout: str = "C") -> Any:
    """The type of an array argument that a kernel only reads."""
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, layout, readonly=True)


def writes(dtype: DTypeLike, dimensions: int = 1) -> Any:
    """The type of a contiguous array argument that a kernel fills."""
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, "C")


class Kernel:
    """A function with one signature, compiled or read from the disk cache when first needed."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...], nogil: bool):
        self._function, self._arguments, self._nogil = function, arguments, nogil
        sources_digest(function)

    @lazy
    def _dispatcher(self) -> Any:
        dispatcher = numba.njit(nogil=self._nogil, **_OPTIONS)(self._function)
        attach_cache(dispatcher)
        dispatcher.compile(self._arguments)
        dispatcher.disable_compile()
        return dispatcher

    def load(self) -> Callable[..., Any]:
        """The bare entry point. It skips Numba's type checks, which the caller then owes."""
        return self._entry_point

    @lazy
    def _entry_point(self) -> Callable[..., Any]:
        return cast(Callable[..., Any], self._dispatcher.get_overload(self._arguments))

    def __call__(self, *arguments: Any) -> Any:
        return self._dispatcher(*arguments)


def kernel(*arguments: Any, nogil: bool = True) -> Callable[[Callable[..., Any]], Kernel]:
    """Mark a function that Python calls, with the Numba types of its arguments."""
    return lambda function: Kernel(function, arguments, nogil)


def helper(function: Function) -> Function:
    """Mark a function that only compiled code calls."""
    return _callee(function)


def inlined(function: Function) -> Function:
    """Mark a helper that must melt into its caller's loop."""
    return _callee(function, forceinline=True)


def _callee(function: Function, **options: bool) -> Function:
    sources_digest(function)
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS, **options)(function))
