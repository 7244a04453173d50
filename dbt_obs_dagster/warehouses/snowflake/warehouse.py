"""Snowflake, as the profile describes it."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from dbt_obs_dagster.warehouses.remote import OUR_TAG, RemoteSession, RemoteWarehouse
from dbt_obs_dagster.warehouses.running import Unfinished
from dbt_obs_dagster.warehouses.session import SCHEMA
from dbt_obs_dagster.warehouses.snowflake.canceling import end_queries
from dbt_obs_dagster.warehouses.snowflake.facts import SNOWFLAKE
from dbt_obs_dagster.warehouses.snowflake.table_states import Tables


class Snowflake(RemoteWarehouse):
    adapter = SNOWFLAKE

    @property
    def _address(self) -> str:
        return f"account {self.output.get('account')}, database {self.output.get('database')}"

    def _connect(self, read_only: bool) -> AbstractContextManager[RemoteSession]:
        from dbt_obs_dagster.warehouses.snowflake.session import connect

        return connect(self)

    def end_queries(self, unfinished: Unfinished) -> None:
        with self.connect() as session:
            end_queries(session, unfinished, self.scrub)

    def dbt_connection(self) -> dict[str, Any]:
        return super().dbt_connection() | {"query_tag": OUR_TAG}

    @property
    def grants(self) -> list[str]:
        database = self.output.get("database")
        schema = f"{database}.{SCHEMA}"
        return [
            f"grant usage on warehouse {self.output.get('warehouse', '<warehouse>')} "
            "to role <role>;",
            f"grant usage on database {database} to role <role>;",
            f"create schema if not exists {schema};",
            f"grant usage, create table, create view, create stage on schema {schema} "
            "to role <role>;",
            f"grant select, insert, update, delete on all tables in schema {schema} "
            "to role <role>;",
        ]

    @property
    def schema_grant(self) -> str:
        return f"grant create schema on database {self.output['database']} to role <role>;"

    def tables(self, session: RemoteSession) -> Tables:
        return Tables(session, self.output["database"])

    def default_resource(self, shown: Mapping[str, str]) -> Any:
        from dagster_snowflake import SnowflakeResource

        from dbt_obs_dagster.warehouses.snowflake.session import resource_for

        warehouse = self

        class ProfileSnowflakeResource(SnowflakeResource):
            """Signs in to Snowflake with the dbt profile."""

            @contextmanager
            def get_connection(self, raw_conn: bool = True) -> Iterator[Any]:
                with resource_for(warehouse).get_connection(raw_conn) as connection:
                    yield connection

        return ProfileSnowflakeResource(
            user=shown.get("user", ""),
            authenticator="the dbt profile's",
            account=shown.get("account"),
            database=shown.get("database"),
            warehouse=shown.get("warehouse"),
            role=shown.get("role"),
        )
