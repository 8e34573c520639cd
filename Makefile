BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

# pip compiles nothing here, so modules must be compiled when first imported, and only once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint gpu-check

demo: .venv/installed
	$(BIN)/interp-probe prune --task 66_living-room

test: .venv/installed
	$(PYTEST) -m "not slow"

test-all: .venv/installed
	$(PYTEST)

gpu-check: .venv/installed
	$(BIN)/python experiments/gpu_check.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: .python-version pyproject.toml constraints.txt
	python$(shell cat .python-version) -m venv --clear .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@
