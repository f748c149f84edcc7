PYTHON ?= python3
BIN := .venv/bin
# Most installed modules are never imported, so Python compiles and caches them on first use.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-torch test-lowest lint benchmark cuda-report

demo: .venv/.installed
	$(BIN)/python examples/nearest_amino_acids.py

test: .venv/.installed
	$(BIN)/python -m pytest -n 2 --dist worksteal

test-torch: .venv/.installed
	$(INSTALL) torch==2.13.0 torch_geometric
	$(BIN)/python -m pytest tests/ecosystem/test_torch*.py

# Each requirement at its floor, in an environment of its own.
test-lowest: .venv/.installed
	$(INSTALL) uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest --resolution lowest-direct --editable ".[test]"
	.venv/lowest/bin/python -m pytest -n 2 --dist worksteal

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.installed
	$(BIN)/python -m experiments.benchmark

# The plugin lies apart, since JAX would look for a card whenever it is on the path.
cuda-report: .venv/.cuda-plugin
	PYTHONPATH=.venv/.cuda-plugin $(BIN)/python -m experiments.cuda_report $(WORKS)

.venv/.cuda-plugin: .venv/.installed
	rm -rf $@
	version=$$($(BIN)/python -c "import jaxlib; print(jaxlib.__version__)") && \
	$(INSTALL) --no-deps --target $@ \
		jax-cuda12-plugin==$$version jax-cuda12-pjrt==$$version nvidia-cuda-nvcc-cu12

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable ".[dev]"
	touch $@
