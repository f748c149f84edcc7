PYTHON ?= python3
BIN := .venv/bin
# Most installed modules are never imported, so Python compiles and caches them on first use.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-torch lint benchmark

demo: .venv/.installed
	$(BIN)/python examples/nearest_amino_acids.py

test: .venv/.installed
	$(BIN)/python -m pytest -n 2 --dist worksteal

test-torch: .venv/.installed
	$(INSTALL) torch==2.13.0 torch_geometric
	$(BIN)/python -m pytest tests/ecosystem/test_torch.py

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.installed
	$(BIN)/python -m experiments.benchmark

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable ".[dev]"
	touch $@
