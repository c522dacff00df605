"""Helpers that become machine code only as part of a kernel.

Numba optimizes and compiles every function together with all that it calls, even one that only
other compiled code can call. With helpers nested several deep, that is most of a cold start.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _UnbuiltLibrary(JITCodeLibrary):  # type: ignore[misc]
    """LLVM code that is kept for linking. Nothing calls it, so it has no address to register."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class HelperCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _UnbuiltLibrary(target.codegen(), "helper"), *others)
