PYTHON ?= python3
BIN := .venv/bin
UV := $(or $(shell command -v uv),$(BIN)/uv)

.PHONY: setup demo test lint pytest

# Installs the locked dependencies that the flags in $(1) select, and removes nothing.
define install
	@test -x "$(UV)" || { $(PYTHON) -m venv .venv && $(BIN)/python -m pip install --quiet uv; }
	@"$(UV)" sync --quiet --frozen --inexact --compile-bytecode $(1)
	@$(BIN)/python -m compileall -q semdist
endef

setup:
	$(call install,--all-extras --all-groups)

demo:
	$(call install,--no-default-groups)
	$(BIN)/semdist demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests' many processes share a few cores, so none should spin or poll while it waits.
pytest: export OPENBLAS_NUM_THREADS = 1
pytest: export OMP_NUM_THREADS = 1
pytest: export DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL = 500ms
pytest: export DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL = 2s
pytest: export DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED = False
# Stores wait for the disk after each file, so the tests write to memory where it has 8 GB free.
pytest: IN_MEMORY = $(shell df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 && $$4 > 8e6 { print "-p /dev/shm" }')
pytest: setup
	scratch=$$(mktemp -d $(IN_MEMORY)) && trap 'rm -rf "$$scratch"' EXIT && trap exit INT TERM && \
		$(BIN)/pytest --numprocesses 3 --dist worksteal --basetemp "$$scratch"

# Side by side, since the tests often wait for servers.
test:
	@$(MAKE) --no-print-directory --jobs 2 lint pytest
