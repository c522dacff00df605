"""Compiling a kernel to an object file, for a processor that need not be the one at hand."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from numba.core.compiler_lock import global_compiler_lock

from gbdtlr_export.jit.cache import cached_code
from gbdtlr_export.jit.compiler import helper

# What LLVM may call for a loop that fills or copies. Any libc has them.
_FROM_LIBC = {"memset", "memcpy", "memmove"}


@dataclass(frozen=True)
class Processor:
    """In LLVM's terms."""

    triple: str
    name: str
    features: str = ""


def object_code(
    function: Callable[..., Any], arguments: tuple[Any, ...], symbol: str, processor: Processor
) -> bytes:
    """`compile_object`, through the disk cache."""
    variant = (arguments, symbol, processor)
    return cached_code(function, variant, lambda: compile_object(function, *variant))


def compile_object(
    function: Callable[..., Any], arguments: tuple[Any, ...], symbol: str, processor: Processor
) -> bytes:
    """An ELF object that defines `symbol`, in Numba's calling convention.

    That is `int32 symbol(result *, exception **, arguments...)`, which returns 0.
    """
    text, entry = _llvm_code(function, arguments)
    with global_compiler_lock:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        machine = llvm.Target.from_triple(processor.triple).create_target_machine(
            processor.name, processor.features, opt=3, reloc="pic", codemodel="small"
        )
        module = llvm.parse_assembly(text)
        module.triple, module.data_layout = processor.triple, str(machine.target_data)
        for place, defined in enumerate((*module.functions, *module.global_variables)):
            if defined.name == entry:
                defined.name = symbol
            elif not defined.is_declaration:
                # Numba's names count what the process compiled before, so they differ between runs.
                defined.name, defined.linkage = f"{symbol}.{place}", "internal"
        passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(3))
        passes.getModulePassManager().run(module, passes)
        outside = {
            each.name
            for each in (*module.functions, *module.global_variables)
            if each.is_declaration and not each.name.startswith("llvm.")
        }
        assert outside <= _FROM_LIBC, f"{symbol} needs {outside}, which a service does not have"
        return bytes(machine.emit_object(module))


@cache
def _llvm_code(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[str, str]:
    """A module for no processor in particular, and the function's name in it."""
    # A helper is neither vectorized for this processor nor turned into its machine code.
    compiled: Any = helper(function)
    compiled.compile(arguments)
    text = re.sub(r"(?m)^target .*$", "", compiled.inspect_llvm(arguments))
    return text, compiled.overloads[arguments].fndesc.llvm_func_name
