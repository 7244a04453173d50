"""Serves forks from a module of the tests."""

from pathlib import Path

from dbt_obs_dagster.dbt_io.forks import serving as forks

# Dagster has a small script watch whether its parent lives, which a fork cannot tell.
_BUT_THE_WATCHER = """import os, sys
if sys.argv[1:] and sys.argv[1].endswith("/watch_orphans.py"):
    os.execv(sys.executable, [sys.executable, "-IS", *sys.argv[1:]])"""


def serving(module, name):
    """Yields the executable. The server warms up only when that is first run."""
    return forks.serving(module, name, Path(__file__).parents[2], _BUT_THE_WATCHER)
