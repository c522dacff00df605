"""Object code depends on the source alone, and not on what its process compiled before."""

from numba import types

from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.ahead_of_time import compile_object
from gbdtlr_export.native.platforms import PLATFORMS


@inlined
def stirred(bits):
    return (bits ^ bits >> 7) * 31


def twice(step, wrapper):
    return wrapper(lambda bits: step(step(bits)))


def new_function():
    """Its helper is so long that LLVM keeps it as a function of its own."""
    step = stirred
    for _ in range(6):
        step = twice(step, inlined)
    long_helper = twice(step, helper)
    return lambda bits: long_helper(long_helper(bits))


def test_compiling_again_gives_the_same_bytes():
    for platform in PLATFORMS:
        processor = next(iter(platform.processors.values()))
        first, second = (
            compile_object(new_function(), (types.int64,), "entry", processor) for _ in range(2)
        )
        assert first == second
