"""The platforms that a library can be built for, and the kernels that it holds for each."""

import platform
import sys
from dataclasses import dataclass

from gbdtlr_export.errors import InputError
from gbdtlr_export.jit.ahead_of_time import Processor
from gbdtlr_export.jit.targets import AVX2, AVX512, NEON, SSE2, Target

_X86, _ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"


@dataclass(frozen=True)
class Platform:
    """`processors` go from the widest vectors down to what every processor of the platform runs.

    `shim.c` tells at run time which of them the processor at hand can stand for.
    """

    name: str
    triple: str
    processors: dict[Target, Processor]


PLATFORMS = (
    Platform(
        "linux-x86_64",
        _X86,
        {
            AVX512: Processor(_X86, "x86-64-v4"),
            AVX2: Processor(_X86, "x86-64-v3"),
            SSE2: Processor(_X86, "x86-64"),
        },
    ),
    Platform("linux-aarch64", _ARM, {NEON: Processor(_ARM, "generic")}),
)


def host_platform() -> Platform | None:
    """The platform whose libraries this process can load, if any."""
    name = f"{sys.platform}-{platform.machine()}"
    return next((each for each in PLATFORMS if each.name == name), None)


def platform_named(name: str | None) -> Platform:
    """With no name, the host's."""
    named = next((each for each in PLATFORMS if each.name == name), None)
    if found := host_platform() if name is None else named:
        return found
    names = " or ".join(repr(each.name) for each in PLATFORMS)
    if name is None:
        raise InputError(f"Native libraries are for Linux. Give the target: {names}.")
    raise InputError(f"target must be {names}, not {name!r}.")
