"""Object code does not depend on what its process compiled before."""

from numba import types

from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.ahead_of_time import compile_object
from gbdtlr_export.native.platforms import PLATFORMS


@inlined
def stirred(bits):
    return (bits ^ bits >> 7) * 31


def twice(step):
    return lambda bits: step(step(bits))


def new_helper():
    """So long that LLVM keeps it as a function of its own."""
    step = stirred
    for _ in range(6):
        step = inlined(twice(step))
    return helper(twice(step))


def code_of(function, platform=PLATFORMS[0]):
    processor = next(iter(platform.processors.values()))
    return compile_object(function, (types.int64,), "entry", processor)


def test_compiling_again_gives_the_same_bytes():
    for platform in PLATFORMS:
        first, second = (code_of(twice(new_helper()), platform) for _ in range(2))
        assert first == second


def test_a_helper_is_the_same_whichever_caller_came_first():
    first_met_inlined = new_helper()
    code_of(twice(inlined(twice(first_met_inlined))))
    assert code_of(twice(first_met_inlined)) == code_of(twice(new_helper()))
