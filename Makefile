BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/interp-probe prune --task 66_living-room

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: .python-version pyproject.toml constraints.txt
	python$(shell cat .python-version) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
