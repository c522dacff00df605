"""Helpers that exist only to divide a kernel into readable parts."""

from typing import cast

import numba

from gbdtlr_export.jit.compiler import Function


def spliced(function: Function) -> Function:
    """Mark a helper that is copied into its one caller before anything is compiled.

    Numba optimizes each ordinary helper together with all that it calls, so deep nesting makes
    a slow compile.
    """
    return cast(Function, numba.njit(inline="always")(function))
