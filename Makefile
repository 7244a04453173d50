PYTHON ?= python3
PYTHON_3_13 ?= python3.13
PORT ?= 3000
BIN := .venv/bin

.PHONY: install bigquery-stand-in openmetadata dev test lint bench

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

# For tests only. Its licence is not open source, and its pins clash with ours.
openmetadata: .venv/openmetadata/installed

.venv/openmetadata/installed: | .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/openmetadata
	$(BIN)/uv pip install --quiet --python .venv/openmetadata/bin/python \
		'openmetadata-ingestion[dbt]==2.0.7.0' 'dbt-core<1.12'
	touch $@

dev: install
	$(BIN)/dbt-obs dev --build-first --open --port $(PORT)

# Three for two cores, since the slowest tests mostly wait for sensors. Those are collected first.
test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/sqlfluff lint --processes 2 dbt_project dbt_obs_dagster/store/marts/project

bench: bench-overhead

# Any module in benchmarks/ that docs/performance.md names.
bench-%: install
	$(BIN)/python -m benchmarks.$* $(ARGS)
