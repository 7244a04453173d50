"""Opening a DuckDB file, which takes one writer or many readers at a time."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from dbt_obs_dagster.domain.errors import UnavailableError
from dbt_obs_dagster.settings.profile import Profile

_DAMAGE = re.compile(
    r"not a valid DuckDB database|corrupt|checksum|Could not read (all|enough) bytes|"
    r"Serialization Error|replaying WAL",
    re.IGNORECASE,
)


class DamagedFileError(UnavailableError):
    """The file is no longer a whole DuckDB database."""


def database_file(profile: Profile) -> Path | None:
    """The profile's database, or None if that is in memory, in the cloud or not DuckDB."""
    path = profile.connection("path")
    is_file = profile.connection("type") == "duckdb" and ":" not in (path or "")
    return profile.local_path(path) if path and is_file else None


def file_error(path: Path | str, error: duckdb.Error) -> UnavailableError:
    return (DamagedFileError if is_damage(error) else UnavailableError)(f"{path}: {error}")


def is_damage(error: duckdb.Error) -> bool:
    is_from_file = isinstance(error, duckdb.IOException | duckdb.SerializationException)
    return is_from_file and bool(_DAMAGE.search(str(error)))


@contextmanager
def small_database() -> Iterator[duckdb.DuckDBPyConnection]:
    """A database in memory that spills to disk. Its one thread adds floats in a fixed order."""
    limits = {"threads": "1", "memory_limit": "256MB", "autoinstall_known_extensions": "false"}
    with (
        TemporaryDirectory() as spill,
        duckdb.connect(config={**limits, "temp_directory": spill}) as db,
    ):
        db.execute("set enable_progress_bar = false")
        yield db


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
        except duckdb.Error as error:
            is_locked = isinstance(error, duckdb.ConnectionException)
            if not is_locked and "Could not set lock" not in str(error):
                raise file_error(path, error) from None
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
        duckdb.SerializationException,
    ) as error:
        raise file_error(path, error) from None
    finally:
        connection.close()
