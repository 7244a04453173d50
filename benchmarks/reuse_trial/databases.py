"""The database that dbt-obs builds in, and its copy for plain dbt."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import psycopg2

from dbt_obs_dagster.warehouses.duckdb.connection import connect
from tests.support.postgres_server import PostgresServer

ERRORS = (duckdb.Error, psycopg2.Error)
_RELATIONS = "select table_name from information_schema.tables where table_schema = 'analytics'"


class DuckDb:
    kind = "duckdb"
    function = "create or replace macro {name}() as {value}"

    def __init__(self, top: Path) -> None:
        self._top = top

    def target(self, side: str) -> dict[str, Any]:
        return {
            "type": "duckdb",
            "path": str(self._top / side / "trial.duckdb"),
            "schema": "analytics",
        }

    @contextmanager
    def cursor(self, side: str) -> Iterator[Any]:
        # A dbt that was just killed may still hold the file.
        with connect(Path(self.target(side)["path"]), 30) as connection:
            yield connection

    def copy(self) -> None:
        with self.cursor("ours") as cursor:
            cursor.execute("checkpoint")
        shutil.copyfile(self.target("ours")["path"], self.target("plain")["path"])


class Postgres:
    kind = "postgres"
    function = "create or replace function {name}() returns int language sql return {value}"

    def __init__(self, server: PostgresServer) -> None:
        self._server, self._target = server, server.new_target()

    def target(self, side: str) -> dict[str, Any]:
        return self._target | {"database": self._target["database"] + "_copy" * (side == "plain")}

    @contextmanager
    def cursor(self, side: str) -> Iterator[Any]:
        target = self.target(side)
        given = {key: target[key] for key in ("host", "port", "user", "password", "database")}
        with closing(psycopg2.connect(**given)) as connection:
            connection.autocommit = True
            yield connection.cursor()

    def copy(self) -> None:
        ours, copy = self.target("ours")["database"], self.target("plain")["database"]
        self._server.execute(f"drop database if exists {copy}")
        self._server.execute(f"create database {copy} template {ours} owner {ours}")


def contents(cursor: Any) -> dict[str, object]:
    """Each model's columns and rows, or 'broken' for a view that cannot be read."""
    cursor.execute(_RELATIONS)
    found: dict[str, object] = {}
    # A killed dbt leaves its half-made tables behind, until it next builds the model.
    for name in [name for (name,) in cursor.fetchall() if "__dbt_" not in name]:
        try:
            cursor.execute(f"select * from analytics.{name}")
            found[name] = [c[0] for c in cursor.description], sorted(cursor.fetchall(), key=repr)
        except ERRORS:
            found[name] = "broken"
    return found
