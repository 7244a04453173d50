"""Spares Dagster's SQLite storage the set-up that it repeats. What it stores does not change.

For each event Dagster opens the file, reads its schema, and on closing copies the write-ahead log
back. That takes several times as long as storing the event, and there is no setting for it. A
storage class of our own would have to be named in dagster.yaml, and then no process without dbt-obs
could open that home.

This is the only file that reaches into Dagster. Only processes that dbt-obs owns use it, never a
host project.
"""

import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache, wraps
from importlib import import_module
from inspect import getattr_static
from pathlib import Path
from typing import Any

import dagster as dg
from alembic.script import ScriptDirectory
from sqlalchemy import Engine, QueuePool, create_engine

# The releases that the tests have run on. Any other is left as it is, and is only slower.
TESTED_RELEASES = ("1.13.27",)

_EVENTS = "event_log.sqlite.sqlite_event_log"
_STORAGES = (_EVENTS, "runs.sqlite.sqlite_run_storage", "schedules.sqlite.sqlite_schedule_storage")
# Dagster asks these for each event. A table, column or index that exists is never removed.
_SCHEMA_QUESTIONS = (
    "has_table",
    "has_secondary_index",
    "has_asset_key_col",
    "_has_asset_key_col_on_connection",
)
_migration_scripts = lru_cache(ScriptDirectory.from_config)


def reuse_sqlite_setup() -> ExitStack:
    """Takes effect at once, and lasts until the result is closed or the process ends."""
    undo = ExitStack()
    if dg.__version__ not in TESTED_RELEASES:
        return undo
    modules = {name: import_module(f"dagster._core.storage.{name}") for name in _STORAGES}
    if modules[_EVENTS].create_engine is _engine:
        return undo

    def replace(owner: object, name: str, value: object) -> None:
        undo.callback(setattr, owner, name, getattr_static(owner, name))
        setattr(owner, name, value)

    # Dagster reads all its migration scripts again for each database that it opens, and each run
    # has a database of its own.
    replace(ScriptDirectory, "from_config", _migration_scripts)
    for module in modules.values():
        replace(module, "create_engine", _engine)
    events = modules[_EVENTS].SqliteEventLogStorage
    replace(events, "store_event", _waking_watchers(events.store_event))
    for name in _SCHEMA_QUESTIONS:
        replace(events, name, _once_true(getattr(events, name)))
    return undo


def _waking_watchers(store_event: Callable[..., None]) -> Callable[..., None]:
    """The UI follows a run by watching its file, which an open connection leaves unchanged."""

    @wraps(store_event)
    def store_and_touch(storage: Any, event: Any) -> None:
        store_event(storage, event)
        os.utime(storage.path_for_shard(event.run_id))

    return store_and_touch


def _once_true(ask: Callable[..., bool]) -> Callable[..., bool]:
    @wraps(ask)
    def remembering(storage: Any, *arguments: Any, **named: Any) -> bool:
        known = vars(storage).setdefault("_dbt_obs_known", set())
        # The name is the last argument. The one before it, if any, is a connection.
        question = ask.__name__, [*arguments, *named.values()][-1]
        if question not in known and ask(storage, *arguments, **named):
            known.add(question)
        return question in known

    return remembering


def _engine(url: str, connect_args: dict[str, Any] | None = None, **options: Any) -> Engine:
    """Returns the file's one engine, which keeps its connection and its compiled SQL."""
    try:
        # A file that was replaced needs a new connection, and so does a forked process.
        identity = Path(url.removeprefix("sqlite:///")).stat().st_ino, os.getpid()
    except OSError:
        return create_engine(url, connect_args=connect_args or {}, **options)
    return _kept_engine(url, identity, tuple((connect_args or {}).items()))


@lru_cache(maxsize=16)
def _kept_engine(url: str, identity: object, connect_args: tuple[tuple[str, Any], ...]) -> Engine:
    engine = create_engine(
        url,
        connect_args=dict(connect_args),
        poolclass=QueuePool,
        pool_size=2,
        max_overflow=-1,
        pool_use_lifo=True,
    )
    # Dagster disposes of an engine after each use.
    engine.dispose = lambda close=True: None  # type: ignore[method-assign]
    return engine
