PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode

.PHONY: setup demo test lint constraints

setup: .venv/.installed

demo: setup
	$(BIN)/turnprint demo

test: .venv/.installed-dev .venv-crewai/.installed
	$(BIN)/pytest

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins what pyproject.toml asks for. Delete a constraints file first to move to the newest versions.
constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --no-header --no-annotate --python-version 3.11 \
		pyproject.toml --all-extras --group dev -o constraints.txt
	$(BIN)/uv pip compile --quiet --universal --no-header --no-annotate --python-version 3.11 \
		pyproject.toml --group crewai -o tests/constraints-crewai.txt

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Turnprint needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing Turnprint into .venv. The first time takes a few minutes, mostly for torch."
	$(INSTALL) --python .venv --constraint constraints.txt --editable ".[all]"
	@touch $@

.venv/.installed-dev: .venv/.installed
	$(INSTALL) --python .venv --constraint constraints.txt --group dev
	@touch $@

# CrewAI needs an older openai than the other clients, so its tests run their scripts in a second environment.
.venv-crewai/.installed: pyproject.toml tests/constraints-crewai.txt | $(BIN)/uv
	$(PYTHON) -m venv --without-pip .venv-crewai
	$(INSTALL) --python .venv-crewai --constraint tests/constraints-crewai.txt --editable . --group crewai
	@touch $@
