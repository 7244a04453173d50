PYTHON ?= python3
PYTHON_3_13 ?= python3.13
PORT ?= 3000
BIN := .venv/bin

.PHONY: install bigquery-stand-in dev test lint bench bench-loads

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraint constraints.txt --all-extras --requirement pyproject.toml --editable .
	touch $@

# It needs a newer Python and other versions of our own dependencies.
bigquery-stand-in: .venv/bigquery/installed

.venv/bigquery/installed: tests/support/stand_ins/bigquery_requirements.txt | install
	$(BIN)/uv venv --quiet --clear --no-python-downloads --python $(PYTHON_3_13) $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python --compile-bytecode --requirement $<
	touch $@

dev: install
	$(BIN)/dbt-obs dev --build-first --open --port $(PORT)

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/sqlfluff lint dbt_project dbt_obs_dagster/marts/project

bench: install
	$(BIN)/python -m benchmarks.overhead $(ARGS)
	$(BIN)/python -m benchmarks.history
	$(BIN)/python -m benchmarks.cost_reads

bench-loads: install
	$(BIN)/python -m benchmarks.load_statements
