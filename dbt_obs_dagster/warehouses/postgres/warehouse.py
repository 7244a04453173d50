"""Postgres, as the profile describes it."""

from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta

from dbt_obs_dagster.warehouses.postgres.facts import POSTGRES
from dbt_obs_dagster.warehouses.postgres.table_states import Tables
from dbt_obs_dagster.warehouses.remote import RemoteSession, RemoteWarehouse
from dbt_obs_dagster.warehouses.running import RunningQuery, TwinQueryError, Unfinished, is_run_of
from dbt_obs_dagster.warehouses.session import SCHEMA, quoted


class Postgres(RemoteWarehouse):
    adapter = POSTGRES

    @property
    def _address(self) -> str:
        host, port, database = map(self.output.get, ("host", "port", "database"))
        return f"{host}:{port}, database {database}"

    def _connect(self, read_only: bool) -> AbstractContextManager[RemoteSession]:
        from dbt_obs_dagster.warehouses.postgres.session import connect

        return connect(self, read_only)

    def end_queries(self, unfinished: Unfinished) -> None:
        """dbt's sessions do not say which invocation they belong to."""
        # A session belongs to the user who logged in, and not to the profile's role.
        as_user = "set local role none;"
        with self.connect() as session:
            rows = session.fetch(
                f"""{as_user} select pid, query_start::text, query,
                    extract(epoch from clock_timestamp() - query_start),
                    extract(epoch from clock_timestamp() - backend_start)
                from pg_stat_activity
                where usename = session_user and datname = current_database() and state = 'active'
                    and application_name = ? and backend_type = 'client backend'""",
                [str(self.output.get("application_name", "dbt") or "")[:63]],
            )[1]
            # Going by a query's age makes the server's clock irrelevant.
            now = datetime.now(UTC)
            running = {
                (pid, start): RunningQuery(
                    self.scrub(sql), *(now - timedelta(seconds=float(age)) for age in ages)
                )
                for pid, start, sql, *ages in rows
            }
            doubtful = False
            for statement in unfinished.statements:
                found = [key for key, query in running.items() if is_run_of(query, statement)]
                doubtful |= len(found) > 1
                if len(found) == 1:
                    session.fetch(
                        f"""{as_user} select pg_terminate_backend(pid) from pg_stat_activity
                        where pid = ? and query_start::text = ?""",
                        found[0],
                    )
        if doubtful:
            raise TwinQueryError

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

    @property
    def schema_grant(self) -> str:
        return self.grants[0].replace("grant connect", "grant create")

    def tables(self, session: RemoteSession) -> Tables:
        return Tables(session, self.output["database"])
