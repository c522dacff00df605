"""Making an object for each of a million columns, without the cost of Python's cycle collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """It would go through all the new objects again and again, and none of them is garbage."""
    if not gc.isenabled():  # by the caller, or by another thread that may resume it at any moment
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
