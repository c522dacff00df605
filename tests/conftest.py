import os

import pytest
from hypothesis import settings

# Test workers already fill the cores, and OpenMP pools that share a core crawl.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")  # where LightGBM takes its thread count from

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# What `make test` leaves to `make test-slow`, to stay within five minutes on two cores: by test id.
SLOW = (
    # Each process that builds a native library may first compile it.
    "tests/native/",
    "tests/cli/test_native.py",
    "tests/importers/catboost/test_catboost_files.py::test_the_native",
    "tests/model/test_calibration.py::test_a_native",
    "tests/test_manual.py::test_a_pages_snippets_run_in_order[native.md]",
    "tests/test_manual.py::test_a_pages_snippets_run_in_order[ranker.md]",
    # Compiling from cold.
    "tests/jit/test_cache.py",
    "tests/test_precompiling.py",
    # Many fits, or large ones.
    "tests/cli/test_real_tables.py",
    "tests/cli/test_same_as_python.py",
    "tests/test_conversion.py::test_real_data",
    "tests/test_manual.py::test_a_pages_snippets_run_in_order[insight.md]",
    "tests/test_manual.py::test_a_pages_snippets_run_in_order[training.md]",
    "tests/test_manual.py::test_an_example_runs",
    "tests/training/data/test_repeats.py",
    "tests/training/linear/test_monotone.py",
    "tests/training/online/test_new_ids.py",
    "tests/training/online/test_sampled_logs.py",
    "tests/training/test_crosses.py",
    "tests/training/test_defaults.py",
    "tests/training/test_estimator.py::test_scikit_learn_checks",
    "tests/training/test_estimator.py::test_training_needs_no_pandas",
    "tests/training/test_parts.py",
    "tests/training/test_sparse.py",
    "tests/training/trees/test_catboost_trees.py",
    "tests/training/trees/test_overlap.py",
    # Sweeps.
    "tests/artifact/test_bad_files.py::test_every_cut",
    "tests/importers/lightgbm/test_lightgbm.py::test_an_integer_example",
    "tests/importers/lightgbm/test_shared_models.py",
    "tests/test_conversion.py::test_any_threshold_moved",
    "tests/test_conversion.py::test_the_estimator_on_and_beside",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(SLOW) and not item.get_closest_marker("emulated"):
            item.add_marker(pytest.mark.slow)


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
