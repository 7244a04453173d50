"""Binding on DuckDB, by DESCRIBE, with the profile's databases attached read-only."""

import re
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

import duckdb

from dbt_obs_dagster.domain.project.graph import Column
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.binding import (
    SEVERAL_STATEMENTS,
    Binder,
    NotBoundError,
    RefusedError,
)
from dbt_obs_dagster.warehouses.duckdb.casts import failing_casts
from dbt_obs_dagster.warehouses.duckdb.profile_connection import (
    ProfileConnection,
    first_line,
    literal,
)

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
    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        self._own = ProfileConnection(profile)

    def _describe(self, select: str) -> list[Column]:
        db = self._opened(self._own.open)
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
            errors = failing_casts(self._opened(self._own.open), f"select * from ({sql}\n)")
        return set(map(self._one_line, errors))

    def load_error(self, seed: Path, delimiter: str, columns: Sequence[Column]) -> str | None:
        """Sends dbt-duckdb's own COPY, into a temporary table."""
        options = f"delimiter {literal(delimiter)}, nullstr ['', 'null', 'NULL', 'Null']"
        try:
            self._opened(self._own.open).execute(
                f"create or replace temp table dbt_obs_seed as {self.empty_table(columns)}; "
                f"copy temp.dbt_obs_seed from {literal(seed)} (format csv, header true, {options})"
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
        message = first_line(error)
        if not isinstance(error, _REFUSALS) or _NEEDS_EXTENSION.search(message):
            return NotBoundError(message)
        if self._own.lacks and isinstance(error, duckdb.CatalogException):
            return NotBoundError(f"{message} {self._own.lacks[0]}")
        return RefusedError(message)

    def _has_database(self, name: str) -> bool | None:
        rows = self._opened(self._own.open).execute("select database_name from duckdb_databases()")
        found = name.lower() in {own.lower() for (own,) in rows.fetchall()}
        return None if self._own.lacks and not found else found

    def _contract_type(self, data_type: str) -> object:
        if not data_type.startswith("STRUCT"):
            return data_type
        from dbt.adapters.duckdb.column import DuckDBColumn

        return {field.name: field.dtype for field in DuckDBColumn("", data_type).flatten()}
