"""How Python becomes machine code here: one compile wrapper, its cache, and the intrinsics."""

from gbdtlr_export.jit.compiler import Kernel, helper, inlined, kernel, reads, writes

__all__ = ["Kernel", "helper", "inlined", "kernel", "reads", "writes"]
