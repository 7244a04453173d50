"""Opening a DuckDB file, which takes one writer or many readers at a time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from dbt_obs_dagster.domain.errors import UnavailableError


@contextmanager
def connect(
    path: Path, wait_s: float, *, read_only: bool = False
) -> Iterator[duckdb.DuckDBPyConnection]:
    deadline = time.monotonic() + wait_s
    while True:
        try:
            connection = duckdb.connect(
                path, read_only, config={"autoinstall_known_extensions": False}
            )
            break
        except (duckdb.IOException, duckdb.ConnectionException) as error:
            if "Could not set lock" not in str(error) and isinstance(error, duckdb.IOException):
                raise UnavailableError(f"{path}: {error}") from None
            if time.monotonic() >= deadline:
                holder = str(error).partition("Conflicting lock is held in ")[2].partition(". ")[0]
                raise UnavailableError(
                    f"{path} is locked: {holder or 'another program'} has it open. Close it there."
                ) from None
            time.sleep(0.2)
    try:
        connection.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
        yield connection
    except (
        duckdb.IOException,
        duckdb.OutOfMemoryException,
        duckdb.TransactionException,
        duckdb.FatalException,
    ) as error:
        raise UnavailableError(f"{path}: {error}") from None
    finally:
        connection.close()
