PYTHON ?= python3
BIN := .venv/bin
UV := $(or $(shell command -v uv),$(BIN)/uv)

.PHONY: setup demo test lint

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

test: lint
	$(BIN)/pytest --numprocesses 3 --dist worksteal
