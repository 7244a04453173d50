PYTHON ?= python3
PYTHON_3_13 ?= python3.13
PORT ?= 3000
BIN := .venv/bin

.PHONY: install help bigquery-stand-in openmetadata dbt-versions all-dbt-versions dev compiled test test-quick test-all test-versions test-lowest test-newest lint bench

install: .venv/installed ## Install into .venv

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z%-]+:.*## / {printf "%-18s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraint constraints.txt --all-extras --requirement pyproject.toml --editable .
	touch $@

# It needs a newer Python and other versions of our own dependencies.
bigquery-stand-in: .venv/bigquery/installed ## Install the tests' stand-in for BigQuery

.venv/bigquery/installed: tests/support/stand_ins/bigquery_requirements.txt | install
	$(BIN)/uv venv --quiet --clear --no-python-downloads --python $(PYTHON_3_13) $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python --compile-bytecode --requirement $<
	touch $@

# For tests only. Its licence is not open source, and its pins clash with ours.
openmetadata: .venv/openmetadata/installed ## Install OpenMetadata's ingestion, for the tests

.venv/openmetadata/installed: | .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/openmetadata
	$(BIN)/uv pip install --quiet --python .venv/openmetadata/bin/python --compile-bytecode \
		'openmetadata-ingestion[dbt]==2.0.7.0' 'dbt-core<1.12'
	touch $@

dbt-versions: .venv/dbt-1.8/installed .venv/dbt-1.12/installed ## Install the oldest and newest dbt, for the tests

all-dbt-versions: dbt-versions .venv/dbt-1.9/installed .venv/dbt-1.10/installed

.venv/dbt-%/installed: | .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python --compile-bytecode \
		--overrides tests/support/dbt_versions/overrides.txt \
		--requirement tests/support/dbt_versions/$*.txt
	touch $@

dev: install ## Build the demo once, and serve Dagster's UI
	$(BIN)/dbt-obs dev --build-first --open --port $(PORT)

# The tests start many processes, and each would compile the source again if Python keeps no cache.
compiled: install
	$(BIN)/python -m compileall -q dbt_obs_dagster

# Three workers for two cores, since the slowest tests mostly wait for sensors.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

test: compiled ## Run the tests, with real dbt, Dagster, Postgres and Chromium
	$(PYTEST) -m "not repeat" $(ARGS)

test-quick: compiled ## Run only the tests that need none of those
	$(BIN)/pytest -m quick $(ARGS)

test-all: compiled all-dbt-versions ## Run the tests, and those that repeat a path
	$(PYTEST) $(ARGS)

test-versions: test-lowest test-newest ## Run the demo's main job, and more, on the lowest and newest versions

test-lowest: RESOLUTION := lowest-direct
test-lowest: ## Do so on the lowest versions that pyproject.toml allows

test-newest: RESOLUTION := highest
test-newest: ## Do so on the newest versions that it allows

ENVS ?= .venv
USERS_EXTRAS := bigquery channels deploy postgres s3 snowflake
TEST_TOOLS := filelock hypothesis playwright pytest
# The main job, and the tests that ask the most of sqlglot, DuckDB, Typer and the warehouses' clients.
VERSION_TESTS := \
	tests/deployment/test_demo.py::test_all_succeeds_on_an_empty_database_and_the_switch_breaks_it \
	tests/sql tests/lineage tests/monitors tests/runs/reuse tests/costs tests/warehouses tests/cli/test_everyday_use.py \
	tests/store/test_copies.py tests/store/test_marts.py

# The environment is made anew each time, so that it follows pyproject.toml. The tools go in second,
# since the stand-ins among the `dev` extra would decide the versions of DuckDB and sqlglot.
test-lowest test-newest: test-%: | .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(ENVS)/$*
	$(BIN)/uv pip install --quiet --python $(ENVS)/$*/bin/python --resolution $(RESOLUTION) \
		$(USERS_EXTRAS:%=--extra %) --requirement pyproject.toml --editable .
	$(BIN)/uv pip freeze --quiet --python $(ENVS)/$*/bin/python --exclude-editable > $(ENVS)/$*/versions.txt
	$(BIN)/uv pip install --quiet --python $(ENVS)/$*/bin/python --constraint $(ENVS)/$*/versions.txt \
		$(TEST_TOOLS)
	env -u PYTHONDONTWRITEBYTECODE $(ENVS)/$*/bin/pytest -m "not repeat" $(or $(ARGS),$(VERSION_TESTS))

lint: install ## Run ruff, mypy, import-linter and sqlfluff
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/sqlfluff lint --processes 2 dbt_project dbt_obs_dagster/store/marts/project

bench: bench-overhead

bench-%: compiled ## Run a benchmark that docs/performance.md names, such as bench-answers
	$(BIN)/python -m benchmarks.$* $(ARGS)
