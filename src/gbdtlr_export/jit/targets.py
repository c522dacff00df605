"""The processors that kernels are compiled for. Only `host_target` looks at the one at hand."""

from dataclasses import dataclass
from typing import Any, Literal

from numba import types
from numba.core.imputils import lower_getattr_generic
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import models, register_model


@dataclass(frozen=True)
class Target:
    """All that the kernels and the planner know of a processor. It affects speed, never a score.

    Compiled code reads the whole numbers here as constants.

    Attributes
    ----------
    vector_bytes
        The width of a vector register.
    look_up, most_in_registers
        How up to so many weights are looked up within registers: by AVX-512's "permutes" of floats
        or AVX2's "shuffles" of bytes. Among more, or by "loads", each row loads its own.
    vector_cycles, look_up_cycles
        The rough cost of loading a vector and combining it with another, and of adding one row's
        weight from a small tree.
    """

    name: str
    vector_bytes: int
    look_up: Literal["permutes", "shuffles", "loads"]
    most_in_registers: int
    vector_cycles: float
    look_up_cycles: float


AVX512 = Target("AVX-512", 64, "permutes", 64, 0.7, 0.2)
AVX2 = Target("AVX2", 32, "shuffles", 32, 0.6, 0.6)
SSE2 = Target("SSE2", 16, "loads", 0, 0.6, 1.0)
NEON = Target("NEON", 16, "loads", 0, 0.6, 1.0)


def host_target() -> Target:
    """What Numba compiles for in this process, which NUMBA_CPU_NAME and _FEATURES can lower."""
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    if not triple.startswith("x86"):
        return NEON
    available = features.split(",")
    return AVX512 if "+avx512f" in available else AVX2 if "+avx2" in available else SSE2


class TargetType(types.Type):  # type: ignore[misc]
    """A target in compiled code: a type that has no value."""

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(repr(target))


register_model(TargetType)(models.OpaqueModel)


@infer_getattr
class _Constants(AttributeTemplate):  # type: ignore[misc]
    key = TargetType

    def generic_resolve(self, kind: TargetType, name: str) -> object:
        return types.literal(getattr(kind.target, name))


@lower_getattr_generic(TargetType)  # type: ignore[untyped-decorator]
def _read_constant(context: Any, builder: Any, kind: TargetType, _: Any, name: str) -> Any:
    return context.get_constant(types.int64, getattr(kind.target, name))
