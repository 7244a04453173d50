"""Postgres, as the profile describes it."""

from contextlib import AbstractContextManager

from dbt_obs_dagster.domain.records import session_name
from dbt_obs_dagster.warehouses.identifiers import quoted
from dbt_obs_dagster.warehouses.remote import RemoteWarehouse
from dbt_obs_dagster.warehouses.session import SCHEMA, RemoteSession


class Postgres(RemoteWarehouse):
    kind = "postgres"

    @property
    def _address(self) -> str:
        host, port, database = map(self.output.get, ("host", "port", "database"))
        return f"{host}:{port}, database {database}"

    def _connect(self, read_only: bool) -> AbstractContextManager[RemoteSession]:
        from dbt_obs_dagster.warehouses.postgres.session import connect

        return connect(self, read_only)

    def end_sessions(self, attempt_id: str) -> None:
        with self.connect() as session:
            # A session belongs to the user who logged in, and not to the profile's role.
            session.fetch(
                """set local role none; select pg_terminate_backend(pid) from pg_stat_activity
                where usename = session_user and application_name like ?""",
                [session_name("%", attempt_id)],
            )

    @property
    def grants(self) -> list[str]:
        database, role = (
            quoted(str(name))
            for name in (self.output["database"], self.output.get("role") or self.output["user"])
        )
        return [
            f"grant connect on database {database} to {role};",
            f"create schema if not exists {SCHEMA};",
            f"grant usage, create on schema {SCHEMA} to {role};",
            f"grant select, insert, update, delete on all tables in schema {SCHEMA} to {role};",
        ]
