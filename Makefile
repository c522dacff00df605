# Each target makes the environment that it needs. Only Python 3.11+ and make are assumed.
PYTHON ?= python3
PYTEST = .venv/bin/python -m pytest
AVX2 = NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx,+avx2,+bmi,+bmi2,+fma
BENCH = LLEAVES_PYTHON=.venv-lleaves/bin/python .venv-bench/bin/python -m

.PHONY: demo test test-slow lint test-kernels test-runtimes test-integrations bench

demo: .venv-demo/ready
	.venv-demo/bin/python examples/demo.py

test: .venv/ready
	$(PYTEST) -n 2 -m "not slow and not emulated and not runtimes and not integrations"
	@echo "Left out: make test-slow (long fits, native builds), make test-kernels (other processors), make test-runtimes (the clients) and make test-integrations (MLflow, Spark, shap)."

test-slow: .venv/ready
	$(PYTEST) -n 2 -m slow

lint: .venv-full/ready
	.venv-full/bin/ruff check .
	.venv-full/bin/ruff format --check .
	.venv-full/bin/lint-imports
	.venv-full/bin/mypy

# The kernels as other processors get them, and with every access checked.
KERNEL_TESTS = $(PYTEST) -q tests/scoring tests/inputs -m "not emulated and not integrations"
test-kernels: .venv/ready
	$(AVX2) $(KERNEL_TESTS)
	NUMBA_CPU_NAME=generic $(KERNEL_TESTS)
	NUMBA_BOUNDSCHECK=1 $(KERNEL_TESTS)
	$(PYTEST) -q -m emulated

test-runtimes: .venv/ready
	$(PYTEST) -m runtimes

test-integrations: .venv-full/ready
	.venv-full/bin/python -m pytest -m integrations

# XGBoost 3.4, a peer, needs Python 3.12 or later.
bench: .venv-bench/ready .venv-lleaves/ready .venv-shap/ready
	$(AVX2) $(BENCH) benchmarks.speed --plot docs/images/speed.png
	$(BENCH) benchmarks.speed --summary
	NUMBA_CPU_NAME=generic $(BENCH) benchmarks.arm
	$(BENCH) benchmarks.containers
	POLARS_MAX_THREADS=1 $(BENCH) benchmarks.interfaces
	$(BENCH) benchmarks.catboost_models
	$(BENCH) benchmarks.contributions
	$(BENCH) benchmarks.native
	$(BENCH) benchmarks.clients
	$(BENCH) benchmarks.onnx_graphs
	$(BENCH) benchmarks.lifecycle
	$(BENCH) benchmarks.conversion_time
	$(BENCH) benchmarks.command_line

.venv-demo/ready: INSTALL = -e .
.venv/ready: INSTALL = -e ".[test]"
.venv-full/ready: INSTALL = -e ".[test,lint,mlflow,spark]" shap
.venv-bench/ready: INSTALL = -e ".[test,bench]"
.venv-lleaves/ready: INSTALL = lleaves "llvmlite<0.45"
.venv-shap/ready: INSTALL = "xgboost-cpu>=3.4" shapiq woodelf_explainer lightgbm

%/ready: pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet --no-compile $(INSTALL)
	touch $@
