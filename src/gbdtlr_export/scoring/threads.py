"""Running the parts of a batch in several threads.

Numba's `parallel=True` aborts under threaded servers and after `fork`, so the kernels only release
the GIL, and the threads are the standard library's.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from math import ceil

from gbdtlr_export.scoring.quota import cpu_quota


def usable_cores() -> int:
    """The cores that this process may run on, or as many as its CPU quota can keep busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ceil(min(cores or 1, cpu_quota()))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="gbdtlr")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits no threads


def run_on_threads(work: Callable[[int], None], tasks: Sequence[int], threads: int) -> None:
    """Do each task once, in the caller's thread and in up to `threads - 1` others."""
    pending = list(reversed(tasks))

    def drain() -> None:
        while True:
            try:
                task = pending.pop()
            except IndexError:
                return
            try:
                work(task)
            except BaseException:
                pending.clear()
                raise

    others = []
    with suppress(RuntimeError):  # no thread can start, as when the interpreter is exiting
        for _ in range(min(threads, len(tasks)) - 1):
            others.append(_pool().submit(drain))
    drain()
    for other in others:
        if not other.cancel():
            other.result()
