# Every target sets up what it needs in a local virtual environment.
PYTHON ?= python3
ENVIRONMENT ?= .venv
MINUTES ?= 15
BIN := $(ENVIRONMENT)/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
INPUTS := pyproject.toml setup.py constraints.txt $(wildcard src/floodmark/protocol/record_*)
INPUTS := $(filter-out %.so,$(INPUTS))

.PHONY: demo test test-all lint bench bench-growth bench-pipeline soak fuzz test-pythons java

demo: $(ENVIRONMENT)/installed-demo java
	$(BIN)/python examples/flights.py

test: $(ENVIRONMENT)/installed-dev java
	$(BIN)/pytest -m "not full"

test-all: $(ENVIRONMENT)/installed-dev java
	$(BIN)/pytest

lint: $(ENVIRONMENT)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(ENVIRONMENT)/installed-dev java
	$(BIN)/python -m benchmarks --chart docs/performance.svg

bench-growth: $(ENVIRONMENT)/installed-dev java
	$(BIN)/python -m benchmarks.growth

bench-pipeline: $(ENVIRONMENT)/installed-dev java
	$(BIN)/python -m benchmarks.pipeline

soak: $(ENVIRONMENT)/installed-dev
	$(BIN)/python -m tools.soak --minutes $(MINUTES)

fuzz: $(ENVIRONMENT)/installed-dev
	for target in frames batches segments; do for form in "" --uncompiled; do \
		$(BIN)/python -m tests.fuzz $$target $$form || exit; done; done

java: | $(BIN)/pip
	@sh tools/ensure_java.sh $(ENVIRONMENT)

$(ENVIRONMENT)/installed-%: $(INPUTS) | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Floodmark needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(ENVIRONMENT)
