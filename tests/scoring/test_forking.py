"""A child is forked at the very moment when another thread is in the middle of something."""

import multiprocessing
import threading

import pytest
from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock

import gbdtlr_export as gx
from gbdtlr_export.lazy import lazy
from tests.support.random_models import random_model

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def child_finishes(busy, work):
    """Fork while a thread is in `busy(pause)`. A fork that waits for the thread lets it go on."""
    paused, forked = threading.Event(), threading.Event()
    thread = threading.Thread(target=busy, args=(lambda: (paused.set(), forked.wait(0.3)),))
    thread.start()
    paused.wait()
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    forked.set()
    thread.join()
    child.join(60)
    child.kill()
    return child.exitcode == 0


def test_while_a_lazy_attribute_is_computed():
    class Holder:
        def __init__(self, compute):
            self.compute = compute

        @lazy
        def value(self):
            return self.compute()

    assert child_finishes(lambda pause: Holder(pause).value, lambda: Holder(int).value)


@pytest.mark.parametrize("lock", [global_compiler_lock, ffi.lib._lock], ids=["numba", "llvmlite"])
def test_while_a_kernel_is_compiled(lock):
    model = random_model(0)
    gx.Scorer(model)

    def compiling(pause):
        with lock:
            pause()

    def build_and_score():
        with lock:  # as loading any kernel that the parent had not loaded does
            gx.Scorer(model).predict_one(dict.fromkeys(model.feature_names))

    assert child_finishes(compiling, build_and_score)
