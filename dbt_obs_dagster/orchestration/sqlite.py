"""Spares Dagster's SQLite storage the set-up that it repeats. What it stores does not change.

Dagster has no setting for this. A storage class of our own would have to be named in dagster.yaml,
and then no process without dbt-obs could open that home. Only processes that dbt-obs owns use this,
never a host project.
"""

from contextlib import suppress
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from alembic.script import ScriptDirectory
from sqlalchemy import Engine, create_engine

_STORAGES = ("event_log.sqlite.sqlite_event_log", "runs.sqlite.sqlite_run_storage")


@cache
def reuse_sqlite_setup() -> None:
    # Dagster reads all its migration scripts again for each database that it opens, and each run
    # has a database of its own.
    ScriptDirectory.from_config = lru_cache(ScriptDirectory.from_config)  # type: ignore[method-assign]
    for name in _STORAGES:
        # If a later Dagster moves these modules, it is only as slow as it was.
        with suppress(ImportError):
            vars(import_module(f"dagster._core.storage.{name}"))["create_engine"] = _engine


def _engine(url: str, connect_args: dict[str, Any] | None = None, **options: Any) -> Engine:
    """Dagster makes an engine for each event, and a new engine compiles its SQL all over again.

    These engines keep no connection open, so one for each file behaves the same.
    """
    return _kept_engine(url, tuple((connect_args or {}).items()), **options)


@lru_cache(maxsize=16)
def _kept_engine(url: str, connect_args: tuple[tuple[str, Any], ...], **options: Any) -> Engine:
    return create_engine(url, connect_args=dict(connect_args), **options)
