"""The process that is forked for each start of the warm Python."""

import multiprocessing
import os
import runpy
import sys
import threading
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path

from dbt_obs_dagster.dbt_io.forks.server import serve
from tests.support.warm_dbt import shortcuts
from tests.support.warm_python import AS_OWN_VARIABLE

_PACKAGE = "dbt_obs_dagster"
_MODULES = (
    *(f"{_PACKAGE}.{name}" for name in ("cli.main", "cli.runs", "store.tables.arrow")),
    *(f"{_PACKAGE}.orchestration.{name}.definitions" for name in ("pipelines", "observer")),
    *(f"dagster._core.storage.{name}" for name in ("event_log", "runs", "schedules")),
    *("dagster._cli", "dagster._grpc.server", "dagster._daemon.cli", "dagster_webserver.cli"),
    *("dagster_postgres", "dbt.cli.main", "pandas", "sqlglot.dialects.duckdb"),
)


def warm_up():
    for name in _MODULES:
        import_module(name)
    # The first release runs dbt in its own Python.
    shortcuts.name_callers_without_source()
    shortcuts.make_json_schemas()


def be_python(arguments):
    sys.executable = os.environ.get(AS_OWN_VARIABLE, sys.executable)
    multiprocessing.set_executable(sys.executable)
    sys.orig_argv = [sys.executable, *arguments]
    has_safe_path = False
    while arguments[0].startswith("-") and arguments[0] not in ("-m", "-c"):
        option = arguments.pop(0)
        assert option in ("-B", "-P") or option.startswith("-W"), f"{option} needs a true Python."
        has_safe_path |= option == "-P"
    _take_path()
    try:
        if not has_safe_path:
            is_file = arguments[0] not in ("-m", "-c")
            sys.path.insert(0, str(Path(arguments[0]).parent if is_file else Path.cwd()))
        _run(*arguments)
    except SystemExit as exit:
        if not isinstance(exit.code, int | None):
            print(exit.code, file=sys.stderr)
            return 1
        return exit.code or 0
    finally:
        threading._shutdown()
    return 0


def _take_path():
    """An earlier release on the PYTHONPATH takes the place of the code that is already imported."""
    folders = list(filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    sys.path[:0] = folders
    found = PathFinder.find_spec(_PACKAGE, folders)
    if found and found.origin != sys.modules[_PACKAGE].__file__:
        for name in [name for name in sys.modules if name.partition(".")[0] == _PACKAGE]:
            del sys.modules[name]


def _run(first, *rest):
    if first == "-m":
        sys.argv = list(rest)
        # runpy warns of a module that is imported already.
        if not hasattr(sys.modules.get(rest[0]), "__path__"):
            sys.modules.pop(rest[0], None)
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    elif first == "-c":
        sys.argv = [first, *rest[1:]]
        exec(rest[0], {"__name__": "__main__"})
    else:
        sys.argv = [first, *rest]
        runpy.run_path(first, run_name="__main__")


if __name__ == "__main__":
    serve(warm_up, be_python)
