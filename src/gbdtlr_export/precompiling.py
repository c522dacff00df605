"""Compiling ahead of need, for an image build."""

from importlib import import_module
from importlib.util import find_spec

from gbdtlr_export.jit import Kernel
from gbdtlr_export.jit.targets import host_target
from gbdtlr_export.scoring.kernels.dispatch import kernels_for

# The other modules that define kernels, each with a library that a scoring-only install lacks.
_BEYOND_SCORING = {"training.online.refitting": "scipy", "parity": "onnxruntime"}


def compile_kernels() -> None:
    """Compile every kernel into the disk cache, so that no later process waits for one.

    The cache is for this installation and this kind of processor, and serves any model.
    """
    for module, library in _BEYOND_SCORING.items():
        if find_spec(library):
            import_module(f"gbdtlr_export.{module}")
    kernels_for(host_target())
    for kernel in Kernel.defined:
        kernel.load()
