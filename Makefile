PYTHON ?= python3
VENV ?= .venv
WORKERS ?= 3
BIN := $(VENV)/bin
PYTEST := -m pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder

# A strict editable install links each source file, so it is made again when the list of files changes.
SOURCES := $(sort $(shell find client party coordinator services boosting mpc -type f -not -path '*/__pycache__/*'))
LINKED := $(VENV)/.linked-$(firstword $(shell echo $(SOURCES) | cksum))
PIP_INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
EDITABLE := --config-settings editable_mode=strict --editable

.PHONY: demo test lint bench minimums install dev stubs constraints clean

demo: install
	$(BIN)/veilboost demo

test: dev
	$(BIN)/python $(PYTEST) $(TESTS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p veilboost
	$(BIN)/lint-imports --no-cache
	$(BIN)/python protos/generate.py --check

bench: dev
	$(BIN)/python -m benchmarks.run $(BENCH)

# Installs the oldest version that pyproject.toml allows of each library, and uses the product there.
OLDEST := build/minimums
OLDEST_TESTS := tests/upgrade/test_format1.py tests/coordinator/test_rest.py tests/party/tables
minimums:
	rm -rf $(OLDEST) build/lib
	$(PYTHON) -m venv $(OLDEST)
	grep -oE '"[a-z0-9-]+>=[0-9.]+"' pyproject.toml | tr -d '"' | sed 's/>=/==/' > $(OLDEST)/pins.txt
	grep '^click==' constraints.txt >> $(OLDEST)/pins.txt  # the oldest typer sets no upper bound on it
	$(OLDEST)/bin/python -m pip install --quiet --constraint $(OLDEST)/pins.txt '.[test]'
	$(OLDEST)/bin/veilboost demo
	$(OLDEST)/bin/python $(PYTEST) $(OLDEST_TESTS)

stubs: dev
	$(BIN)/python protos/generate.py

install: $(LINKED)

dev: $(VENV)/.dev $(LINKED)

# Pins the newest release of every dependency.
constraints:
	rm -rf build/pins
	$(PYTHON) -m venv build/pins
	build/pins/bin/python -m pip install --quiet --editable '.[dev]'
	build/pins/bin/python -m pip freeze --exclude-editable > constraints.txt

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	    { echo "Veilboost needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(LINKED): pyproject.toml constraints.txt | $(BIN)/python
	$(PIP_INSTALL) $(EDITABLE) .
	@rm -f $(VENV)/.linked-* && touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP_INSTALL) $(EDITABLE) '.[dev]'
	@rm -f $(VENV)/.linked-* && touch $(LINKED) $@
