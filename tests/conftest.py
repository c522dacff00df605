import os

from hypothesis import settings

# Test workers already fill the cores, and OpenMP pools that share a core crawl.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")  # where LightGBM takes its thread count from

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_terminal_summary(terminalreporter):
    """Kernels differ by instruction set, and one run reaches at most two of the sets."""
    from gbdtlr_export.jit import targets

    exercised = {targets.host_target()}
    passed = terminalreporter.stats.get("passed", [])
    if any("test_aarch64" in report.nodeid for report in passed):
        exercised.add(targets.NEON)
    every = (targets.AVX512, targets.AVX2, targets.SSE2, targets.NEON)
    ran, others = (
        [t.name for t in every if (t in exercised) == wanted] for wanted in (True, False)
    )
    terminalreporter.write_line(
        f"Instruction sets exercised: {', '.join(ran)}. Not exercised: {', '.join(others)}. "
        "`make test-kernels` adds AVX2, SSE2 and NEON; AVX-512 needs a processor that has it."
    )
