"""Making `fork` wait until no other thread is compiling or loading a kernel.

Numba and llvmlite each have one lock for the process. A child that was forked while another thread
held one would wait for it forever, when it next built a `Scorer`.
"""

import os

from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock


def guard_forks() -> None:
    if not hasattr(os, "register_at_fork"):
        return
    # The last one registered is taken first, and the compiler takes its own lock before LLVM's.
    for lock in (ffi.lib._lock._lock, global_compiler_lock._lock):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
