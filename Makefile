PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest

.PHONY: run test test-hosts lint test-cuda test-python test-lowest test-torch test-wheel bench bench-smoke power mutation real-bugs sweep

run: $(VENV)/installed
	$(BIN)/fxlab check --out reports/latest

test: $(VENV)/installed
	@# Many tests start a process, which would compile fxlab again wherever Python is told to write no bytecode.
	$(BIN)/python -m compileall -q testbed generators
	$(PYTEST) -n 2 --dist worksteal --ignore tests/hosts $(ARGS)

test-hosts: $(VENV)/hosts-installed
	$(PYTEST) -n 2 --dist loadfile tests/hosts $(ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@# Only the files of hosts/ may name a host of passes for devices, or its operators.
	! grep -rniE 'executorch|xnnpack|qualcomm|cadence|vulkan|tosa|\b(tico|arm)\b|"edge"|edge_?op|ops\.edge|dim_order_ops' \
		--include '*.py' --exclude-dir hosts testbed generators

# It installs nothing: the checkout runs on $(PYTHON) and the torch that it has, so this works offline.
FROM_SOURCE := OMP_NUM_THREADS=1 PYTHONPATH="$(CURDIR)/testbed:$(CURDIR)/generators$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON)
SOURCE_PYTEST := $(FROM_SOURCE) -m pytest -p no:fxlab -p fxlab.pytest_plugin
test-cuda:
	$(PYTHON) -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'torch finds no GPU')"
	$(SOURCE_PYTEST) -m cuda tests/engine/test_cuda_plumbing.py properties $(ARGS)
	$(FROM_SOURCE) -m fxlab.cli check --device cuda --budget 3m --out reports/latest/cuda
	$(SOURCE_PYTEST) benchmarks --bench-size small -m cuda

# The tests on another Python, in an environment of its own: make test-python PYTHON=python3.14
test-python:
	$(MAKE) test VENV=.venv-$$($(PYTHON) -c "import sys; print(sys.implementation.cache_tag)")

# The tests with every dependency at the lower bound that pyproject.toml declares.
test-lowest:
	mkdir -p build
	sed -nE 's/.*"([a-z0-9-]+)(\[[a-z]+\])?>=([0-9.]+)".*/\1==\3/p' pyproject.toml > build/lowest.txt
	$(MAKE) test VENV=.venv-lowest REQUIREMENTS='-c build/lowest.txt'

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

mutation: $(VENV)/installed
	$(BIN)/python -m benchmarks.mutation.run $(ARGS)

real-bugs: $(VENV)/hosts-installed
	$(BIN)/python -m benchmarks.real_bugs.run $(ARGS)

sweep: $(VENV)/installed
	$(BIN)/python -m tests.sweep $(ARGS)

REQUIREMENTS ?= -c constraints.txt
$(VENV)/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(REQUIREMENTS) -e '.[dev]'
	touch $@

$(VENV)/hosts-installed: $(VENV)/installed
	$(BIN)/python -m pip install --quiet $(REQUIREMENTS) -e '.[dev,hosts]'
	@# Arm's passes need it, but not the old releases of numpy and flatbuffers that it pins.
	$(BIN)/python -m pip install --quiet $(REQUIREMENTS) --no-deps tosa-tools
	touch $@
