PYTHON ?= python3
BIN := .venv/bin
# pip compiles what it installs, but not an editable project.
COMPILE := $(BIN)/python -m compileall -q pipeline cluster

.PHONY: demo test lint installs

demo: .venv/installed
	$(BIN)/shardfit demo

test: lint
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

# Needs python3.11 and python3.13 on PATH. CASES=3.11-oldest-wheel runs that one alone.
installs: .venv/installed-dev
	$(BIN)/python .ci/installs.py $(CASES)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	$(COMPILE)
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(COMPILE)
	touch $@ .venv/installed
