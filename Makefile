PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin

.PHONY: demo test lint peers clean

demo: .venv/.installed
	@$(BIN)/bspmine demo

test: .venv/.installed
	$(BIN)/pytest $(ARGS)

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# What the benchmarks in experiments/ compare against. Needs a C compiler.
peers: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[peers]'

# Forget the compiled kernels.
clean:
	find bspmine -name '*.nb[ic]' -delete

.venv/.installed: setup.cfg pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[mpich,dev]'
	@touch $@
