"""Runs at the start of each Python that the tests start, as conftest.py puts it on their path."""

import gc
import os
import sys

# By default, searching for garbage takes a fifth of the time in which dbt or Dagster is imported.
gc.set_threshold(200_000, 20, 20)
# See `for_children` in tests/support/warm_python.
sys.executable = os.environ.get("TESTS_PYTHON_EXECUTABLE", sys.executable)
