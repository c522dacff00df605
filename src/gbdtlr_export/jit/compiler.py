"""Decorators for compiled functions.

Compiled code has no reference counting (`_nrt=False`), so it cannot allocate, and it never uses
fast-math, so it gives the same bits on every processor.
"""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils
from numpy.typing import DTypeLike

from gbdtlr_export.jit.cache import attach_cache, sources_digest
from gbdtlr_export.jit.forking import guard_forks
from gbdtlr_export.jit.linking import HelperCompiler
from gbdtlr_export.jit.memory import intrinsic
from gbdtlr_export.lazy import lazy

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

guard_forks()


def reads(dtype: DTypeLike, dimensions: int = 1, layout: str = "C") -> Any:
    """The type of an array argument that a kernel only reads."""
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, layout, readonly=True)


def writes(dtype: DTypeLike, dimensions: int = 1) -> Any:
    """The type of a contiguous array argument that a kernel fills."""
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, "C")


class Kernel:
    """A function with one signature, compiled or read from the disk cache when first needed."""

    defined: ClassVar[list["Kernel"]] = []

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...], nogil: bool):
        self.function, self.arguments, self._nogil = function, arguments, nogil
        sources_digest(function)
        self.defined.append(self)

    @lazy
    def _dispatcher(self) -> Any:
        dispatcher = numba.njit(nogil=self._nogil, **_OPTIONS)(self.function)
        attach_cache(dispatcher)
        dispatcher.compile(self.arguments)
        dispatcher.disable_compile()
        return dispatcher

    def load(self) -> Callable[..., Any]:
        """The bare entry point. It skips Numba's type checks, which the caller then owes."""
        return self._entry_point

    @lazy
    def _entry_point(self) -> Callable[..., Any]:
        return cast(Callable[..., Any], self._dispatcher.get_overload(self.arguments))

    @lazy
    def address(self) -> int:
        """Where the machine code is, for other compiled code to call: see `caller`."""
        compiled = self._dispatcher.overloads[self.arguments]
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))

    def __call__(self, *arguments: Any) -> Any:
        return self._dispatcher(*arguments)


def kernel(*arguments: Any, nogil: bool = True) -> Callable[[Callable[..., Any]], Kernel]:
    """Mark a function that Python calls, with the Numba types of its arguments."""
    return lambda function: Kernel(function, arguments, nogil)


def caller(*kinds: Any) -> Callable[..., Any]:
    """An intrinsic `call(address, arguments)`, for kernels with such arguments and no result.

    A helper is compiled anew into each kernel that uses it. A large function that is called by
    its address is compiled once, and can be exchanged for one that suits another processor.
    """

    @intrinsic
    def call(_: Any, address: Any, arguments: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
            convention = context.call_conv
            pointer = convention.get_function_type(numba.void, kinds).as_pointer()
            given = zip(cgutils.unpack_tuple(builder, values[1]), arguments, kinds, strict=True)
            passed = [context.cast(builder, *argument) for argument in given]
            function = builder.inttoptr(values[0], pointer)
            status = convention.call_function(builder, function, numba.void, kinds, passed)[0]
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)

        return numba.void(numba.intp, arguments), build

    return call


def helper(function: Function) -> Function:
    """Mark a function that only compiled code calls."""
    # Left unsaid, Numba copies this option from whichever caller it happens to compile first.
    return _callee(function, forceinline=False)


def inlined(function: Function) -> Function:
    """Mark a helper that must melt into its caller's loop."""
    return _callee(function, forceinline=True)


def _callee(function: Function, **options: bool) -> Function:
    sources_digest(function)
    jit = numba.njit(pipeline_class=HelperCompiler, no_cpython_wrapper=True, **_OPTIONS, **options)
    return cast(Function, jit(function))
