PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest

.PHONY: run test lint test-cuda test-torch test-wheel bench bench-smoke power sweep

run: $(VENV)/installed
	$(BIN)/fxlab check --out reports/latest

test: $(VENV)/installed
	$(PYTEST) -n 2 --dist worksteal $(ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-cuda: $(VENV)/installed
	$(BIN)/python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'torch finds no GPU')"
	$(PYTEST) -m cuda $(ARGS)
	$(PYTEST) benchmarks --bench-size small -k cuda
	$(BIN)/fxlab check --device cuda --budget 3m --out reports/latest/cuda

# The tests and the main job on another torch, in an environment of its own: make test-torch TORCH=2.16
test-torch:
	@test -n "$(TORCH)" || { echo "give a version: make test-torch TORCH=2.16"; exit 2; }
	$(MAKE) test run VENV=.venv-torch-$(TORCH) REQUIREMENTS='"torch==$(TORCH).*"'

test-wheel: $(VENV)/installed
	PYTHON=$(abspath $(BIN)/python) bash .ci/try-install

bench: $(VENV)/installed
	mkdir -p reports/latest
	$(PYTEST) benchmarks --benchmark-json reports/latest/benchmarks.json $(ARGS)
	$(BIN)/fxlab report reports/latest/benchmarks.json

bench-smoke: $(VENV)/installed
	$(PYTEST) benchmarks --bench-size small -q

power: $(VENV)/installed
	$(BIN)/python -m benchmarks.power.run $(ARGS)

sweep: $(VENV)/installed
	$(BIN)/python -m tests.sweep $(ARGS)

REQUIREMENTS ?= -c constraints.txt
$(VENV)/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(REQUIREMENTS) -e '.[dev]'
	touch $@
