# Every target sets up what it needs in a local virtual environment.
PYTHON ?= python3
ENVIRONMENT ?= .venv
MINUTES ?= 15
OLDEST_PYSPARK := 4.1.4
BIN := $(ENVIRONMENT)/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
QUICK_TESTS := -m "not full" --numprocesses 2 --dist loadgroup --no-loadscope-reorder
INPUTS := pyproject.toml setup.py constraints.txt $(wildcard src/floodmark/protocol/record_*)
INPUTS := $(filter-out %.so,$(INPUTS))

.PHONY: demo test test-all lint bench bench-growth bench-pipeline soak fuzz test-other java compiled

demo: $(ENVIRONMENT)/installed-demo java
	$(BIN)/python examples/flights.py

test: compiled java
	$(BIN)/pytest $(QUICK_TESTS)

test-all: compiled java
	$(BIN)/pytest

# Runs the tests on the interpreter that PYTHON names, as in make test-other PYTHON=python3.14.
# It installs a copy, since an editable install would find the compiled modules.
test-other:
	rm -rf build/other && mkdir -p build/other && cp -r pyproject.toml setup.py README.md src build/other
	find build/other -name '*.so' -delete
	$(PYTHON) -m venv build/other/environment
	grep -viE '^(pyspark|py4j)==' constraints.txt > build/other/constraints.txt
	CC=false build/other/environment/bin/pip install --quiet --constraint build/other/constraints.txt \
		'./build/other[dev]' pyspark==$(OLDEST_PYSPARK)
	sh tools/ensure_java.sh build/other/environment
	CC=false build/other/environment/bin/pytest $(QUICK_TESTS)

lint: $(ENVIRONMENT)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: compiled java
	$(BIN)/python -m benchmarks --chart docs/performance.svg
	$(BIN)/python -m benchmarks.floor

bench-growth: compiled java
	$(BIN)/python -m benchmarks.growth

bench-pipeline: compiled java
	$(BIN)/python -m benchmarks.pipeline

soak: $(ENVIRONMENT)/installed-dev
	$(BIN)/python -m tools.soak --minutes $(MINUTES)

fuzz: $(ENVIRONMENT)/installed-dev
	for target in frames batches segments; do for form in "" --uncompiled; do \
		$(BIN)/python -m tests.fuzz $$target $$form || exit; done; done

# Where Python is told to write no bytecode, each of hundreds of processes would compile the source.
compiled: $(ENVIRONMENT)/installed-dev
	@$(BIN)/python -m compileall -q src

java: | $(BIN)/pip
	@sh tools/ensure_java.sh $(ENVIRONMENT)

$(ENVIRONMENT)/installed-%: $(INPUTS) | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Floodmark needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(ENVIRONMENT)
