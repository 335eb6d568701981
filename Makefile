PYTHON ?= python3
BIN := .venv/bin
UV := $(or $(shell command -v uv),$(BIN)/uv)

.PHONY: setup demo test lint pytest

setup:
	@test -x "$(UV)" || { $(PYTHON) -m venv .venv && $(BIN)/python -m pip install --quiet uv; }
	@"$(UV)" sync --quiet --frozen --inexact --compile-bytecode --all-extras --all-groups
	@$(BIN)/python -m compileall -q semdist

demo: setup
	$(BIN)/semdist demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: setup
	$(BIN)/pytest --numprocesses 3 --dist worksteal

# Side by side, since the tests often wait for servers.
test:
	@$(MAKE) --no-print-directory --jobs 2 lint pytest
