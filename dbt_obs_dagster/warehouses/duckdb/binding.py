"""Binding on DuckDB, by DESCRIBE, with the profile's databases attached read-only."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

from dbt_obs_dagster.domain.errors import UnavailableError
from dbt_obs_dagster.domain.project.graph import Column
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.binding import (
    SEVERAL_STATEMENTS,
    Binder,
    NotBoundError,
    RefusedError,
)
from dbt_obs_dagster.warehouses.duckdb.casts import failing_casts
from dbt_obs_dagster.warehouses.duckdb.connection import file_error
from dbt_obs_dagster.warehouses.session import quoted

_MEMORY = ":memory:"
_REFUSALS = (
    duckdb.ParserException,
    duckdb.SyntaxException,
    duckdb.BinderException,
    duckdb.CatalogException,
    duckdb.ConversionException,
    duckdb.TypeMismatchException,
    duckdb.InvalidTypeException,
)
_NEEDS_EXTENSION = re.compile(r"exists in the \w+ extension|No extension found")

_BAD_VALUE = re.compile(r'Error when converting column "(.*?)"\. ')


class DuckDbBinder(Binder):
    """While it is open, dbt cannot open the same files, since even a reader keeps a writer out."""

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        # What dbt's connection has and this one lacks. A missing name may be due to that.
        self._lacks: list[str] = []

    def _describe(self, select: str) -> list[Column]:
        db = self._opened(self._connect)
        try:
            statements = db.extract_statements(f"describe {select}")
            if len(statements) != 1:
                raise NotBoundError(SEVERAL_STATEMENTS)
            # DuckDB would scan for the values of a PIVOT that does not list them.
            if db.extract_statements(select)[0].type != duckdb.StatementType.SELECT:
                raise NotBoundError("Its columns depend on its rows, as those of a PIVOT do.")
            # DuckDB looks for a relative path in the process's folder before any search path.
            with chdir(self._profile.working_dir):
                return [Column(row[0], row[1]) for row in db.execute(statements[0]).fetchall()]
        except duckdb.Error as error:
            if isinstance(error, duckdb.FatalException | duckdb.InternalException):
                self.close()
            raise self._meaning(error) from None

    def late_errors(self, sql: str) -> set[str]:
        with chdir(self._profile.working_dir):
            errors = failing_casts(self._opened(self._connect), f"select * from ({sql}\n)")
        return set(map(self._one_line, errors))

    def load_error(self, seed: Path, delimiter: str, columns: Sequence[Column]) -> str | None:
        """Sends dbt-duckdb's own COPY, into a temporary table."""
        options = f"delimiter {_text(delimiter)}, nullstr ['', 'null', 'NULL', 'Null']"
        try:
            self._opened(self._connect).execute(
                f"create or replace temp table dbt_obs_seed as {self.empty_table(columns)}; "
                f"copy temp.dbt_obs_seed from {_text(seed)} (format csv, header true, {options})"
            )
        except (duckdb.ConversionException, duckdb.InvalidInputException) as error:
            # DuckDB's message quotes the row.
            bad, types = _BAD_VALUE.search(str(error)), {c.name: c.data_type for c in columns}
            if bad and bad[1] in types:
                return f"{bad[1]} has a value that is no {types[bad[1]]}"
            return "DuckDB cannot read its file: its lines differ in their length or their ends"
        except (duckdb.Error, NotBoundError):
            pass
        return None

    def _meaning(self, error: duckdb.Error) -> Exception:
        message = _first_line(error)
        if not isinstance(error, _REFUSALS) or _NEEDS_EXTENSION.search(message):
            return NotBoundError(message)
        if self._lacks and isinstance(error, duckdb.CatalogException):
            return NotBoundError(f"{message} {self._lacks[0]}")
        return RefusedError(message)

    def _has_database(self, name: str) -> bool | None:
        rows = self._opened(self._connect).execute("select database_name from duckdb_databases()")
        found = name.lower() in {own.lower() for (own,) in rows.fetchall()}
        return None if self._lacks and not found else found

    def _contract_type(self, data_type: str) -> object:
        if not data_type.startswith("STRUCT"):
            return data_type
        from dbt.adapters.duckdb.column import DuckDBColumn

        return {field.name: field.dtype for field in DuckDBColumn("", data_type).flatten()}

    @contextmanager
    def _connect(self) -> Iterator[duckdb.DuckDBPyConnection]:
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
        self._lacks = [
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
            self._try(f"The setting {key}", partial(db.execute, f"set {key} = {_text(value)}"))

    def _use(self, db: duckdb.DuckDBPyConnection, path: str) -> None:
        name = quoted(_name_of(path))
        source = (
            f"'{_MEMORY}' as {name}" if _is_new(path) else f"{_text(path)} as {name} (read_only)"
        )
        try:
            [(first,)] = db.execute("select current_database()").fetchall()
            db.execute(f"attach {source}; use {name}; detach {first}")
        except duckdb.Error as error:
            raise UnavailableError(_first_line(error)) from None

    def _try(self, what: str, step: Callable[[], object]) -> None:
        try:
            step()
        except Exception as error:
            # The message may quote the profile, where a connection string can hold a password.
            self._lacks.append(f"{what} of the profile failed here ({type(error).__name__}).")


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


def _text(value: object) -> str:
    return str(duckdb.ConstantExpression(str(value)))


def _first_line(error: duckdb.Error) -> str:
    """The further lines are guesses at what was meant, and an echo of the SQL."""
    return str(error).partition("\n")[0]
