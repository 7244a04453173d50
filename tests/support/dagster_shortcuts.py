"""Spares the tests' own processes work of Dagster's that leaves no trace in what it stores."""

import os
import sys
from contextlib import nullcontext, suppress
from io import StringIO
from pathlib import Path
from tempfile import NamedTemporaryFile


def start_no_idle_tails(patch):
    """Dagster starts four processes to echo a run's log, though it logs nothing of a `StringIO`."""
    if logs := sys.modules.get("dagster._core.execution.compute_logs"):
        tail = logs.tail_to_stream
        patch.setattr(
            logs,
            "tail_to_stream",
            lambda path, to: nullcontext() if isinstance(to, StringIO) else tail(path, to),
        )


def copy_empty_event_logs(patch):
    """Each run has a database of its own. Dagster makes the first, and the others are copies."""
    if "dagster" not in sys.modules:
        return
    from dagster._core.storage.event_log import SqliteEventLogStorage

    make, empty = SqliteEventLogStorage._initdb, []

    def make_or_copy(storage, engine, for_index_shard=False):
        file = Path(engine.url.database)
        is_new = not for_index_shard and not file.exists()
        if is_new and empty:
            # Another process may open it at any time, so it appears whole.
            with (
                NamedTemporaryFile(buffering=0, dir=file.parent) as copy,
                suppress(FileExistsError),
            ):
                copy.write(empty[0])
                os.link(copy.name, file)
        make(storage, engine, for_index_shard)
        if is_new and not empty and not Path(f"{file}-wal").exists():
            empty.append(file.read_bytes())

    patch.setattr(SqliteEventLogStorage, "_initdb", make_or_copy)
