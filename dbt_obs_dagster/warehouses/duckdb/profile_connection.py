"""A connection to DuckDB that is set up as dbt's is, with the profile's other files read-only."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

from dbt_obs_dagster.domain.errors import UnavailableError
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.duckdb.connection import file_error
from dbt_obs_dagster.warehouses.session import quoted

_MEMORY = ":memory:"


def is_in_memory(profile: Profile) -> bool:
    return (profile.connection("path") or _MEMORY).startswith(_MEMORY)


class ProfileConnection:
    """While it is open, dbt cannot open the same files, since even a reader keeps a writer out."""

    def __init__(self, profile: Profile, *, writes: bool = False) -> None:
        self._profile, self._writes = profile, writes
        # What dbt's connection has and this one lacks. A missing name may be due to that.
        self.lacks: list[str] = []

    @contextmanager
    def open(self) -> Iterator[duckdb.DuckDBPyConnection]:
        output = self._profile.output()
        path = str(output.get("path") or _MEMORY)
        config = {k: v for k, v in _mapping(output, "config_options").items() if k != "access_mode"}
        try:
            db = duckdb.connect(config=config | {"autoinstall_known_extensions": False})
        except duckdb.Error as error:
            raise file_error(path, error) from None
        with closing(db):
            with chdir(self._profile.working_dir):
                self._set_up(db, path, output)
            yield db

    def _set_up(self, db: duckdb.DuckDBPyConnection, path: str, output: dict[str, Any]) -> None:
        """Follows dbt-duckdb's order, but installs nothing and runs none of the user's Python."""
        self.lacks = [
            f"The profile's {key} are not loaded here."
            for key in ("plugins", "filesystems")
            if output.get(key)
        ]
        for extension in output.get("extensions") or ():
            name = extension.get("name", "") if isinstance(extension, dict) else extension
            self._try(f"The extension {name}", partial(db.load_extension, name))
        if output.get("secrets") or output.get("use_credential_provider"):
            self._try("A secret", partial(_create_secrets, db, output))
        if not path.startswith(_MEMORY) and _name_of(path) != "memory":
            self._use(db, path)
        elif not path.startswith(_MEMORY):
            # The file's name is that of the database which the connection starts with.
            db.execute(f"attach '{_MEMORY}' as dbt_obs; use dbt_obs; detach memory")
            self._use(db, path)
        for attachment in output.get("attach") or ():
            self._try("An attached database", partial(_attach, db, attachment))
        for key, value in _mapping(output, "settings").items():
            self._try(f"The setting {key}", partial(db.execute, f"set {key} = {literal(value)}"))

    def _use(self, db: duckdb.DuckDBPyConnection, path: str) -> None:
        name = quoted(_name_of(path))
        if self._writes:
            source = f"{literal(path)} as {name}"
        elif _is_new(path):
            source = f"'{_MEMORY}' as {name}"
        else:
            source = f"{literal(path)} as {name} (read_only)"
        try:
            [(first,)] = db.execute("select current_database()").fetchall()
            db.execute(f"attach {source}; use {name}; detach {first}")
        except duckdb.Error as error:
            raise UnavailableError(first_line(error)) from None

    def _try(self, what: str, step: Callable[[], object]) -> None:
        try:
            step()
        except Exception as error:
            # The message may quote the profile, where a connection string can hold a password.
            self.lacks.append(f"{what} of the profile failed here ({type(error).__name__}).")


def _create_secrets(db: duckdb.DuckDBPyConnection, output: Mapping[str, Any]) -> None:
    from dbt.adapters.duckdb.credentials import DuckDBCredentials

    secrets = [own | {"persistent": False} for own in output.get("secrets") or ()]
    given = {"secrets": secrets, "use_credential_provider": output.get("use_credential_provider")}
    for sql in DuckDBCredentials.from_dict(given).secrets_sql():
        db.execute(sql)


def _attach(db: duckdb.DuckDBPyConnection, given: Mapping[str, Any]) -> None:
    from dbt.adapters.duckdb.credentials import Attachment

    options = {k: v for k, v in _mapping(given, "options").items() if k.lower() != "read_only"}
    if _is_new(path := str(given["path"])):
        db.execute(f"attach '{_MEMORY}' as {given.get('alias') or quoted(_name_of(path))}")
    else:
        db.execute(Attachment.from_dict({**given, "options": options, "read_only": True}).to_sql())


def _is_new(path: str) -> bool:
    """Whether dbt would start with an empty database here."""
    is_local = not re.match(r"\w\w+:|\w+=", path)
    return path.startswith(_MEMORY) or (is_local and not Path(path).expanduser().exists())


def _name_of(path: str) -> str:
    """DuckDB names a database after the first word of its file's name."""
    file = re.split(r"[/:]", path.partition("?")[0])[-1]
    return file.lstrip(".").partition(".")[0] or "my_db"


def _mapping(section: Mapping[str, Any], key: str) -> dict[str, Any]:
    return dict(value) if isinstance(value := section.get(key), dict) else {}


def literal(value: object) -> str:
    return str(duckdb.ConstantExpression(str(value)))


def first_line(error: duckdb.Error) -> str:
    """The further lines are guesses at what was meant, and an echo of the SQL."""
    return str(error).partition("\n")[0]
